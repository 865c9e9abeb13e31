"""The data of the page's sample browser: each run's answer to each sample and, if asked, the frames."""

import base64
import io
import json
import random
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

from harness.console import notice
from harness.errors import HarnessError
from harness.metrics.base import Ratio
from harness.reporting import wording
from harness.reporting.boards import Board
from harness.runs.record import Row, Run

MAX_SAMPLES = 20_000
MAX_DATA_LETTERS = 80
FRAME_HEIGHT = 112

H = TypeVar("H", bound=Hashable)


def sample_browser(board: Board, pictured: int) -> dict[str, Any]:
    rows = board.measured[0].runs[0].rows
    if len(rows) > MAX_SAMPLES:
        rows = random.Random(0).sample(rows, MAX_SAMPLES)
    # A single sample has no mAP or corpus BLEU, so the first metric that is a mean judges it.
    judge = next((metric for metric in board.metrics.values() if isinstance(metric, Ratio)), None)
    texts: dict[str, int] = {}
    tag_sets: dict[tuple[str, ...], int] = {}
    answers: dict[Run, dict[str, Any]] = {}
    for entry, run in ((each, run) for each in board.measured for run in each.runs):
        by_id = {row.id: (row, line) for row, line in zip(run.rows, run.lines, strict=True)}
        own = [by_id[row.id] for row in rows]
        answers[run] = {
            "method": entry.label,
            "name": f"{entry.label}, seed {run.record.seed}" if len(entry.runs) > 1 else entry.label,
            "answers": _numbered((_shown(line.prediction, row) for row, line in own), texts),
            "scores": [_score(row, judge) for row, _ in own],
            "tags": _numbered((row.tags for row, _ in own), tag_sets),
        }
    pictures: dict[str, int] = {}
    firsts = [entry.runs[0] for entry in board.measured] if pictured else []
    chosen = _worth_a_look(rows, [answers[run]["scores"] for run in firsts], pictured) if pictured else []
    for run in firsts:
        strips = _strips(run, {rows[position].id: position for position in chosen})
        answers[run]["pictures"] = dict(zip(strips, _numbered(strips.values(), pictures), strict=True))
    return {
        "judge": judge and {"name": wording.metric_title(judge), "higher": judge.higher_is_better},
        "ids": [row.id for row in rows],
        "recordings": _numbered((row.cluster for row in rows), texts),
        "questions": _numbered((row.query.text for row in rows), texts),
        "targets": _numbered((_shown(row.target, row) for row in rows), texts),
        "runs": list(answers.values()),
        "texts": list(texts),
        "tagSets": list(tag_sets),
        "pictures": list(pictures),
    }


def _numbered(values: Iterable[H], known: dict[H, int]) -> list[int]:
    """Each value's position in `known`, which stores it once."""
    return [known.setdefault(value, len(known)) for value in values]


def _shown(value: Any, row: Row) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return "(unreadable)"
    if isinstance(value, dict) and "text" in value:
        return str(value["text"])
    if isinstance(value, int) and 0 <= value < len(row.query.choices):
        return row.query.choices[value]
    text = f"{value:.3f}" if isinstance(value, float) else json.dumps(value)
    return text if len(text) <= MAX_DATA_LETTERS else f"{text[:MAX_DATA_LETTERS]}…"


def _score(row: Row, judge: Ratio | None) -> float | None:
    total, items = row.measures.get(judge.name, (0, 0)) if judge else (0, 0)
    return round(total / items, 3) if items else None


def _worth_a_look(rows: Sequence[Row], scores: Sequence[Sequence[float | None]], count: int) -> list[int]:
    """Samples of different recordings, first those on which the methods disagree."""
    order = random.Random(0).sample(range(len(rows)), len(rows))
    order.sort(key=lambda position: len({method[position] for method in scores}) == 1)
    first_of_recording = {rows[position].cluster: position for position in reversed(order)}
    order.sort(key=lambda position: first_of_recording[rows[position].cluster] != position)
    return order[:count]


def _strips(run: Run, positions: dict[str, int]) -> dict[int, str]:
    from harness.engine.inspect import seen
    from harness.reporting.picture import strip

    try:
        looks = seen(run, list(positions))
    except HarnessError as error:
        notice(f"No frames for {run.folder}: {error}")
        return {}
    strips = {}
    for id, look in looks.items():
        strip(look.frames, look.selection, FRAME_HEIGHT).save(
            picture := io.BytesIO(), "JPEG", quality=80, subsampling=0
        )
        strips[positions[id]] = f"data:image/jpeg;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return strips
