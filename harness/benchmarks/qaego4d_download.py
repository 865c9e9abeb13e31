"""The parts of Ego4D that QAEgo4D builds on: NLQ's queries, and each clip's video and SlowFast features."""

from __future__ import annotations

import math
import os
import pickle
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from harness.errors import MediaError
from harness.files import read_json
from harness.samples import FeatureStore, Unit

if TYPE_CHECKING:
    import numpy as np

FPS = 30
FEATURES = "slowfast8x8_r101_k400"
FEATURE_STRIDE = 16
"""Frames from one row of features to the next."""
FEATURE_WIDTH = 2304
CLIP_FOLDERS = ("clips", "clips_540ss", "videos")
VIDEO_FOLDERS = ("full_scale", "video_540ss")


class NlqQuery(Struct):
    query: str | None = None
    clip_start_sec: float | None = None
    clip_end_sec: float | None = None


class NlqAnnotation(Struct):
    annotation_uid: str
    language_queries: list[NlqQuery]


class NlqClip(Struct):
    clip_uid: str
    annotations: list[NlqAnnotation] = []
    video_start_sec: float | None = None
    video_end_sec: float | None = None


class NlqVideo(Struct):
    clips: list[NlqClip]
    video_uid: str | None = None


class Nlq(Struct):
    videos: list[NlqVideo]


class SlowFast(FeatureStore, frozen=True):
    """A clip's rows [n, 2304]: its dataset in the HDF5 file, or `rows` of its full video's `.pt` file."""

    path: Path
    clip_uid: str
    rows: tuple[int, int] | None = None

    def files(self, name: str, unit: Unit) -> tuple[Path, ...]:
        if name != "slowfast":
            raise MediaError(f"QAEgo4D comes with slowfast features, and this model reads {name} features.")
        return (self.path,)

    def read(self, name: str, unit: Unit) -> np.ndarray:
        import numpy as np

        [path] = self.files(name, unit)
        if not path.is_file():
            raise MediaError(f"{path} is missing. Get it, or Ego4D's {FEATURES} folder with the NLQ annotations.")
        try:
            rows = np.asarray(self._from_video(*self.rows) if self.rows else self._from_hdf5(), np.float32)
        except KeyError:
            raise MediaError(f"{path} has no features of the clip {self.clip_uid}. Build it again.") from None
        except (OSError, RuntimeError, TypeError, ValueError, EOFError, pickle.UnpicklingError):
            raise MediaError(f"{path} is damaged, or is no file of features. Download it again.") from None
        if rows.shape[1:] != (FEATURE_WIDTH,) or not len(rows) or not np.isfinite(rows).all():
            raise MediaError(
                f"{path}: the clip {self.clip_uid} needs rows of {FEATURE_WIDTH} finite numbers, and has an array of "
                f"shape {rows.shape}. Check that these are the {FEATURES} features, and undamaged."
            )
        return rows

    def _from_hdf5(self) -> np.ndarray:
        import h5py

        # Without locks, which many cluster file systems refuse.
        with h5py.File(self.path, locking=False) as file:
            return file[self.clip_uid][()]

    def _from_video(self, first: int, stop: int) -> np.ndarray:
        import torch

        rows = torch.load(self.path, map_location="cpu", weights_only=True, mmap=True)[first:stop]
        # A row spans two strides, so a clip that ends with its video has up to two rows fewer.
        if len(rows) < stop - first - 2:
            raise MediaError(f"{self.path} ends before the clip {self.clip_uid} does. Download it again.")
        return rows.detach().float().numpy().copy()


class Download:
    """Finds files in `data` and up to two folders below it, which covers the layouts that the tools make."""

    def __init__(self, data: Path) -> None:
        self.data = data
        self._found: dict[tuple[str, ...], Path | None] = {}
        self._nlq: dict[Path, Nlq] = {}
        self._units: dict[tuple[str, str], Unit] = {}

    def find(self, *names: str) -> Path | None:
        """The first of these files that exists; of two copies the shallower, and Ego4D v1's before v2's."""
        if names not in self._found:
            paths = (folder / name for name in names for folder in self._folders)
            self._found[names] = next(filter(os.path.isfile, paths), None)
        return self._found[names]

    def folder_of(self, *names: str) -> Path:
        path = self.find(*names)
        return path.parent if path else self.data

    def nlq(self, split: str) -> Nlq | None:
        """The queries that a split draws on. Both val and test come from NLQ's val."""
        path = self.find(nlq_name(split))
        if path and path not in self._nlq:
            self._nlq[path] = read_json(path, Nlq)
        return self._nlq[path] if path else None

    def recording(self, clip_uid: str) -> str:
        """The full video that a clip was cut from; without the NLQ files, the clip itself."""
        return self._parents[clip_uid][0] if clip_uid in self._parents else clip_uid

    def unit(self, clip_uid: str, split: str = "test") -> Unit:
        """The clip's own file, or else its frames in the full video, or else the place where the file belongs."""
        if (clip_uid, split) not in self._units:
            self._units[clip_uid, split] = Unit(*self._frames(clip_uid), store=self._features(clip_uid, split))
        return self._units[clip_uid, split]

    def has_features(self) -> bool:
        return any(folder.name == FEATURES or any(folder.glob(f"*{FEATURES}.hdf5")) for folder in self._folders)

    def _frames(self, clip_uid: str) -> tuple[Path, int, int | None]:
        if clip := self._media(CLIP_FOLDERS, f"{clip_uid}.mp4"):
            return clip, 0, None
        if clip_uid in self._parents:
            video_uid, start, end = self._parents[clip_uid]
            if video := self._media(VIDEO_FOLDERS, f"{video_uid}.mp4"):
                # NLQ's own frame numbers are often wrong. The rounding keeps 4.1 s from becoming frame 122.
                return video, int(round(start * FPS, 3)), int(round(end * FPS, 3))
        folder = next((folder for folder in self._folders if folder.name in CLIP_FOLDERS), self.data / "clips")
        return folder / f"{clip_uid}.mp4", 0, None

    def _features(self, clip_uid: str, split: str) -> SlowFast:
        if path := self.find(f"{split}-{FEATURES}.hdf5", f"{FEATURES}.hdf5"):
            return SlowFast(path, clip_uid)
        if clip_uid in self._parents:
            video_uid, start, end = self._parents[clip_uid]
            if path := self._media((FEATURES,), f"{video_uid}.pt"):
                rows = int(start * FPS) // FEATURE_STRIDE, math.ceil(int(end * FPS) / FEATURE_STRIDE)
                return SlowFast(path, clip_uid, rows)
        return SlowFast(self.data / f"{FEATURES}.hdf5", clip_uid)

    def _media(self, folder_names: tuple[str, ...], name: str) -> Path | None:
        folders = [folder for wanted in folder_names for folder in self._folders if folder.name == wanted]
        return next(filter(os.path.isfile, (folder / name for folder in (*folders, self.data))), None)

    @cached_property
    def _folders(self) -> list[Path]:
        return [self.data, *sorted(self.data.glob("*/")), *sorted(self.data.glob("*/*/"))]

    @cached_property
    def _parents(self) -> dict[str, tuple[str, float, float]]:
        """Each clip's full video, with the seconds at which the clip starts and ends there."""
        return {
            clip.clip_uid: (video.video_uid, clip.video_start_sec, clip.video_end_sec)
            for nlq in filter(None, map(self.nlq, ("train", "val")))
            for video in nlq.videos
            for clip in video.clips
            if video.video_uid and clip.video_start_sec is not None and clip.video_end_sec is not None
        }


def nlq_name(split: str) -> str:
    return "nlq_train.json" if split == "train" else "nlq_val.json"
