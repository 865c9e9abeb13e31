"""The paper's step before equation 1: resample a clip for a task model, and slide that model over it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from harness.hashing import code_digest
from harness.media.frames import unit_length
from harness.media.view import View
from harness.model import Frozen
from harness.samples import Unit


class Sliding(View, frozen=True):
    """[windows, ...]: `view` of each window of `span` frames.

    A view takes a fixed number of frames from its unit, so at its own span it also has its own frame rate.
    """

    view: View
    span: int
    stride: int

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.view.random

    def windows(self, unit: Unit) -> list[Unit]:
        """The last is moved back to end with the unit, and none looks outside it: what follows may be the answer."""
        length = unit_length(unit)
        span = min(self.span, length)
        starts = [*range(0, length - span, self.stride), length - span]
        return [replace(unit, start=unit.start + start, stop=unit.start + start + span) for start in starts]

    def files(self, unit: Unit) -> tuple[Path, ...]:
        return self.view.files(unit)

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        return np.stack([self.view.load(window, draw) for window in self.windows(unit)])

    def finish(self, batch: Tensor) -> Tensor:
        return self.view.finish(batch.flatten(0, 1)).unflatten(0, batch.shape[:2])


@dataclass(frozen=True)
class _EachWindow:
    extract: Callable[[Mapping[str, Tensor]], Tensor]

    def __call__(self, units: Mapping[str, Tensor]) -> Tensor:
        windows = zip(*(batch.unbind(1) for batch in units.values()), strict=True)
        return torch.cat([self.extract(dict(zip(units, window, strict=True))) for window in windows], 1)


def slide(tap: Frozen, owner_class: type, span: int, stride: int) -> Frozen:
    """A tap whose tokens are those of `tap` for one window after the other."""
    views = {name: Sliding(view, span, stride) for name, view in tap.views.items()}
    # The cache key covers only the outer function, so the inner one is named here.
    function = getattr(tap.extract, "__qualname__", None) or repr(tap.extract)
    return Frozen(tap.module, _EachWindow(tap.extract), views, (tap.variant, code_digest(owner_class), function))
