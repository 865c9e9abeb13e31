"""The base of every model that answers a question by choosing from a list."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from harness.errors import HarnessError
from harness.metrics.answers import fold
from harness.model import Assets, Encoded, Model, Setup, classify
from harness.samples import Answer, Prediction, Query, Sample


def answer_list(samples: Iterable[Sample]) -> list[str]:
    """The distinct answers, the commonest first, each in its commonest spelling."""
    spellings = Counter(sample.target.text for sample in samples)
    counts: Counter[str] = Counter()
    spelling: dict[str, str] = {}
    for text, count in spellings.most_common():
        counts[fold(text)] += count
        spelling.setdefault(fold(text), text)
    return [spelling[answer] for answer, _ in counts.most_common()]


class AnswerClassifier(Model):
    """A subclass defines `logits`, with one column for each of `self.answers`."""

    def __init__(self, settings: Any, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.answers: list[str] = assets["answers"]
        self._columns = {fold(answer): column for column, answer in enumerate(self.answers)}

    @classmethod
    def prepare(cls, settings: Any, setup: Setup) -> Assets:
        if not setup.official:
            return {"answers": answer_list(setup.train)}
        # An official checkpoint indexes the list that shipped with the data; a rebuilt one may order ties otherwise.
        if "answer" not in setup.classes:
            raise HarnessError(
                f"{setup.benchmark.data} has no answer list for {setup.split}, and an official checkpoint needs the "
                "one that it was trained with. If the file is only pre-trained, give it to `harness train --init`."
            )
        return {"answers": list(setup.classes["answer"])}

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        raise NotImplementedError

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> Sequence[Prediction]:
        return classify(self.logits(encoded, queries), self.answers)

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Answer]) -> Tensor:
        return self.cross_entropy(self.logits(encoded, queries), targets)

    def cross_entropy(self, logits: Tensor, targets: Sequence[Answer]) -> Tensor:
        columns = torch.tensor([self._columns[fold(target.text)] for target in targets])
        return F.cross_entropy(logits, columns.to(logits.device, non_blocking=True))
