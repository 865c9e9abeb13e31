"""`harness compare`: is one method really better than another?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, to_builtins
from tabulate import tabulate

from harness.errors import HarnessError, UsageError, first_few, unknown
from harness.metrics.base import Metric
from harness.reporting import wording
from harness.runs.find import conditions, find_each, labels
from harness.runs.record import Run
from harness.stats.inference import FEW_RECORDINGS, LEVEL, least_p
from harness.stats.method import Column, Contest, Method, contests
from harness.workspace import PathLike, Workspace

if TYPE_CHECKING:
    import pandas as pd


class Comparison(Struct):
    """`a` minus `b`. The interval and p-values are None where there are too few recordings to estimate them."""

    a: str
    b: str
    metric: str
    slice: str | None
    n: int
    recordings: int
    score_a: float
    score_b: float
    difference: float
    interval: tuple[float, float] | None
    p_value: float | None
    p_adjusted: float | None
    detectable: float | None
    """The smallest true difference that this test would find 80% of the time."""
    winner: str | None


@dataclass(repr=False)
class Comparisons:
    names: list[str]
    methods: list[Method]
    metrics: dict[str, Metric]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each pair on each metric, over the whole split."""
        return self._family([Column(metric) for metric in self.metrics.values()])

    @cached_property
    def slices(self) -> list[Comparison]:
        record = self.methods[0].record
        tags = wording.slice_headings(record.benchmark, (tag for each in self.methods for tag in each.record.slices))
        return self._family([Column(metric, tag) for metric in self.metrics.values() for tag in tags])

    @property
    def frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(to_builtins(self.comparisons + self.slices))

    @property
    def verdict(self) -> str:
        """One sentence on the first metric."""
        metric = self.metrics[self.comparisons[0].metric]
        tests = [test for test in self.comparisons if test.metric == metric.name]
        return _verdict_of_pair(tests[0], metric) if len(tests) == 1 else _verdict_of_field(tests, metric)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self._notes()))

    def document(self) -> dict[str, Any]:
        return {"comparisons": self.comparisons, "slices": self.slices, "verdict": self.verdict, "notes": self.notes}

    def text(self, slices: bool = False) -> str:
        """Slices are always shown for two methods, and for more if asked."""
        record, first = self.methods[0].record, self.comparisons[0]
        title = (
            f"{', '.join(map(wording.metric_title, self.metrics.values()))} on "
            f"{wording.benchmark_title(record.benchmark)} {record.split}, {record.protocol} protocol, "
            f"{record.edition}: {wording.count(first.n, 'sample')} from {wording.count(first.recordings, 'recording')}"
        )
        pair = len(self.methods) == 2
        tests = self.comparisons + (self.slices if pair or slices else [])
        scores = self.names if pair else ["Score A", "Score B"]
        header = ["A", "B", "Metric", "Slice", "n", *scores, "Difference", "95% interval", "p", "p (Holm)"]
        rows = [[*header, "Detectable", "Better"], *map(self._row, tests)]
        align = ["left"] * 4 + ["right"] * 8 + ["left"]
        # The title gives what all rows share.
        kept = [i for i in range(len(align)) if i > 4 or len({row[i] for row in rows[1:]}) > 1]
        rows, align = [[row[i] for i in kept] for row in rows], [align[i] for i in kept]
        table = tabulate(rows, "firstrow", disable_numparse=True, colalign=align)
        hint = [] if pair or slices else ["Add --slices for each question type."]
        return "\n\n".join(filter(None, [title, table, "\n".join(self.notes + hint), self.verdict]))

    __repr__ = text

    def _row(self, test: Comparison) -> list[str]:
        metric = self.metrics[test.metric]
        return [
            *(test.a, test.b, wording.metric_title(metric), test.slice or "all", f"{test.n:,}"),
            *(wording.number(score, metric.decimals) for score in (test.score_a, test.score_b)),
            wording.number(test.difference, metric.decimals, "+"),
            wording.interval(test.interval, metric.decimals),
            *map(wording.p_value, (test.p_value, test.p_adjusted)),
            wording.number(test.detectable, metric.decimals),
            test.winner or "",
        ]

    def _family(self, columns: Sequence[Column]) -> list[Comparison]:
        family = contests(self.methods, columns)
        tests = max(1, sum(contest.gap.p_value is not None for contest in family))
        return [self._comparison(contest, tests) for contest in family]

    def _comparison(self, contest: Contest, tests: int) -> Comparison:
        a, b = (self.methods[i].estimate(contest.column) for i in (contest.a, contest.b))
        assert a and b
        return Comparison(
            a=self.names[contest.a],
            b=self.names[contest.b],
            metric=contest.column.metric.name,
            slice=contest.column.slice or None,
            n=a.samples,
            recordings=a.recordings,
            score_a=a.value,
            score_b=b.value,
            difference=contest.gap.value,
            interval=contest.gap.interval,
            p_value=contest.gap.p_value,
            p_adjusted=contest.p_adjusted,
            detectable=contest.gap.detectable(tests) if least_p(a.recordings) * tests < LEVEL else None,
            winner=self.names[contest.result[0]] if contest.result else None,
        )

    def _notes(self) -> Iterator[str]:
        named = list(zip(self.names, self.methods, strict=True))
        if self.methods[0].record.synthetic:
            yield wording.SYNTHETIC
        if (recordings := self.comparisons[0].recordings) < FEW_RECORDINGS:
            yield f"With only {wording.count(recordings, 'recording')}, intervals and p-values are rough."
        if several := [f"{name} ({len(method.runs)})" for name, method in named if len(method.runs) > 1]:
            yield f"Variation between seeds is counted for {first_few(several)}."
        if single := [name for name, method in named if len(method.runs) == 1]:
            yield f"One seed of {first_few(single)}: another training run could score differently."
        if any(len(method.runs) == 2 for method in self.methods):
            yield "Two seeds give only a rough idea of their variation: three to five are better."
        yield from wording.mismatches([run.record for method in self.methods for run in method.runs])
        for name, method in named:
            if method.unreadable:
                yield f"{name}: {wording.count(method.unreadable, 'unreadable sample')} scored as wrong."
            if lacking := [key for key, metric in self.metrics.items() if not method.estimate(Column(metric))]:
                yield f"{name} has no {', '.join(lacking)} score, so it is not compared on that."


def compare(
    *names: str | Path | Run,
    benchmark: str | None = None,
    split: str | None = None,
    protocol: str | None = None,
    metric: str | None = None,
    runs: PathLike | None = None,
) -> Comparisons:
    """Test each pair of runs, or of models over their seeds: paired by sample and clustered by recording."""
    if len(names) < 2:
        raise UsageError("Give two or more runs or model names to compare.")
    root = Workspace.open(runs).runs
    groups = find_each(names, root, benchmark, split, protocol)
    methods = [Method(group) for group in groups]
    labelled = zip(names, labels([method.record for method in methods]), strict=True)
    shown = [label if isinstance(name, Run) else str(name) for name, label in labelled]
    for name, method in zip(shown, methods, strict=True):
        _require_comparable(shown[0], methods[0], name, method)
    metrics = groups[0][0].metric_definitions()
    if metric is not None and metric not in metrics:
        raise unknown("metric", metric, metrics)
    result = Comparisons(shown, methods, {metric: metrics[metric]} if metric else metrics)
    if not result.comparisons:
        raise HarnessError(f"No two of these runs have a score for {', '.join(result.metrics)}.")
    return result


def _require_comparable(first_name: str, first: Method, name: str, method: Method) -> None:
    if not method.record.metrics:
        raise HarnessError(
            f"{name} ran on {method.record.split}, whose labels are hidden, so its samples have no scores. "
            "Compare runs on a labelled split, such as --split val."
        )
    ours, theirs = conditions(first.record), conditions(method.record)
    key = next((key for key in ours if ours[key] != theirs[key]), None)
    if key == "annotations":
        reason = f"they were scored on different samples or labels ({first.record.n:,} and {method.record.n:,} samples)"
    elif key == "synthetic":
        reason = "one of them ran on synthetic data"
    elif key:
        reason = f"they differ in {key} ({ours[key]} and {theirs[key]})"
    elif first.questions() != method.questions():
        reason = "they group their samples into different recordings"
    else:
        return
    raise HarnessError(
        f"{first_name} and {name} cannot be compared: {reason}. Run both on the same data, split and protocol."
    )


def _verdict_of_pair(test: Comparison, metric: Metric) -> str:
    gap = wording.number(abs(test.difference), metric.decimals)
    if test.p_adjusted is None:
        return f"{test.a} and {test.b} differ by {gap} in {metric.name}, but too few recordings count to test that."
    p = wording.p_value(test.p_adjusted)
    evidence = f"adjusted p {p.replace('<', '< ') if '<' in p else f'= {p}'}"
    if test.winner:
        loser = test.b if test.winner == test.a else test.a
        return f"{test.winner} is significantly better than {loser} in {metric.name}, by {gap} ({evidence})."
    if test.detectable:
        reach = f", and these data could detect one of about {wording.number(test.detectable, metric.decimals)}"
    else:
        reach = f", as could any on {wording.count(test.recordings, 'recording')}" if test.difference else ""
    chance = f"a gap of {gap} could be chance ({evidence})"
    return f"{test.a} and {test.b} cannot be told apart in {metric.name}: {chance}{reach}."


def _verdict_of_field(tests: Sequence[Comparison], metric: Metric) -> str:
    scores = {name: score for test in tests for name, score in ((test.a, test.score_a), (test.b, test.score_b))}
    best = (max if metric.higher_is_better else min)(scores, key=scores.__getitem__)
    close = [test.b if test.a == best else test.a for test in tests if best in (test.a, test.b) and not test.winner]
    if close:
        return f"{best} has the best {metric.name}, but cannot be told apart from {first_few(close)}."
    return f"{best} is significantly better than each of the others in {metric.name} (adjusted p < {LEVEL})."
