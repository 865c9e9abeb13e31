"""Talking to me: is the speaker of this segment talking to the camera's wearer?"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness.benchmarks.social import WEARER, Clip, Social, Talk, face_tracks, person_name, picture_names, subfolders
from harness.errors import MediaError
from harness.media.audio import FPS, duration
from harness.media.faces import Crops, Track
from harness.samples import Query, Sample

CHUNK = 150
SHORTEST_IN_TRAINING = 15
SOUND = "audio/aud.wav"


def chunks(length: int) -> list[slice]:
    """The baselines' cut of a long segment: whole chunks only, each with the first frame of the next."""
    return [slice(start, min(start + CHUNK + 1, length)) for start in range(0, max(length - CHUNK, 0) + 1, CHUNK)]


class TalkingToMe(Social):
    """A sample's units are its chunks, and its target is a bool."""

    task = "ttm"

    def cut(self, clip: Clip, video_uid: str, split: str, notes: Counter[str]) -> Iterator[Sample]:
        tracks, path = list(face_tracks(clip)), self.clip(str(clip.clip_uid))
        for position, talk in enumerate(clip.social_segments_talking or []):
            if reason := _reason_to_leave_out(talk, split):
                notes[f"Segments left out, as by the baselines, because {reason}"] += 1
                continue
            frames = np.arange(talk.start_frame, talk.end_frame + 1)
            boxes = np.zeros((len(frames), 4), np.int32)
            for track in tracks:
                if person_name(track.person.person_id) == person_name(talk.person):
                    inside = slice(*np.searchsorted(track.frames, [talk.start_frame, talk.end_frame + 1]))
                    boxes[track.frames[inside] - talk.start_frame] = track.boxes[inside]
            label = talk.target is not None
            notes["Segments whose speaker is never in view"] += not boxes.any()
            notes["Segments whose is_at_me differs from the label, which follows target"] += talk.is_at_me is (
                not label
            )
            units = tuple(Track.of(path, frames[chunk], boxes[chunk]) for chunk in chunks(len(frames)))
            yield Sample(f"{clip.clip_uid}_{position}", units, Query(), label, video_uid)

    def read_test(self) -> Iterator[Sample]:
        for folder in subfolders(self.test_folder("final_test_data")):
            faces = self._face_files(folder)
            length = max(int(_seconds(folder / SOUND) * FPS + 1), max(faces, default=0) + 1)
            names = tuple(faces.get(frame, "") for frame in range(length))
            units = tuple(Crops(folder, cut.start, cut.stop, names=names[cut], sound=SOUND) for cut in chunks(length))
            yield Sample(folder.name, units, Query(), None, folder.name)

    def face_frames(self, sample: Sample) -> list[int]:
        """The frames of a test segment that have a face. A submission has a row for each."""
        return sorted(self._face_files(sample.units[0].path))

    def _face_files(self, segment: Path) -> dict[int, str]:
        files: dict[int, str] = {}
        for name in picture_names(segment / "face"):
            frame = name.rpartition(".")[0]
            if not frame.isdecimal() or len(frame) > 6 or int(frame) in files:
                raise self.missing(f"{segment / 'face' / name} is not named by a frame number of its own. Remove it.")
            files[int(frame)] = f"face/{name}"
        return files


def _reason_to_leave_out(talk: Talk, split: str) -> str:
    shortest = SHORTEST_IN_TRAINING if split == "train" else 2
    if talk.person is None:
        return "they name no speaker"
    if person_name(talk.person) == WEARER:
        return "the wearer speaks"
    return f"they have fewer than {shortest} frames" if talk.end_frame - talk.start_frame + 1 < shortest else ""


def _seconds(sound: Path) -> float:
    try:
        return duration(sound)
    except MediaError:
        # The segment still counts. Whatever loads its sound reports the file.
        return 0
