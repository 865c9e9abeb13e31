"""Active speaker detection as an auxiliary task: in which frames of this track does the face speak?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from harness.benchmarks.ego4d import download_help
from harness.benchmarks.social import Clip, Social, face_tracks, probability, within
from harness.media.faces import Track
from harness.metrics.base import Metric
from harness.metrics.two_class import FrameAccuracy
from harness.samples import Query, Sample

RUN = 300


class ActiveSpeaker(Social):
    """A sample is up to 300 frames of one track. Its target has a bool for each, and a prediction a probability."""

    task = "asd"
    splits = ("train", "val")
    source = download_help("annotations clips", "AV")

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        return (FrameAccuracy("accuracy"),)

    def cut(self, clip: Clip, video_uid: str, split: str, notes: Counter[str]) -> Iterator[Sample]:
        path = self.clip(str(clip.clip_uid))
        for track in face_tracks(clip):
            if "visual_anchor" in track.id:
                continue
            labels = within(track.frames, track.person.voice_segments or [])
            for run, start in enumerate(range(0, len(labels), RUN)):
                frames, boxes, target = (column[start : start + RUN] for column in (track.frames, track.boxes, labels))
                if len(frames) == 1:
                    notes["Runs left out, as by the baseline, because they have one frame"] += 1
                    continue
                id, units = f"{clip.clip_uid}/{track.id}/{run}", (Track.of(path, frames, boxes),)
                yield Sample(id, units, Query(frames=len(frames)), target.tolist(), video_uid)

    def parse(self, value: Any, sample: Sample) -> list[float]:
        if not isinstance(value, list | tuple) or len(value) != sample.query.frames:
            raise ValueError(f"expected a list of {sample.query.frames} probabilities, one for each frame")
        return [probability(frame) for frame in value]

    def wrong(self, sample: Sample) -> list[float]:
        return [float(not label) for label in sample.target]
