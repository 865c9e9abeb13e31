"""Models that compute nothing, for any benchmark, so that what is timed is the harness."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from harness import registry
from harness.media.faces import FaceUnit
from harness.media.view import View
from harness.model import Assets, Encoded, Model, Setup
from harness.samples import Prediction, Query, Unit
from harness.settings import Recipe, Settings

POOL = 1009
"""Distinct answers. Drawing one for each sample would take longer than scoring it."""


class Blank(View, frozen=True):
    """Names the files that a real view reads, so that they are stamped, and opens none."""

    decodes: ClassVar[bool] = False

    def files(self, unit: Unit) -> tuple[Path, ...]:
        return unit.files() if isinstance(unit, FaceUnit) else (unit.path,)

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        return np.zeros(1)


class Guess(Model):
    Settings = Settings
    benchmarks = tuple(registry.benchmarks())
    batch_size = 256

    def __init__(self, settings: Any, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.views = {"nothing": Blank()}
        rng = np.random.default_rng(0)
        shape = (5, 20) if assets["task"] == "lta" else 5
        self.labels = [
            {kind: rng.integers(count, size=shape).tolist() for kind, count in assets["classes"].items()}
            for _ in range(POOL)
        ]

    @classmethod
    def prepare(cls, settings: Any, setup: Setup) -> Assets:
        return {"task": setup.benchmark.task, "classes": {kind: len(names) for kind, names in setup.classes.items()}}

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> Sequence[Prediction]:
        return [Prediction(self._answer(query, query.seed / 2**63)) for query in queries]

    def _answer(self, query: Query, chance: float) -> Any:
        match self.assets["task"]:
            case "qa":
                return " ".join(query.text.split()[query.seed % 4 :][:3])
            case "choice":
                return query.seed % len(query.choices)
            case "lta" | "ar":
                return self.labels[query.seed % POOL]
            case "pnr":
                return chance * query.frames
            case "oscc":
                return chance < 0.5
            case "asd":
                return [chance] * query.frames
        return chance


class OneEpoch(Recipe, frozen=True):
    epochs: int = 1
    batch_size: int = 256
    micro_batch_size: int = 256


class TrainedGuess(Guess):
    Settings = OneEpoch

    def __init__(self, settings: Any, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.weight = torch.nn.Parameter(torch.ones(()))

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Any]) -> torch.Tensor:
        return self.weight**2
