"""Looking at me: does this face look at the camera's wearer in this frame?"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness.benchmarks.social import Clip, Social, face_tracks, person_name, picture_names, subfolders, within
from harness.media.faces import Crops, Track
from harness.samples import Query, Sample

REACH = 3
WINDOW = 2 * REACH + 1
STRIDE = 13
WINDOWS_PER_UNIT = 9
"""Evaluation reads this many windows of a track with one seek. Training shuffles, so there a unit is one window."""
CROPS_PER_UNIT = 64


class Window(Query, frozen=True):
    places: tuple[int, ...] = ()
    """The seven faces around the frame in question, as positions in the sample's units laid end to end."""


def windows(frames: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """[centres, 7]: positions in the rising `frames`. The outermost faces within reach make up for missing ones."""
    first = np.searchsorted(frames, frames[centres] - REACH)
    last = np.searchsorted(frames, frames[centres] + REACH, "right") - 1
    return (centres[:, None] + np.arange(-REACH, REACH + 1)).clip(first[:, None], last[:, None])


class LookingAtMe(Social):
    """Samples of a track share units, so that each face is decoded and encoded once. The target is a bool."""

    task = "lam"
    has_sound = False

    def cut(self, clip: Clip, video_uid: str, split: str, notes: Counter[str]) -> Iterator[Sample]:
        path, looks = self.clip(str(clip.clip_uid)), clip.social_segments_looking or []
        notes["Clips with no looking segment, whose faces all count as negative"] += not looks
        per_unit = 1 if split == "train" else WINDOWS_PER_UNIT
        queries = [Window(places=tuple(range(WINDOW * i, WINDOW * (i + 1)))) for i in range(per_unit)]
        for track in face_tracks(clip):
            own = (look for look in looks if person_name(look.person) == person_name(track.person.person_id))
            centres = np.arange(0, len(track.frames), STRIDE)
            labels, faces = within(track.frames[centres], own).tolist(), windows(track.frames, centres)
            for number, frame in enumerate(track.frames[centres]):
                if number % per_unit == 0:
                    rows = faces[number : number + per_unit].ravel()
                    units = (Track.of(path, track.frames[rows], track.boxes[rows]),)
                id = f"{clip.clip_uid}/{track.id}/{frame}"
                yield Sample(id, units, queries[number % per_unit], labels[number], video_uid)

    def read_test(self) -> Iterator[Sample]:
        for video in subfolders(self.test_folder("videos_challenge")):
            for track in subfolders(video):
                yield from self._read_crops(track)

    def _read_crops(self, folder: Path) -> Iterator[Sample]:
        crops = sorted((*self._frame_and_id(folder, name), name) for name in picture_names(folder))
        frames, names = np.array([frame for frame, _, _ in crops]), tuple(name for _, _, name in crops)
        blocks = [slice(start, start + CROPS_PER_UNIT) for start in range(0, len(crops), CROPS_PER_UNIT)]
        units = tuple(Crops(folder, int(frames[b][0]), int(frames[b][-1]) + 1, names=names[b]) for b in blocks)
        video, track = folder.parent.name, folder.name
        for (_, unique_id, _), faces in zip(crops, windows(frames, np.arange(len(crops))).tolist(), strict=True):
            first, last = faces[0] // CROPS_PER_UNIT, faces[-1] // CROPS_PER_UNIT
            query = Window(places=tuple(face - first * CROPS_PER_UNIT for face in faces))
            yield Sample(f"{video}/{track}/{unique_id}", units[first : last + 1], query, None, video)

    def _frame_and_id(self, folder: Path, name: str) -> tuple[int, str]:
        frame, _, unique_id = name.rpartition(".")[0].partition("_")
        if not frame.isdecimal() or not unique_id:
            raise self.missing(f"{folder / name} is not named FRAME_ID.jpg, so its place in the track is unknown.")
        return int(frame), unique_id
