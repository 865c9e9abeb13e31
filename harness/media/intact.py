"""The view that `harness check` takes of a unit: nothing, once every frame has been decoded."""

from collections import deque

import numpy as np

from harness.errors import MediaError
from harness.media.video import frame_count, read_frames
from harness.media.view import View
from harness.samples import Unit


class Intact(View, frozen=True):
    quick: bool = False
    """Decode only the first frame. That finds missing and truncated files, but not damage inside one."""

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        count = frame_count(unit.path)
        if unit.start >= count:
            raise MediaError(f"{unit.path} has {count} frames, but a sample starts at {unit.start}. Download it again.")
        stop = unit.start + 1 if self.quick else min(count, unit.stop or count)
        deque(read_frames(unit.path, range(unit.start, stop)), maxlen=0)
        return np.zeros(1, np.uint8)
