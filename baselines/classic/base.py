"""What the comparison baselines share: their recipe, their features and their words."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from baselines.classic.glove import read_glove
from harness.benchmarks.egotaskqa_features import GLOVE, EgoTaskQAFeatures
from harness.classifier import AnswerClassifier
from harness.errors import HarnessError, MediaError
from harness.files import read_text
from harness.media.view import Features
from harness.model import Assets, Encoded, Setup, Weights
from harness.samples import Query, Unit
from harness.settings import Count, Fraction, NonNegative, Optimizer, Positive, Recipe, Schedule

PADDING, UNKNOWN = 0, 1
WORD = re.compile(r"\w+?(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b|can(?=not\b)|\w+(?:[-/]\w+)*|\S")


class FeatureRecipe(Recipe, frozen=True):
    micro_batch_size: Positive = 64
    optimizer: Optimizer = "adam"
    weight_decay: NonNegative = 0.0
    schedule: Schedule = "constant"
    warmup: Fraction = 0.0
    draws: Count = 0


class WordRecipe(FeatureRecipe, frozen=True):
    width: Positive = 512
    word_width: Positive = 300
    glove: str = GLOVE
    """A path, or the name of a file among EgoTaskQA's features. Empty for random word vectors."""


class FeatureModel(AnswerClassifier):
    """Reads precomputed features, whose widths it takes from the data. Its last layer is named `answer`."""

    batch_size, gpu_batch_size = 64, 256

    def __init__(self, settings: Any, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.views = dict(self.features(settings))
        self.widths: dict[str, int] = assets["widths"]

    @classmethod
    def features(cls, settings: Any) -> Mapping[str, Features]:
        raise NotImplementedError

    @classmethod
    def prepare(cls, settings: Any, setup: Setup) -> Assets:
        units = _units(setup)
        widths = {name: _width(view, units) for name, view in cls.features(settings).items()}
        return {**super().prepare(settings, setup), "widths": widths}

    @classmethod
    def class_counts(cls, weights: Weights) -> Mapping[str, int]:
        return {"answer": len(weights["answer.bias"])} if "answer.bias" in weights else {}


class WordModel(FeatureModel):
    """Reads a question as words, with vectors that start from GloVe."""

    starts = ("glove",)

    def __init__(self, settings: Any, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.vocabulary = {word: row for row, word in enumerate(assets["words"])}
        self.embedding = nn.Embedding(len(assets["words"]), settings.word_width)

    @classmethod
    def prepare(cls, settings: Any, setup: Setup) -> Assets:
        if setup.official:
            words = official_list(setup, "vocab.txt")
        else:
            texts = {sample.query.text for sample in setup.train}
            words = ["<NULL>", "<UNK>", *sorted({word for text in texts for word in split_words(text)} - {"<UNK>"})]
        return {**super().prepare(settings, setup), "words": words}

    @classmethod
    def default_start(cls, settings: Any) -> str:
        return "glove" if settings.glove else "random"

    def initialise(self, start: str, setup: Setup) -> None:
        if start != "glove":
            return
        path, store = Path(self.settings.glove or GLOVE).expanduser(), setup.train[0].units[0].store
        if not path.exists() and isinstance(store, EgoTaskQAFeatures):
            path = store.find(str(path))
        vectors = read_glove(path, self.vocabulary, self.settings.word_width)
        table = np.stack([vectors.get(word, np.zeros(self.settings.word_width)) for word in self.vocabulary])
        self.embedding.weight.data.copy_(torch.from_numpy(table))

    def rows(self, words: Sequence[str]) -> list[int]:
        return [self.vocabulary.get(word, UNKNOWN) for word in words]

    def embed(self, queries: Sequence[Query]) -> tuple[Tensor, Tensor, Tensor]:
        """Word vectors [questions, words, width], which of them are not padding, and the lengths on the CPU."""
        rows = [self.rows(split_words(query.text)) for query in queries]
        lengths = [len(row) for row in rows]
        ids = padded(rows, max(lengths), self.device)
        return self.embedding(ids), ids != PADDING, torch.tensor(lengths)


def split_words(question: str) -> list[str]:
    """The words that the official code gets from NLTK, without NLTK's downloads."""
    return WORD.findall(question.strip().lower().removesuffix("?")) or ["<UNK>"]


def padded(rows: Sequence[list[int]], length: int, device: torch.device) -> Tensor:
    ids = np.array([row[:length] + [PADDING] * (length - len(row)) for row in rows], np.int64)
    return torch.from_numpy(ids).to(device, non_blocking=True)


def unbatched(*parts: Tensor) -> list[tuple[Tensor, ...]]:
    """One encoding per unit."""
    return list(zip(*parts, strict=True))


def batched(encoded: Encoded) -> list[Tensor]:
    """The parts that `unbatched` took, with one row per question."""
    return [torch.stack(part) for part in zip(*(units[0] for units in encoded), strict=True)]


def official_list(setup: Setup, name: str) -> list[str]:
    """A list that an official checkpoint indexes but does not hold."""
    store = _units(setup)[0].store
    path = (store.annotations if isinstance(store, EgoTaskQAFeatures) else setup.benchmark.data) / name
    if not path.is_file():
        raise HarnessError(
            f"An official checkpoint needs the {name} that it was trained with, which the official preprocess.sh "
            f"wrote. Copy it to {path}."
        )
    return read_text(path).split()


def _units(setup: Setup) -> list[Unit]:
    return [sample.units[0] for sample in (setup.benchmark.samples(setup.split) if setup.official else setup.train)]


def _width(view: Features, units: Sequence[Unit]) -> int:
    """The width of the first clip that can be read. The engine reports any others."""
    errors = []
    for unit in dict.fromkeys(units):
        try:
            return view.load(unit, None).shape[-1]
        except MediaError as error:
            errors.append(error)
    raise errors[0]
