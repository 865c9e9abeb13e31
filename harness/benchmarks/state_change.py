"""Ego4D's hands-and-objects tasks: whether an object changes its state in a window (OSCC), and when (PNR)."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

import submissions
from harness.benchmarks.ego4d import Ego4D, download_help
from harness.errors import HarnessError
from harness.media.view import generator
from harness.metrics.base import Metric
from harness.metrics.state_change import CHANGE_ACCURACY, KEYFRAME_ERROR, Change
from harness.samples import Query, Sample, Unit

WINDOW = 240
"""The frames of a whole window. Those of val and test are cropped to between 150 and this."""
TELLING = 20
"""Fewer predictions may all be small by chance."""


class Window(Struct, gc=False):
    """A row of the annotations. Its `clip_*` fields are null or absent too often to be of use."""

    unique_id: str
    video_uid: str
    parent_start_frame: int
    parent_end_frame: int
    parent_start_sec: float
    parent_end_sec: float
    state_change: bool | None = None
    parent_pnr_frame: int | None = None
    pnr_frame: int | None = None

    @property
    def frames(self) -> int:
        return self.parent_end_frame - self.parent_start_frame

    @property
    def keyframe(self) -> int | None:
        if not self.state_change:
            return None
        return self.pnr_frame if self.parent_pnr_frame is None else self.parent_pnr_frame

    def fault(self, labelled: bool) -> str | None:
        if self.frames <= 0 or self.parent_end_sec <= self.parent_start_sec:
            return "does not end after it starts"
        if labelled and self.state_change is None:
            return "has no state_change"
        if labelled and self.state_change and self.keyframe is None:
            return "has a state change but no parent_pnr_frame"
        return None

    def change(self) -> Change:
        fps = (self.frames + 1) / (self.parent_end_sec - self.parent_start_sec)
        return Change(self.keyframe, self.parent_start_frame, fps)


class WindowFile(Struct):
    clips: list[Window]


class Windows(Ego4D):
    prefix = "fho_oscc-pnr"
    source = download_help("annotations full_scale", "FHO") + " video_540ss can replace full_scale; clips cannot."

    def windows(self, split: str) -> list[Window]:
        windows = self.annotations(split, WindowFile).clips
        for window in windows:
            if fault := window.fault(labelled=split != "test"):
                raise HarnessError(
                    f"{self.annotation_path(split)}: the row {window.unique_id} {fault}. Download the file again."
                )
        return sorted(windows, key=lambda window: (window.video_uid, window.parent_start_frame))

    def read(self, split: str) -> list[Sample]:
        return [
            Sample(
                window.unique_id,
                (Unit(self.video(window.video_uid), window.parent_start_frame, window.parent_end_frame),),
                Query(frames=window.frames),
                None if split == "test" else window.change(),
                cluster=window.video_uid,
            )
            for window in self.windows(split)
        ]

    def augment(self, sample: Sample, draw: int) -> Sample:
        """The official crop: 5 to 8 of the 8 seconds, widened again on a side that would lose the keyframe."""
        (unit,), frames, keyframe = sample.units, sample.query.frames, sample.target.frame
        first, second = generator(unit, draw).random(2)
        length = (5 + 3 * first) / 8
        # The official start lies between 1 s, not 0, and the latest that fits. That moves the typical keyframe
        # from the middle of the window to 0.43 of it, where val has it.
        offset = 1 / 8 + second * (1 - length - 1 / 8)
        start = unit.start + int(offset * frames)
        stop = max(unit.start + int(min(offset + length, 1) * frames), start + 1)
        if keyframe is not None and keyframe < start:
            start = unit.start
        if keyframe is not None and keyframe >= stop:
            stop = unit.start + frames
        return replace(
            sample,
            units=(replace(unit, start=start, stop=stop),),
            query=replace(sample.query, frames=stop - start),
            target=replace(sample.target, start=start),
        )


class StateChange(Windows):
    task = "oscc"

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        return (CHANGE_ACCURACY,)

    def parse(self, value: Any, sample: Sample) -> bool:
        try:
            return msgspec.convert(value, bool, strict=False)
        except msgspec.ValidationError:
            raise ValueError("expected true or false") from None

    def wrong(self, sample: Sample) -> bool:
        return sample.target.frame is None


class PointOfNoReturn(Windows):
    """In train and val, the windows with a state change. In test, where nobody knows which those are, all."""

    task = "pnr"

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        return (KEYFRAME_ERROR,)

    def read(self, split: str) -> list[Sample]:
        return [sample for sample in super().read(split) if sample.target is None or sample.target.frame is not None]

    def unscored(self, split: str) -> set[str]:
        return {window.unique_id for window in self.windows(split) if split != "test" and not window.state_change}

    def remarks(self, split: str) -> list[str]:
        count = len(self.unscored(split))
        return [f"{count:,} windows of {split} have no state change, hence no keyframe to score."] if count else []

    def slips(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> list[str]:
        frames = {sample.id: frame for sample, frame in zip(samples, predictions, strict=True) if frame is not None}
        windows = {sample.id: submissions.Window(sample.units[0].start, sample.query.frames) for sample in samples}
        return submissions.PNR.slips(frames, windows) if len(frames) >= TELLING else []

    def parse(self, value: Any, sample: Sample) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= sample.query.frames:
            raise ValueError(f"expected the number of frames after parent_start_frame, 0 to {sample.query.frames}")
        return float(value)

    def wrong(self, sample: Sample) -> float:
        frames, target = sample.query.frames, sample.target
        return float(frames if target.frame - target.start < frames / 2 else 0)
