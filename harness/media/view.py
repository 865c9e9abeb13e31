"""A view is what a model needs of a unit: these frames at this size, its audio, its features."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from harness.errors import MediaError
from harness.hashing import seed_from
from harness.samples import FeatureStore, Unit

if TYPE_CHECKING:
    from torch import Tensor


class View(Struct, frozen=True):
    """The fields and the code of a view are its cache key, so `load` may depend on nothing else."""

    random: ClassVar[bool] = False
    """Whether `load` uses its draw."""
    decodes: ClassVar[bool] = True
    """Whether `load` is slow enough for a worker process and the cache. Otherwise it runs in a thread."""

    def files(self, unit: Unit) -> tuple[Path, ...]:
        """The files that `load` reads."""
        return (unit.path,)

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        """Read one unit, or raise MediaError. `draw` numbers an augmentation in training and is None otherwise."""
        raise NotImplementedError

    def finish(self, batch: Tensor) -> Tensor:
        """Turn stacked arrays, now on the model's device, into its input."""
        return batch

    def pictures(self, array: np.ndarray) -> np.ndarray | None:
        """What `load` gave, as RGB bytes [frames, height, width, 3] to show to people, if it is pictures."""
        return None


def classes_in(value: object) -> set[type]:
    """The class of a view or a unit, and those of the views and stores that it holds."""
    if isinstance(value, Struct):
        return {type(value)} | classes_in(astuple(value))
    return set().union(*map(classes_in, value)) if isinstance(value, tuple) else set()


def generator(unit: Unit, draw: int) -> np.random.Generator:
    """The randomness of one augmentation: the same on any machine, and for any view of the unit."""
    return np.random.default_rng(seed_from(unit.path.name, unit.start, unit.stop, draw))


class Features(View, frozen=True):
    """Precomputed features that come with the dataset."""

    decodes: ClassVar[bool] = False
    name: str

    def files(self, unit: Unit) -> tuple[Path, ...]:
        return self._store(unit).files(self.name, unit)

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        return self._store(unit).read(self.name, unit)

    def _store(self, unit: Unit) -> FeatureStore:
        if unit.store is None:
            raise MediaError(f"{unit.path} comes with no {self.name} features. Use a model that reads the video.")
        return unit.store
