"""What a benchmark hands to the engine, and what a model hands back."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from harness.hashing import digest

if TYPE_CHECKING:
    import numpy as np


class FeatureStore(Struct, frozen=True):
    """Where a dataset keeps the precomputed features of its units. Each dataset has a subclass."""

    def files(self, name: str, unit: Unit) -> tuple[Path, ...]:
        raise NotImplementedError

    def read(self, name: str, unit: Unit) -> np.ndarray:
        raise NotImplementedError


class Unit(Struct, frozen=True):
    """Frames `start` up to `stop` of one file. Equal units are loaded and encoded once.

    A subclass adds what its views need, such as the boxes of a face track.
    """

    path: Path
    start: int = 0
    stop: int | None = None
    store: FeatureStore | None = None


class Query(Struct, frozen=True, omit_defaults=True):
    """All that a model learns of a sample besides its media: never an id or a label."""

    text: str = ""
    choices: tuple[str, ...] = ()
    frames: int = 0
    """The length of the window, where the answer is a position in it."""
    seed: int = 0
    """The engine sets it per sample. A model that draws at random draws from this."""


class Answer(Struct, frozen=True, omit_defaults=True):
    """The target of a question."""

    text: str
    evidence: tuple[float, float] | None = None
    """The first and last frame that show the answer, counted from the unit's start."""


class Sample(Struct, frozen=True):
    id: str
    units: tuple[Unit, ...]
    query: Query
    target: Any
    """None where the labels are hidden."""
    cluster: str
    """The source recording. Statistics resample these, because samples of one are not independent."""
    tags: tuple[str, ...] = ()
    """The slices that the sample counts in."""

    def content_key(self) -> str:
        """Recognises the sample under another id, as in another split of the same questions."""
        units = [(re.sub(r"[\W_]", "", unit.path.stem), unit.start, unit.stop) for unit in self.units]
        return digest(units, self.query.text.casefold(), sorted(self.query.choices))[:16]


class Prediction(Struct, frozen=True):
    value: Any
    """Plain JSON data, in the form that the benchmark documents."""
    confidence: float | None = None
