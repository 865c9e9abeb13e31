"""The feature files that come with EgoTaskQA, and which of their rows belong to a clip."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from harness.errors import HarnessError, MediaError
from harness.files import read_json
from harness.hashing import file_stamp
from harness.samples import FeatureStore, Unit

if TYPE_CHECKING:
    import numpy as np

CLIP_FEATURES = {
    "vgg": ("video_feature_20.h5", "vgg_features"),
    "c3d": ("video_feature_20.h5", "c3d_features"),
    "appearance": ("lemma-qa_appearance_feat.h5", "resnet_features"),
    "motion": ("lemma-qa_motion_feat.h5", "resnext_features"),
}
"""The file and the array of the features that have one row per clip. `frames` has one row per frame of a recording."""
FRAMES = 20
GLOVE = "glove.840.300d.pkl"
INTERVALS = "vid_intervals.json"


class EgoTaskQAFeatures(FeatureStore, frozen=True):
    data: Path
    annotations: Path
    """The split's folder."""

    def find(self, name: str) -> Path:
        """Where the download or the official instructions put a file. If it is absent, where it belongs."""
        roots = (self.data, *self.annotations.parents[:3])
        places = (root / folder / name for root in roots for folder in ("features", "features/hcrn_data", "."))
        return next((place for place in places if place.exists()), self.data / "features" / name)

    def files(self, name: str, unit: Unit) -> tuple[Path, ...]:
        if name == "frames":
            recording, wearer, _, _ = _fields(unit)
            return (self.find("video_features") / recording / f"fpv{wearer[-1]}" / "resnet101_feat.h5",)
        if name not in CLIP_FEATURES:
            raise HarnessError(f"EgoTaskQA has no {name} features. It has: {', '.join(CLIP_FEATURES)}, frames.")
        return self.find(CLIP_FEATURES[name][0]), self.annotations / INTERVALS

    def read(self, name: str, unit: Unit) -> np.ndarray:
        path = self.files(name, unit)[0]
        with _open(path) as file:
            rows = _frames(file, path, unit) if name == "frames" else self._clip(file, path, name, unit)
        return rows.astype("float32", copy=False)

    def _clip(self, file: Any, path: Path, name: str, unit: Unit) -> np.ndarray:
        listing, interval = self.annotations / INTERVALS, "|".join(_fields(unit))
        numbers, array = _clip_numbers(listing, file_stamp(listing)), file[CLIP_FEATURES[name][1]]
        if len(array) != len(numbers):
            raise HarnessError(
                f"{path} holds {len(array):,} clips, but {listing} lists {len(numbers):,}, so its rows are those of "
                "another question set. Use the questions and the features of one download."
            )
        if interval not in numbers:
            raise MediaError(f"{listing} does not list the clip {interval}, so it has no features.")
        if "ids" not in file:
            return array[numbers[interval]]
        (rows,) = (file["ids"][()] == numbers[interval]).nonzero()
        if len(rows) != 1:
            raise MediaError(f"{path} has {len(rows)} rows for the clip {interval}. Download the file again.")
        return array[rows[0]]


class _Question(Struct):
    interval: str
    video_id: int | None = None


@lru_cache(8)
def _clip_numbers(listing: Path, _version: str) -> dict[str, int]:
    """The features were extracted in the order of this list. The official code trusts `video_id` to follow it."""
    intervals: list[str] = read_json(listing, list[str])
    numbers = {interval: number for number, interval in enumerate(intervals)}
    folder = listing.parent
    for path in sorted(folder.glob("[!.]*_qas.json")) or sorted(folder.glob("[!.]*_qas_encode.json")):
        questions: list[_Question] = read_json(path, list[_Question])
        for question in questions:
            number = numbers.get(question.interval)
            if number is not None and question.video_id not in (None, number):
                raise HarnessError(
                    f"{path} gives the clip {question.interval} the video_id {question.video_id}, but it is number "
                    f"{number} in {listing}, so its row in the feature files is in doubt. One of the two was "
                    "regenerated: restore both from the download."
                )
    return numbers


def _frames(file: Any, path: Path, unit: Unit) -> np.ndarray:
    """The official choice: a whole stride from the first frame, which leaves out up to 19 frames at the end."""
    start, end = map(int, _fields(unit)[2:])
    stride = (end - start) // FRAMES
    rows = file[min(file)][start : start + stride * FRAMES : max(stride, 1)]
    if len(rows) != FRAMES:
        raise MediaError(f"{path} does not hold {FRAMES} frames of the clip {unit.path.stem}. Download it again.")
    return rows


def _fields(unit: Unit) -> tuple[str, ...]:
    """Recording, wearer, first frame and end. A copy made on Windows has another character for each `|`."""
    match = re.fullmatch(r"(.+?)[\W_]+(P\d)\D+(\d+)\D+(\d+)", unit.path.stem)
    if not match:
        raise MediaError(f"{unit.path} is not named recording|wearer|start|end, so it has no features.")
    return match.groups()


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import h5py

    if not path.is_file():
        raise MediaError(
            f"{path} is missing. Copy the folder `features` of the EgoTaskQA download into the data folder, "
            "and unzip video_features.zip there."
        )
    try:
        with h5py.File(path, locking=False) as file:
            yield file
    except (OSError, KeyError, ValueError) as error:
        raise MediaError(f"Cannot read the features in {path}: {error}. Download the file again.") from None
