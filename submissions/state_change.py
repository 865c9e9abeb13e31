"""PNR localisation and state change classification: a bare list with one object per window."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from submissions.base import EVALAI, Format, is_number, rows

FPS, BINS = 30, 16


class Window(NamedTuple):
    start: int
    """`parent_start_frame`."""
    frames: int


class _Listed(Format):
    field: ClassVar[str]

    def write(self, predictions: Mapping[str, Any], expected: Mapping[str, Any]) -> Any:
        return [{"unique_id": id, self.field: predictions[id]} for id in expected]

    def recognises(self, document: Any) -> bool:
        return isinstance(document, list) and any(isinstance(row, dict) and self.field in row for row in document)

    def entries(self, document: Any) -> Iterable[tuple[str, Any]]:
        return ((row["unique_id"], row[self.field]) for row in rows(document, {"unique_id": (str,)}, [self.field]))


class PointOfNoReturn(_Listed):
    """Expects a `Window` per sample."""

    upload = EVALAI.format(1622)
    field = "pnr_frame"

    def fault(self, value: Any, expected: Window) -> str | None:
        if not is_number(value):
            return "not a finite number"
        if 0 <= value <= expected.frames:
            return None
        if expected.start <= value <= expected.start + expected.frames:
            return "outside the window, and like an absolute frame (subtract parent_start_frame)"
        if expected.start <= value * FPS <= expected.start + expected.frames:
            return "outside the window, and like seconds of the video (give frames after parent_start_frame)"
        return "outside the window (give frames after parent_start_frame)"

    def slips(self, values: Mapping[str, Any], expected: Mapping[str, Window]) -> list[str]:
        if not any(values.values()):
            return []
        largest = max(values.values())
        if largest <= 1:
            unit, remedy = "fractions of the window", "by the window's length in frames"
        elif largest < BINS and all(value == int(value) for value in values.values()):
            unit, remedy = f"indices of the {BINS} sampled frames", f"by the window's length in frames / {BINS}"
        elif largest <= max(window.frames + 1 for window in expected.values()) / FPS:
            unit, remedy = "seconds", f"by {FPS}"
        else:
            return []
        return [f"No value is above {largest:g}, so these look like {unit}, not frames. Multiply each {remedy}."]


class StateChange(_Listed):
    upload = EVALAI.format(1627)
    field = "state_change"

    def fault(self, value: Any, expected: None) -> str | None:
        return None if isinstance(value, bool) else "not true or false (numbers and quoted words do not count)"


PNR, OSCC = PointOfNoReturn(), StateChange()
