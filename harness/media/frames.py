"""The view of a clip as evenly spread, resized frames."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from harness.errors import MediaError
from harness.media.video import frame_count, read_frames
from harness.media.view import View, generator
from harness.samples import Unit

if TYPE_CHECKING:
    from torch import Tensor

LEVELS = 256
"""Steps per grey level in a stored frame. Official pipelines resize in float, so 8 bits would change the input."""


def resize(picture: np.ndarray, size: tuple[int, int], window: tuple[slice, slice] | None = None) -> np.ndarray:
    """Bilinear resizing without antialiasing, as torch and OpenCV do it, of only the part inside `window`."""
    for axis, keep in enumerate(window or (slice(None), slice(None))):
        length = picture.shape[axis]
        source = ((np.arange(size[axis])[keep] + 0.5) * (length / size[axis]) - 0.5).clip(0, length - 1)
        low = source.astype(np.intp)
        before = picture.take(low, axis)
        if length == size[axis]:
            picture = before
            continue
        weight = (source - low).astype(np.float32).reshape(-1, *[1] * (picture.ndim - axis - 1))
        step = np.subtract(picture.take(np.minimum(low + 1, length - 1), axis), before, dtype=np.float32)
        step *= weight
        step += before
        picture = step
    return picture.astype(np.float32, copy=False)


def scaled_size(picture: np.ndarray, short_side: int) -> tuple[int, int]:
    height, width = picture.shape[:2]
    return short_side * height // min(height, width), short_side * width // min(height, width)


def spread(length: int, count: int, rng: np.random.Generator | None = None) -> np.ndarray:
    """One index from each of `count` equal bins: its centre, or one at random. A short clip repeats frames."""
    edges = np.linspace(0, length, count + 1).astype(int)
    if rng is None:
        return np.maximum((edges[:-1] + edges[1:] - 1) // 2, edges[:-1])
    return rng.integers(edges[:-1], np.maximum(edges[1:] - 1, edges[:-1] + 1))


def unit_length(unit: Unit) -> int:
    length = (frame_count(unit.path) if unit.stop is None else unit.stop) - unit.start
    if length <= 0:
        raise MediaError(f"{unit.path}: no frames lie between {unit.start} and {unit.stop}. Check the annotation.")
    return length


class Frames(View, frozen=True):
    """[count, 3, size, size], normalised: short side to `short_side`, centre square, then to `size`.

    A subclass changes `indices` or `shape` for another sampling or crop.
    """

    random: ClassVar[bool] = True
    count: int = 16
    size: int = 224
    short_side: int = 256
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)

    def indices(self, unit: Unit, draw: int | None) -> np.ndarray:
        """The frames of the file to take."""
        rng = None if draw is None else generator(unit, draw)
        return unit.start + spread(unit_length(unit), self.count, rng)

    def shape(self, picture: np.ndarray, unit: Unit, draw: int | None) -> np.ndarray:
        """One decoded picture as [size, size, 3], from 0 to 255."""
        side = self.short_side
        height, width = scaled_size(picture, side)
        top, left = round((height - side) / 2), round((width - side) / 2)
        square = resize(picture, (height, width), (slice(top, top + side), slice(left, left + side)))
        return resize(square, (self.size, self.size))

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        indices = self.indices(unit, draw)
        shaped = {
            number: np.rint(self.shape(picture, unit, draw) * LEVELS).astype(np.uint16)
            for number, picture in read_frames(unit.path, indices)
        }
        return np.stack([shaped[number] for number in indices])

    def finish(self, batch: Tensor) -> Tensor:
        pixels = batch.float()
        # Made on the CPU and sent without waiting: a blocking copy would stall the GPU's queue.
        scale = pixels.new_tensor([self.mean, self.std], device="cpu") * (255 * LEVELS)
        mean, std = scale.to(pixels.device, non_blocking=True)
        return pixels.sub_(mean).div_(std).movedim(-1, -3)

    def pictures(self, array: np.ndarray) -> np.ndarray:
        return (array // LEVELS).astype(np.uint8)


class FrameNumbers(View, frozen=True):
    """[count]: which frames `frames` takes, counted from the unit's start."""

    random: ClassVar[bool] = True
    frames: Frames

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        return self.frames.indices(unit, draw) - unit.start
