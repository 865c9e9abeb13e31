"""Views of an annotated window of an Ego4D video, cut as the official PNR and SlowFast pipelines cut them."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from msgspec.structs import replace
from PIL import Image

from harness.errors import MediaError
from harness.media.frames import LEVELS, Frames, resize, scaled_size, unit_length
from harness.media.intact import Intact
from harness.media.video import frame_count, read_frames
from harness.media.view import View, generator
from harness.samples import Unit

if TYPE_CHECKING:
    from torch import Tensor


def keyframe_candidates(start: int, length: int, count: int) -> np.ndarray:
    """The first `count` frames of a window whose number in the video is a multiple of the longest step that fits."""
    for step in (-(-length // count), max(length // count, 1)):
        numbers = np.arange(start + -start % step, start + length, step)
        if len(numbers) >= count:
            break
    return numbers[np.arange(count).clip(max=len(numbers) - 1)]


def shrink(picture: np.ndarray, short_side: int, method: Image.Resampling) -> np.ndarray:
    """Stands in for the smaller copy of the dataset that the official code reads, and smooths as making it does."""
    if min(picture.shape[:2]) <= short_side:
        return picture
    height, width = scaled_size(picture, short_side)
    return np.asarray(Image.fromarray(picture).resize((width, height), method))


def within_video(window: Unit) -> Unit:
    """The part of a window that its video has. A window that lies mostly outside is no slip of the annotations."""
    count, length = frame_count(window.path), unit_length(window)
    start, stop = max(window.start, 0), min(window.start + length, count)
    if 2 * (stop - start) < length:
        raise MediaError(
            f"{window.path} has {count} frames, but frames {window.start} to {window.start + length - 1} are needed. "
            "Check that the video and the annotations are of the same release."
        )
    return replace(window, start=start, stop=stop)


class IntactWindow(Intact, frozen=True):
    """Lets `check` pass the windows that the views below can read, and no others."""

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        return super().load(within_video(unit), draw)


class WindowFits(View, frozen=True):
    """Opens a window's video and checks its length, but decodes nothing: a video has dozens of windows."""

    decodes: ClassVar[bool] = False

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        within_video(unit)
        return np.zeros(1, np.uint8)


class WindowFrames(Frames, frozen=True):
    """Frames kept in 8 bits, like the official copies. The first or last frame fills what overruns the video."""

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        inside = within_video(unit)
        indices = self.indices(unit, draw).clip(inside.start, inside.start + unit_length(inside) - 1)
        shaped = {
            number: np.rint(self.shape(picture, unit, draw)).astype(np.uint8)
            for number, picture in read_frames(unit.path, indices)
        }
        return np.stack([shaped[number] for number in indices])

    def finish(self, batch: Tensor) -> Tensor:
        return super().finish(batch * float(LEVELS))

    def pictures(self, array: np.ndarray) -> np.ndarray:
        return array


class KeyframeFrames(WindowFrames, frozen=True):
    """[count, 3, size, size], from 0 to 255: the whole window, each picture squashed to a square."""

    random: ClassVar[bool] = False
    size: int = 225
    short_side: int = 384
    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[float, float, float] = (1 / 255, 1 / 255, 1 / 255)

    def indices(self, unit: Unit, draw: int | None) -> np.ndarray:
        return keyframe_candidates(unit.start, unit_length(unit), self.count)

    def shape(self, picture: np.ndarray, unit: Unit, draw: int | None) -> np.ndarray:
        return resize(shrink(picture, self.short_side, Image.Resampling.BOX), (self.size, self.size))


class ActionFrames(WindowFrames, frozen=True):
    """[count, 3, size, size], normalised: the centre square of the central `span` frames.

    In training the span, the scale and the square are random, and half the clips are mirrored.
    """

    count: int = 32
    span: int = 64
    mean: tuple[float, float, float] = (0.45, 0.45, 0.45)
    std: tuple[float, float, float] = (0.225, 0.225, 0.225)

    def indices(self, unit: Unit, draw: int | None) -> np.ndarray:
        length = unit_length(unit)
        # Never reach past a short window: what follows it is the future.
        span = min(self.span, length)
        spare = length - span
        offset = (spare + 1) // 2 if draw is None else generator(unit, draw).integers(spare + 1)
        return unit.start + offset + np.linspace(0, span - 1, self.count).astype(int)

    def shape(self, picture: np.ndarray, unit: Unit, draw: int | None) -> np.ndarray:
        largest = self.short_side * 5 // 4
        picture = shrink(picture, largest, Image.Resampling.BICUBIC)
        if draw is None:
            side, place, mirror = self.short_side, [0.5, 0.5], False
        else:
            # The first number of this draw placed the span.
            _, scale, *place, coin = generator(unit, draw).random(5)
            side, mirror = round(self.short_side + scale * (largest - self.short_side)), coin < 0.5
        size = scaled_size(picture, side)
        top, left = (int(np.ceil(share * (length - self.size))) for share, length in zip(place, size, strict=True))
        square = resize(picture, size, (slice(top, top + self.size), slice(left, left + self.size)))
        return square[:, ::-1] if mirror else square
