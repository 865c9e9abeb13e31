"""The leaderboard page: boards as JSON, in one HTML file with the script that draws them."""

from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

from msgspec import Struct

import harness
from harness.files import read_jsonl, to_json
from harness.reporting import papers, wording
from harness.reporting.boards import Board, Entry, Standing
from harness.reporting.browser import sample_browser
from harness.reporting.captions import caveats
from harness.reporting.layouts import main_columns
from harness.runs.record import Run
from harness.stats.method import ALL, Column


class _Epoch(Struct):
    epoch: int
    loss: float | None
    metrics: dict[str, float | None] = {}


def page(boards: Sequence[Board], pictured: int = 0) -> str:
    """`pictured` is how many samples of each board show their frames."""
    assets = {
        file.name.replace(".", "_"): file.read_text("utf-8") for file in (files(__package__) / "assets").iterdir()
    }
    # With no "<" left, nothing in the data can close the script element.
    data = to_json([_board(board, pictured) for board in boards]).decode().replace("<", "\\u003c")
    return Template(assets["page_html"]).substitute(assets, data=data, version=harness.__version__)


def _board(board: Board, pictured: int) -> dict[str, Any]:
    metric = board.headline.metric
    columns = {wording.metric_title(metric): board.headline}
    columns |= {name: column for name, column in main_columns(board).items() if column != board.headline}
    slices = {ALL: "", **board.slices} if board.slices else {}
    scores = [board.standings(column) for column in columns.values()]
    by_slice = [board.standings(Column(metric, tag)) for tag in slices]
    return {
        "benchmark": wording.benchmark_title(board.benchmark),
        "split": board.split,
        "terms": board.terms,
        "synthetic": board.synthetic and wording.SYNTHETIC,
        "n": board.n,
        "columns": [{"name": name, "higher": column.metric.higher_is_better} for name, column in columns.items()],
        "slices": [{"name": tag or "all", "heading": heading.capitalize()} for tag, heading in slices.items()],
        "entries": [
            _entry(board, entry)
            | {"scores": [_standing(column.get(entry)) for column in scores]}
            | {"slices": [_standing(column.get(entry)) for column in by_slice]}
            for entry in board.entries
        ],
        "contests": [
            {
                "a": contest.a,
                "b": contest.b,
                "gap": wording.number(abs(contest.gap.value), metric.decimals),
                "rises": contest.gap.value > 0,
                "p": wording.p_value(contest.p_adjusted),
                "winner": contest.result[0] if contest.result else None,
            }
            for contest in board.contests(board.headline)
        ],
        "notes": [note for note in caveats([board]) if note != wording.SYNTHETIC],
        "browser": sample_browser(board, pictured) if board.measured else None,
    }


def _entry(board: Board, entry: Entry) -> dict[str, Any]:
    metric = board.headline.metric.name
    # A paper can print one name in two sections of its table.
    section = papers.kind_of(entry.model, papers.SECTIONS.get(board.benchmark, {})) if entry.source else ""
    return {
        "label": entry.label,
        "traits": list(filter(None, [section, *entry.traits.values()])),
        "origin": entry.origin,
        "start": entry.start,
        "seeds": len(entry.runs),
        "unreadable": entry.unreadable,
        "measured": entry.method is not None,
        "curves": [
            [{"epoch": epoch.epoch, "loss": epoch.loss, "score": epoch.metrics.get(metric)} for epoch in history]
            for history in map(_history, entry.runs)
            if history
        ],
    }


def _standing(standing: Standing | None) -> dict[str, Any] | None:
    if standing is None:
        return None
    score = standing.score
    return {
        **{name: getattr(score, name) for name in ("value", "interval", "n")},
        # Written here, because JavaScript rounds halves another way than the tables do.
        "text": wording.number(score.value, score.decimals),
        "spread": score.spread is not None and wording.number(score.spread, score.decimals),
        "range": score.interval and wording.interval(score.interval, score.decimals),
        "place": standing.place,
        "rank": standing.rank and wording.rank(standing.rank),
    }


def _history(run: Run) -> list[_Epoch]:
    path = run.checkpoint and run.checkpoint.with_name("history.jsonl")
    return read_jsonl(path, _Epoch) if path and path.is_file() else []
