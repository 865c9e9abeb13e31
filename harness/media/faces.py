"""Views of one person's face over time, cut from a video or read from ready-made crops."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness.errors import MediaError
from harness.media.frames import resize
from harness.media.video import damaged, frame_count, read_frames
from harness.media.view import View
from harness.samples import Unit

if TYPE_CHECKING:
    from torch import Tensor

OVERRUN = 30
"""Boxes may run this many frames past the end of their video. Further out, the video is not the annotated one."""
CROP_SIDE = 224
MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class FaceUnit(Unit, frozen=True):
    """A sequence of places, one per frame, each of which may show the face."""

    def boxes(self) -> np.ndarray:
        """[places, 4]: left, top, right and bottom in pixels, or zeros where there is no face."""
        raise NotImplementedError

    def pictures(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each place that has a face, with the RGB picture that its box lies in."""
        raise NotImplementedError

    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def sound_file(self) -> Path:
        return self.path

    def shown(self) -> np.ndarray:
        """The places that have a face."""
        return np.flatnonzero(self.boxes().any(axis=1))


class Track(FaceUnit, frozen=True):
    """Boxes in the video at `path`."""

    rows: bytes = b""
    """A frame number and a box per place, as int32. A split holds millions of boxes."""

    @classmethod
    def of(cls, path: Path, frames: np.ndarray, boxes: np.ndarray) -> Track:
        rows = np.column_stack([frames, boxes]).astype("<i4")
        return cls(path, int(frames[0]), int(frames[-1]) + 1, rows=rows.tobytes())

    def frames(self) -> np.ndarray:
        return np.frombuffer(self.rows, "<i4")[::5]

    def boxes(self) -> np.ndarray:
        return np.frombuffer(self.rows, "<i4").reshape(-1, 5)[:, 1:]

    def readable_frames(self) -> np.ndarray:
        """The frames that have a box and lie in the video."""
        frames, length = self.frames()[self.shown()], frame_count(self.path)
        if frames.max(initial=0) >= length + OVERRUN:
            raise MediaError(
                f"{self.path} has {length} frames, but a face is annotated in frame {frames.max()}. "
                "Check that the video and the annotations are of the same release."
            )
        return frames[frames < length]

    def pictures(self) -> Iterator[tuple[int, np.ndarray]]:
        shown, corner = self.shown(), self.boxes()[:, 2:].max(axis=0)
        for number, picture in read_frames(self.path, self.readable_frames()):
            height, width = picture.shape[:2]
            if (corner > (2 * width, 2 * height)).any():
                raise MediaError(
                    f"{self.path} is {width}x{height}, but a face box near frame {number} reaches to "
                    f"{corner[0]},{corner[1]}. Use the clips at the size that was annotated."
                )
            yield from ((place, picture) for place in shown[self.frames()[shown] == number])


class Crops(FaceUnit, frozen=True):
    """Pictures that were cut to the face already, in the folder `path`."""

    names: tuple[str, ...] = ()
    """A path from the folder per place, or nothing where there is no face."""
    sound: str = ""

    def boxes(self) -> np.ndarray:
        return np.outer([bool(name) for name in self.names], [0, 0, CROP_SIDE, CROP_SIDE])

    def pictures(self) -> Iterator[tuple[int, np.ndarray]]:
        return zip(self.shown(), map(_read_crop, self.files()), strict=True)

    def files(self) -> tuple[Path, ...]:
        return tuple(self.path / name for name in self.names if name)

    def sound_file(self) -> Path:
        return self.path / self.sound


def _read_crop(path: Path) -> np.ndarray:
    from PIL import Image

    try:
        with Image.open(path, formats=["JPEG", "PNG"]) as image:
            picture = np.asarray(image.convert("RGB"))
    except (OSError, Image.DecompressionBombError):
        raise damaged(path, "not a readable picture") from None
    return _stretch(picture, CROP_SIDE)


def _stretch(picture: np.ndarray, size: int) -> np.ndarray:
    return picture if picture.shape[:2] == (size, size) else np.rint(resize(picture, (size, size))).astype(np.uint8)


def face_unit(unit: Unit) -> FaceUnit:
    if not isinstance(unit, FaceUnit):
        raise MediaError(f"{unit.path} comes with no face boxes. Use a model that reads whole frames.")
    return unit


class FaceView(View, frozen=True):
    def files(self, unit: Unit) -> tuple[Path, ...]:
        return face_unit(unit).files()


class FaceFrames(FaceView, frozen=True):
    """The places that have a face. It opens a track's video and checks its length, but decodes nothing."""

    decodes: ClassVar[bool] = False

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        if isinstance(unit, Track):
            unit.readable_frames()
        return face_unit(unit).shown()


class Faces(FaceView, frozen=True):
    """[places, 3, size, size], normalised: each box stretched to a square, and black where there is none."""

    size: int = 224

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        boxes = face_unit(unit).boxes()
        faces = np.zeros((len(boxes), self.size, self.size, 3), np.uint8)
        for place, picture in face_unit(unit).pictures():
            left, top, right, bottom = boxes[place]
            if (face := picture[top:bottom, left:right]).size:
                faces[place] = _stretch(face, self.size)
        return faces

    def finish(self, batch: Tensor) -> Tensor:
        import torch

        scale, shift = torch.from_numpy(np.stack([1 / (255 * STD), -MEAN / STD])).to(batch.device, non_blocking=True)
        return torch.addcmul(shift, batch, scale).movedim(-1, -3)

    def pictures(self, array: np.ndarray) -> np.ndarray:
        return array


class LowerFaces(FaceView, frozen=True):
    """[places, size, size], grey from 0 to 255: a steadied square around nose and mouth, black where there is none."""

    size: int = 112
    released: bool = False
    """As the released translators read a segment: a video's gaps are closed up, and of a crop the middle is taken."""

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        unit = face_unit(unit)
        boxes, shown = unit.boxes().copy(), unit.shown()
        if len(shown) and not (self.released and isinstance(unit, Crops)):
            boxes[shown] = _head_squares(boxes[shown])
        faces = np.zeros((len(boxes), self.size, self.size), np.uint8)
        middle = slice(self.size // 2, self.size // 2 + self.size)
        for place, picture in unit.pictures():
            if (grey := np.rint(_cut_with_border(picture, boxes[place]) @ LUMA)).size:
                faces[place] = np.rint(resize(grey, (2 * self.size, 2 * self.size), (middle, middle)))
        return faces[kept_places(unit, self.released)]

    def finish(self, batch: Tensor) -> Tensor:
        return batch.float()

    def pictures(self, array: np.ndarray) -> np.ndarray:
        return np.stack([array] * 3, -1)


def kept_places(unit: FaceUnit, released: bool) -> np.ndarray:
    """The places that `LowerFaces` gives."""
    shown = unit.shown()
    return shown if released and isinstance(unit, Track) and len(shown) else np.arange(len(unit.boxes()))


def _head_squares(boxes: np.ndarray) -> np.ndarray:
    """Squares 1.4 times as wide as the boxes and flush with their tops, smoothed over time."""
    reach = min(len(boxes) // 2, 6)
    halves = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) / 2
    halves = np.median(sliding_window_view(np.pad(halves, reach), 2 * reach + 1), axis=1)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    centres[1:] = 0.8 * centres[:-1] + 0.2 * centres[1:]
    # Corners are often whole numbers, which rounding error must not push into the pixel before.
    return np.floor(np.tile(centres, 2) + np.outer(halves, [-1.4, -1, 1.4, 1.8]) + 1e-6)


def _cut_with_border(picture: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The part of a picture inside a box, grey where the box leaves the picture."""
    left, top, right, bottom = box
    patch = np.full((bottom - top, right - left, 3), 110, np.uint8)
    inside = picture[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    patch[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return patch
