"""What talking to me, looking at me and active speaker detection share: `av_*.json`, face tracks and probabilities."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta, Struct

from harness.benchmarks.ego4d import Ego4D, download_help
from harness.media.audio import HasSound, Sound
from harness.media.faces import FaceFrames, Faces
from harness.media.view import View
from harness.metrics.base import Metric
from harness.metrics.two_class import ACCURACY, MeanAveragePrecision
from harness.samples import Sample

WEARER = "0"
Frame = Annotated[int, Meta(ge=-(10**6), le=10**6)]
Pixels = Annotated[float, Meta(ge=-(10**6), le=10**6)]


class Box(Struct, gc=False):
    frame: Frame
    x: Pixels
    y: Pixels
    width: Pixels
    height: Pixels


class TrackingPath(Struct):
    track_id: str
    track: list[Box]


class Segment(Struct):
    start_frame: Frame
    end_frame: Frame
    """Inclusive."""
    person: str | int | None = None


class Talk(Segment, kw_only=True):
    target: str | int | None
    is_at_me: bool | None = None


class Person(Struct):
    person_id: str | int
    tracking_paths: list[TrackingPath] | None = None
    voice_segments: list[Segment] | None = None


class Clip(Struct):
    clip_uid: str | None
    persons: list[Person]
    social_segments_talking: list[Talk] | None = None
    social_segments_looking: list[Segment] | None = None


class Video(Struct):
    video_uid: str
    clips: list[Clip]


class Annotations(Struct):
    videos: list[Video]


@dataclass(frozen=True)
class FaceTrack:
    """A box for every frame from the track's first to its last."""

    id: str
    person: Person
    frames: np.ndarray
    boxes: np.ndarray


def person_name(person: str | int | None) -> str | None:
    """Some ids come with stray quotes."""
    return None if person is None else str(person).replace("'", "").strip()


def face_tracks(clip: Clip) -> Iterator[FaceTrack]:
    """The tracks of every named person but the wearer, cleaned as the baselines do, with their gaps filled linearly."""
    for person in clip.persons:
        for path in person.tracking_paths or [] if person_name(person.person_id) not in (WEARER, "") else []:
            # Boxes at frame 0 are references for a person's identity.
            rows = [(b.frame, b.x, b.y, b.width, b.height) for b in path.track if min(b.frame, b.width, b.height) > 0]
            if rows:
                table = np.array(rows)
                known, first = np.unique(table[:, 0], return_index=True)
                corners = table[first, 1:3].clip(0)
                sides = np.hstack([corners, corners + table[first, 3:]]).T
                frames = np.arange(int(known[0]), int(known[-1]) + 1)
                boxes = np.column_stack([np.interp(frames, known, side) for side in sides])
                yield FaceTrack(path.track_id, person, frames, boxes.astype(np.int32))


def within(frames: np.ndarray, segments: Iterable[Segment]) -> np.ndarray:
    """Whether each frame lies in one of the segments."""
    first, last = np.array([(segment.start_frame, segment.end_frame) for segment in segments]).reshape(-1, 2).T
    return ((frames[:, None] >= first) & (frames[:, None] <= last)).any(axis=1)


def probability(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError("expected a probability from 0 to 1; put logits through a softmax or a sigmoid first")
    return float(value)


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__MACOSX")))


def picture_names(folder: Path) -> list[str]:
    """The JPEGs in a folder, without the hidden files that archivers and file managers leave."""
    names = (path.name for path in folder.iterdir()) if folder.is_dir() else ()
    return sorted(name for name in names if name.lower().endswith((".jpg", ".jpeg")) and not name.startswith("."))


class Social(Ego4D):
    """Labelled samples are cut from the clips, and test samples come as crops in a download of their own."""

    prefix = "av"
    has_sound: ClassVar[bool] = True
    source = download_help("annotations clips social_test", "AV") + "\nUnpack the archives in social_test."

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        return MeanAveragePrecision("map", group_ties=protocol != "published"), ACCURACY

    def cut(self, clip: Clip, video_uid: str, split: str, notes: Counter[str]) -> Iterator[Sample]:
        """The samples of one clip. `notes` counts what the user should hear of, such as entries that give none."""
        raise NotImplementedError

    def read_test(self) -> Iterator[Sample]:
        raise NotImplementedError

    def read(self, split: str) -> list[Sample]:
        return list(self.read_test() if split == "test" else self._read_labelled(split, Counter()))

    def remarks(self, split: str) -> list[str]:
        notes: Counter[str] = Counter()
        if split != "test":
            list(self._read_labelled(split, notes))
        return [f"{note}: {count:,}." for note, count in notes.items() if count]

    def probes(self, quick: bool) -> Sequence[View]:
        faces, sound = (FaceFrames(), HasSound()) if quick else (Faces(size=1), Sound())
        return [faces, sound] if self.has_sound else [faces]

    def parse(self, value: Any, sample: Sample) -> Any:
        return probability(value)

    def wrong(self, sample: Sample) -> Any:
        return float(not sample.target)

    def test_folder(self, name: str) -> Path:
        folder = self.locate(name, "social_test", f"social_test/{self.task}", "social_test/data")
        if not folder.is_dir():
            raise self.missing(f"The test samples of {self.name} belong in {folder}, which is missing.")
        return folder

    def _read_labelled(self, split: str, notes: Counter[str]) -> Iterator[Sample]:
        for video in self.annotations(split, Annotations).videos:
            for clip in video.clips:
                if clip.clip_uid is None:
                    raise self.missing(
                        f"{self.annotation_path(split)}: a clip of the video {video.video_uid} has no clip_uid, "
                        "so its samples have neither ids nor a file. Download the annotations again."
                    )
                yield from self.cut(clip, video.video_uid, split, notes)
