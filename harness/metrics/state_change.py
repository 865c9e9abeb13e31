"""Whether an object changes its state (OSCC), and how far from the point of no return an answer lies (PNR)."""

import math

from msgspec import Struct

from harness.metrics.base import Mean, Percentage


class Change(Struct, frozen=True, gc=False):
    """The target of both tasks. Frames are counted in the full video."""

    frame: int | None
    """The point of no return, or None where nothing changes."""
    start: int
    """The first frame of the window, which predictions count from."""
    fps: float
    """The official rate, (frames + 1) / seconds, which is about 0.5% above the true one."""


def seconds_off(offset: float, target: Change) -> float | None:
    return None if target.frame is None else abs(offset - (target.frame - target.start)) / target.fps


def same_verdict(changes: bool, target: Change) -> bool:
    return changes == (target.frame is not None)


KEYFRAME_ERROR = Mean("error_s", higher_is_better=False, decimals=3, ceiling=math.inf, score=seconds_off)
CHANGE_ACCURACY = Percentage("accuracy", score=same_verdict)
