"""A method is the runs of one configuration over seeds. This reads them into estimates and tests them in pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from harness.errors import HarnessError
from harness.metrics.base import Metric
from harness.runs.record import Run
from harness.stats.inference import LEVEL, Gap, holm, paired_test
from harness.stats.jackknife import Estimate, jackknife, over_seeds

ALL = ""


class Column(NamedTuple):
    metric: Metric
    slice: str = ALL


class _Samples:
    """One run's rows as arrays."""

    def __init__(self, run: Run) -> None:
        # From a copy, so that the rows are freed: holding those of twenty runs costs more than the statistics do.
        rows = replace(run).rows
        numbers = {name: number for number, name in enumerate(sorted({row.cluster for row in rows}))}
        self.recordings = len(numbers)
        self.recording = np.array([numbers[row.cluster] for row in rows])
        self.identity = np.array([hash((row.id, row.cluster)) for row in rows])
        tag_sets: dict[tuple[str, ...], int] = {}
        self.tag_set = np.array([tag_sets.setdefault(row.tags, len(tag_sets)) for row in rows])
        self.tag_sets = list(tag_sets)
        self.measures = {
            name: np.fromiter(chain.from_iterable([row.measures[name] for row in rows]), float).reshape(len(rows), -1)
            for name in rows[0].measures
        }

    def members(self, slice: str) -> np.ndarray:
        return np.flatnonzero(np.array([slice == ALL or slice in tags for tags in self.tag_sets])[self.tag_set])

    def estimate(self, metric: Metric, members: np.ndarray) -> Estimate:
        return jackknife(metric, self.measures[metric.name][members], self.recording[members], self.recordings)


class Method:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs, self.record = list(runs), runs[0].record
        self._estimates: dict[tuple[str, str], Estimate | None] = {}
        self._questions: dict[str, int] = {}

    @property
    def unreadable(self) -> int:
        return max(run.record.unreadable for run in self.runs)

    @cached_property
    def _samples(self) -> list[_Samples]:
        return [_Samples(run) for run in self.runs]

    def questions(self, slice: str = ALL) -> int:
        """Equal for two methods if the slice holds the same ids from the same recordings, in any order.

        It is 0 for a slice that is empty, or that holds other samples in each seed.
        """
        if slice not in self._questions:
            sums = {int(samples.identity[samples.members(slice)].sum()) for samples in self._samples}
            if len(sums) > 1 and slice == ALL:
                raise HarnessError(
                    f"The seeds of {self.record.model} give their samples different recordings: "
                    f"{', '.join(str(run.folder) for run in self.runs)}. Score them again from the same files."
                )
            self._questions[slice] = sums.pop() if len(sums) == 1 else 0
        return self._questions[slice]

    def estimate(self, column: Column) -> Estimate | None:
        """None where the slice is empty, or the metric is unavailable or undefined in any seed."""
        key = (column.metric.name, column.slice)
        if key not in self._estimates:
            self._estimates[key] = self._estimate(column)
        return self._estimates[key]

    def _estimate(self, column: Column) -> Estimate | None:
        if any(run.metrics.get(column.metric.name) is None for run in self.runs) or not self.questions(column.slice):
            return None
        estimate = over_seeds([run.estimate(column.metric, run.members(column.slice)) for run in self._samples])
        return estimate if math.isfinite(estimate.value) else None


@dataclass(frozen=True)
class Contest:
    """Method number `a` against number `b`, in one column."""

    a: int
    b: int
    column: Column
    gap: Gap
    p_adjusted: float | None

    @property
    def result(self) -> tuple[int, int] | None:
        """The winner and the loser, if the difference is significant."""
        if self.p_adjusted is None or self.p_adjusted >= LEVEL:
            return None
        return (self.a, self.b) if (self.gap.value > 0) == self.column.metric.higher_is_better else (self.b, self.a)


def contests(methods: Sequence[Method], columns: Sequence[Column]) -> list[Contest]:
    """Every pair that has scores on the same samples, in every column, corrected as one family."""
    tests = []
    for column in columns:
        scored = [(i, found) for i, method in enumerate(methods) if (found := method.estimate(column))]
        for (a, first), (b, second) in combinations(scored, 2):
            # A slice that depends on what a model was shown holds other samples for each model.
            if methods[a].questions(column.slice) == methods[b].questions(column.slice):
                tests.append((a, b, column, paired_test(first, second)))
    adjusted = holm([gap.p_value for *_, gap in tests])
    return [Contest(*test, p) for test, p in zip(tests, adjusted, strict=True)]


def rank_range(method: int, count: int, results: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """The ranks that the tests leave open: behind all that beat it, ahead of all that it beats."""
    return 1 + sum(loser == method for _, loser in results), count - sum(winner == method for winner, _ in results)
