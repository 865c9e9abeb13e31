"""One part of the demo: a synthetic dataset, and the models to train and run on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Step:
    """Train a model's small configuration, if it trains, and run it on each of `splits`."""

    model: str
    benchmark: str
    splits: Sequence[str]
    settings: Mapping[str, Any] = field(default_factory=dict)
    """For a variant beside the model's own configuration, such as an ablation."""


@dataclass(frozen=True)
class DemoPart:
    write: Callable[[Path, bool], None]
    """Writes the dataset into a folder, seeded. With True it writes a few samples only, for tests.

    The parts of one dataset share a folder. A function that several parts name runs once.
    """
    steps: Sequence[Step]
    """In order: a translator comes after its task models. Runs on a split with hidden labels are exported."""
    layouts: Sequence[str] = ("main",)
    """The tables that the part ends with."""
    rivals: Sequence[str] = ()
    """The models whose comparison it ends with, each by its first scored run. The first is the one to try next."""
