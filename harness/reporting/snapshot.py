"""A snapshot: each run's scores and a fingerprint of its outputs, to be committed and compared later."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from msgspec import Struct

from harness.files import read_bytes, to_json, write_json
from harness.runs.record import Run, parse_versioned
from harness.settings import NonNegative

FORMAT = 1
FINGERPRINTED = 6

Values = dict[str, float | str | None]


class Tolerances(Struct, forbid_unknown_fields=True):
    """How far a value may move, in its own units. Counts must be equal."""

    outputs: NonNegative = 1e-4
    """For confidences and numeric predictions."""
    metrics: dict[str, NonNegative] = {}
    """By metric, overall and in each slice. It starts at one unit of the last printed digit."""
    changed_answers: NonNegative = 0
    """How many of a run's fingerprinted answers in words may differ."""


class Case(Struct, forbid_unknown_fields=True):
    model: str
    benchmark: str
    scores: dict[str, float | None]
    """By `metric` or `metric:slice`. The metric `n` counts samples."""
    outputs: Values


class Snapshot(Struct, forbid_unknown_fields=True, kw_only=True):
    format: int = FORMAT
    registered: bool = False
    """Whether it covers the small configuration of every registered model, and not a workspace's runs."""
    tolerances: Tolerances
    cases: dict[str, Case]

    @classmethod
    def open(cls, path: Path) -> "Snapshot":
        return parse_versioned(read_bytes(path), cls, path, FORMAT)

    def save(self, path: Path) -> None:
        self.cases = dict(sorted(self.cases.items()))
        write_json(path, self)


class Move(Struct):
    case: str
    what: str
    was: float | str | None
    now: float | str | None
    tolerance: float | None = None


def case_of(run: Run) -> Case:
    record = run.record
    scores = {"n": record.n, "unreadable": record.unreadable, **record.metrics}
    scores |= {f"{name}:{tag}": score for tag, row in record.slices.items() for name, score in row.items()}
    lines = sorted(run.lines, key=lambda line: line.id)
    outputs: Values = {}
    for line in lines[:: -(-len(lines) // FINGERPRINTED)]:
        outputs[line.id] = _fingerprint(line.prediction)
        if line.confidence is not None:
            outputs[f"{line.id} confidence"] = line.confidence
    if confidences := [line.confidence for line in lines if line.confidence is not None]:
        outputs["mean confidence"] = fmean(confidences)
    return Case(record.model, record.benchmark, _rounded(scores), _rounded(outputs))


def moves(name: str, was: Case, now: Case, tolerances: Tolerances) -> Iterator[Move]:
    for key in {**was.scores, **now.scores}:
        tolerance = tolerances.metrics.get(key.partition(":")[0], 0)
        if not _close(was.scores.get(key), now.scores.get(key), tolerance):
            yield Move(name, key, was.scores.get(key), now.scores.get(key), tolerance)
    changed = []
    for key in {**was.outputs, **now.outputs}:
        before, after = was.outputs.get(key), now.outputs.get(key)
        if not _close(before, after, tolerances.outputs):
            changed.append(
                Move(name, f"output {key}", before, after, None if isinstance(before, str) else tolerances.outputs)
            )
    words = [move for move in changed if move.tolerance is None]
    yield from (move for move in changed if move not in words or len(words) > tolerances.changed_answers)


def _close(was: float | str | None, now: float | str | None, tolerance: float) -> bool:
    if isinstance(was, float | int) and isinstance(now, float | int):
        return round(abs(was - now), 9) <= tolerance
    return was == now


def _fingerprint(prediction: Any) -> float | str | None:
    """Text as it is. Numbers as their mean, weighted by position so that their order counts."""
    if prediction is None or isinstance(prediction, str):
        return prediction
    leaves = list(_leaves(prediction))
    if not leaves or not all(isinstance(leaf, float | int) for leaf in leaves):
        return to_json(prediction).decode()
    return float(np.average(leaves, weights=np.linspace(1, 2, len(leaves))))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _rounded(values: dict[str, Any]) -> dict[str, Any]:
    return {key: round(value, 6) if isinstance(value, float) else value for key, value in values.items()}
