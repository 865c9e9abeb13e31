"""QAEgo4D's scores of a written answer, through the libraries that its official scorer calls.

Each library is imported on first use: comparing stored runs needs only sacrebleu.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from harness.metrics.base import Percentage, Summed, UnavailableError
from harness.samples import Answer

ORDERS = 4


@dataclass(frozen=True)
class Bleu(Summed):
    """Corpus BLEU-4 with sacrebleu's defaults. It pools n-gram counts, so it is no mean over samples.

    A sample measures as: matched n-grams by order, predicted n-grams by order, the answer's length, and 1.
    """

    ceiling: float = 100.0

    def measure(self, predictions: Sequence[str], targets: Sequence[Answer]) -> np.ndarray:
        from sacrebleu.metrics import BLEU

        # Only the counts are used, which this option does not change; without it, every call logs a warning.
        scorer = BLEU(effective_order=True)
        scores = (scorer.sentence_score(text, [target.text]) for text, target in zip(predictions, targets, strict=True))
        rows = [(*score.counts, *score.totals, score.ref_len, 1) for score in scores]
        return np.array(rows, dtype=np.float64).reshape(-1, 2 * ORDERS + 2)

    def of_sums(self, sums: np.ndarray) -> np.ndarray:
        from sacrebleu.metrics import BLEU

        def score(row: list[Any]) -> float:
            matched, predicted, (answer_length, samples) = row[:ORDERS], row[ORDERS:-2], row[-2:]
            lengths = round(predicted[0]), round(answer_length)
            return BLEU.compute_bleu(matched, predicted, *lengths, smooth_method="exp").score if samples else np.nan

        return np.reshape([score(row) for row in sums.reshape(-1, sums.shape[-1]).tolist()], sums.shape[:-1])


@dataclass(frozen=True, kw_only=True)
class NeedsWordNet(Percentage):
    def measure(self, predictions: Sequence[str], targets: Sequence[Answer]) -> np.ndarray:
        # Even with no samples, which is how a caller asks whether the metric is available.
        _meteor_scorer()
        return super().measure(predictions, targets)


def same_text(prediction: str, target: Answer) -> bool:
    return prediction == target.text


def rouge_l(prediction: str, target: Answer) -> float:
    return _rouge_scorer().score(target.text, prediction)["rougeL"].fmeasure


def meteor(prediction: str, target: Answer) -> float:
    return _meteor_scorer()(target.text, prediction)


@cache
def _meteor_scorer() -> Callable[[str, str], float]:
    from nltk.stem.porter import PorterStemmer
    from nltk.translate.meteor_score import single_meteor_score
    from rouge_score.tokenize import tokenize

    from harness.metrics import wordnet

    if (reader := wordnet.load()) is None:
        raise UnavailableError(wordnet.REMEDY)
    # Answers repeat few words, and looking them up is most of the work.
    stemmer = SimpleNamespace(stem=cache(PorterStemmer().stem))
    synonyms = SimpleNamespace(synsets=cache(reader.synsets))
    return lambda answer, prediction: single_meteor_score(
        tokenize(answer, None), tokenize(prediction, None), stemmer=stemmer, wordnet=synonyms
    )


@cache
def _rouge_scorer() -> Any:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    # Given no tokenizer, the scorer logs a line, which sets up the root logger of the user's program.
    return RougeScorer(["rougeL"], tokenizer=DefaultTokenizer(use_stemmer=False))


EXACT_ACCURACY = Percentage("accuracy", score=same_text)
BLEU_4 = Bleu("bleu")
METEOR = NeedsWordNet("meteor", score=meteor)
ROUGE_L = Percentage("rouge_l", score=rouge_l)
