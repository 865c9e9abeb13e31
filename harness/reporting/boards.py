"""A board holds the rows that may be ranked together: one split, protocol and question set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import mean, stdev
from typing import Literal

from harness import registry
from harness.hashing import digest
from harness.metrics.base import Metric
from harness.reporting import papers, wording
from harness.reporting.cited import CitedBlock, cited_blocks
from harness.reporting.server import server_scores
from harness.runs.find import conditions, group_by_seed, labels, told_apart
from harness.runs.record import Run
from harness.stats.inference import score_interval
from harness.stats.method import ALL, Column, Contest, Method, contests, rank_range

PUBLISHED = "published"


@dataclass(frozen=True)
class Score:
    value: float
    decimals: int
    spread: float | None = None
    interval: tuple[float, float] | None = None
    n: int | None = None

    @property
    def shown(self) -> float:
        return round(self.value, self.decimals)


@dataclass(frozen=True, eq=False)
class Entry:
    model: str
    label: str
    origin: Literal["measured", "synthetic", "server", "cited", "cited only"]
    start: str = ""
    runs: Sequence[Run] = ()
    method: Method | None = None
    """The scores of each sample. Without them an entry has no interval and takes no part in tests."""
    given: dict[tuple[str, str], Score] = field(default_factory=dict)
    source: str = ""
    only_in: str = ""
    traits: dict[str, str] = field(default_factory=dict)

    @property
    def unreadable(self) -> int:
        return max((run.record.unreadable for run in self.runs), default=0)

    def score(self, column: Column) -> Score | None:
        estimate = self.method.estimate(column) if self.method else None
        if estimate is None:
            return self.given.get((column.metric.name, column.slice))
        decimals = column.metric.decimals
        return Score(estimate.value, decimals, estimate.spread, score_interval(estimate), estimate.samples)


@dataclass(frozen=True)
class Standing:
    score: Score
    place: int
    """Among the distinct scores as they are printed: 1 is bold and 2 underlined. 0 where nothing is ranked."""
    rank: tuple[int, int] | None = None
    """The range that the tests leave open, among the entries that can be tested."""
    behind: bool = False
    """Significantly worse than the best of those."""


@dataclass(eq=False)
class Board:
    benchmark: str
    split: str
    protocol: str
    edition: str = ""
    synthetic: bool = False
    n: int | None = None
    entries: list[Entry] = field(default_factory=list)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in registry.benchmark(self.benchmark).load().metrics(self.protocol)}

    @property
    def headline(self) -> Column:
        return Column(next(iter(self.metrics.values())))

    @property
    def slices(self) -> dict[str, str]:
        tags = [tag for entry in self.entries for run in entry.runs for tag in run.record.slices]
        tags += [tag for entry in self.entries for _, tag in entry.given if tag != ALL]
        return wording.slice_headings(self.benchmark, tags)

    @property
    def measured(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.method]

    @property
    def terms(self) -> str:
        """What, besides the split, its rows have in common."""
        if not self.measured:
            return "published figures" if all(entry.source for entry in self.entries) else "challenge server"
        return f"{self.protocol} protocol, {self.edition}"

    def only(self, entries: Sequence[Entry]) -> Board:
        return replace(self, entries=list(entries))

    def contests(self, column: Column) -> list[Contest]:
        """Between the entries in `measured`, by their position there."""
        return contests([entry.method for entry in self.entries if entry.method], [column])

    def standings(self, column: Column) -> dict[Entry, Standing]:
        sign = 1 if column.metric.higher_is_better else -1
        scores = {entry: score for entry in self.entries if (score := entry.score(column))}
        questions = {entry.method.questions(column.slice) for entry in scores if entry.method}
        # A slice that depends on what a model was shown holds other samples for each model.
        if len(scores) < 2 or (column.slice != ALL and len(questions) > 1):
            return {entry: Standing(score, 0) for entry, score in scores.items()}
        order = sorted({score.shown for score in scores.values()}, key=lambda value: -sign * value)
        standings = {entry: Standing(score, order.index(score.shown) + 1) for entry, score in scores.items()}
        tested = {position: entry for position, entry in enumerate(self.measured) if entry in scores}
        if len(tested) > 1:
            results = [contest.result for contest in self.contests(column) if contest.result]
            best = max(tested, key=lambda position: sign * scores[tested[position]].value)
            for position, entry in tested.items():
                rank = rank_range(position, len(tested), results)
                standings[entry] = replace(standings[entry], rank=rank, behind=(best, position) in results)
        return standings


def boards(runs: Sequence[Run], cited: bool = True) -> list[Board]:
    """The runs with scores and, if asked, the published rows. These join runs that were scored as they were."""
    groups = group_by_seed(run for run in runs if run.metrics or server_scores(run))
    found: dict[str, Board] = {}
    for group, name in zip(groups, _names(groups), strict=True):
        record = group[0].record
        entry = Entry(record.model, name, "synthetic" if record.synthetic else "measured", record.start or "", group)
        if record.metrics:
            key, entry = digest(conditions(record)), replace(entry, method=Method(group))
            board = Board(record.benchmark, record.split, record.protocol, record.edition, record.synthetic, record.n)
        else:
            # Ego4D's versions share their test sets and servers, but not their training sets.
            key = digest(record.benchmark, record.split)
            entry = replace(entry, origin="server", given=_served(group), traits={"Edition": record.edition})
            board = Board(record.benchmark, record.split, PUBLISHED)
        found.setdefault(key, board).entries.append(entry)
    result = _with_distinct_editions([_in_order(board) for board in found.values()])
    for block in cited_blocks() if cited else []:
        host = next((board for board in result if _scored_alike(board, block)), None)
        if host is None:
            result.append(host := Board(block.benchmark, block.split, PUBLISHED))
        host.entries[:0] = _cited_entries(block)
    known = list(registry.benchmarks())
    return sorted(
        result,
        key=lambda board: (
            known.index(board.benchmark) if board.benchmark in known else len(known),
            (board.benchmark, board.synthetic, board.protocol != PUBLISHED, board.protocol, board.split),
        ),
    )


def unscored(runs: Sequence[Run]) -> list[Run]:
    """Real runs on hidden labels that still wait for a server's score."""
    return [run for run in runs if not (run.metrics or run.record.synthetic or server_scores(run))]


def _names(groups: Sequence[Sequence[Run]]) -> list[str]:
    """A configuration has one name on all the splits of a benchmark, so that a table can join them in one row."""
    records = [group[0].record for group in groups]
    names = [record.model + papers.mark(record.settings) for record in records]
    for place in {(record.benchmark, record.synthetic) for record in records}:
        here = [i for i, record in enumerate(records) if (record.benchmark, record.synthetic) == place]
        for i, name in zip(
            here, told_apart([names[i] for i in here], [records[i].settings for i in here]), strict=True
        ):
            names[i] = name
    return names


def _in_order(board: Board) -> Board:
    """The best first, each with a label of its own."""
    records = [entry.runs[0].record for entry in board.entries]
    names = told_apart([entry.label for entry in board.entries], [{"edition": record.edition} for record in records])
    entries = [replace(entry, label=name) for entry, name in zip(board.entries, labels(records, names), strict=True)]
    column = board.headline
    sign = -1 if column.metric.higher_is_better else 1
    return board.only(sorted(entries, key=lambda e: (0, sign * score.value) if (score := e.score(column)) else (1, 0)))


def _with_distinct_editions(found: Sequence[Board]) -> list[Board]:
    """Two copies of one edition whose annotations differ are two question sets."""
    places = [(board.benchmark, board.split, board.protocol, board.edition, board.synthetic) for board in found]
    return [
        replace(board, edition=f"{board.edition} ({board.entries[0].runs[0].record.hashes['annotations'][:8]})")
        if places.count(place) > 1
        else board
        for board, place in zip(found, places, strict=True)
    ]


def _served(group: Sequence[Run]) -> dict[tuple[str, str], Score]:
    attached = [server_scores(run) for run in group]
    given = {}
    for name, metric in group[0].metric_definitions().items():
        if all(name in scores for scores in attached):
            values = [scores[name] for scores in attached]
            given[name, ALL] = Score(mean(values), metric.decimals, stdev(values) if len(values) > 1 else None)
    return given


def _scored_alike(board: Board, block: CitedBlock) -> bool:
    same_questions = board.n in block.sizes if block.sizes else not board.measured
    place = (board.benchmark, board.split, board.protocol)
    return same_questions and not board.synthetic and place == (block.benchmark, block.split, PUBLISHED)


def _cited_entries(block: CitedBlock) -> list[Entry]:
    keys = [(metric, tag) for metric, _, tag in (column.partition(":") for column in block.columns)]
    return [
        Entry(
            row.model,
            row.label,
            "cited" if row.model in registry.models() else "cited only",
            row.start,
            given={key: Score(value, block.decimals) for key, value in zip(keys, row.scores, strict=False)},
            source=row.source or block.source,
            only_in=row.only_in,
            traits=row.traits,
        )
        for row in block.rows
    ]
