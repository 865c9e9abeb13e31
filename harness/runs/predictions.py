"""Predictions made elsewhere, matched to a split's samples: each sample exactly once."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from harness.benchmarks.base import Benchmark
from harness.challenges import read_submission
from harness.console import notice
from harness.errors import HarnessError, first_few
from harness.runs.record import PREDICTIONS, RECORD, Line
from harness.samples import Answer, Sample
from harness.tabular import TEXT_SUFFIXES, TableRow, as_text, read_table

ID = ("id", "question_id", "sample_id", "q_uid", "unique_id")
# Not `answer`: files that hold a model's output often hold the true answer under that name.
PREDICTION = ("prediction", "pred")


def read_predictions(path: Path, benchmark: Benchmark, samples: Sequence[Sample], split: str) -> list[Line]:
    """One parsed line per sample, in the samples' order.

    A prediction is None only in a run's own file, where it marks a sample whose media could not be read.
    """
    if (submitted := read_submission(path, benchmark, split, samples)) is not None:
        rows = [TableRow(path, "as a submission", {"prediction": submitted[sample.id]}) for sample in samples]
    else:
        rows = _match(path, read_table(path, (ID, PREDICTION)), samples, partial(benchmark.unscored, split))
    from_run = path.name == PREDICTIONS and path.with_name(RECORD).is_file()
    from_text = submitted is None and path.suffix.lower() in TEXT_SUFFIXES
    values = [row.get(*PREDICTION) for row in rows]
    if samples[0].query.choices and not from_run:
        values = _with_positions(path, values, samples)
    lines = []
    for sample, row, value in zip(samples, rows, values, strict=True):
        if value is not None or not from_run:
            try:
                value = _parse(value, from_text, benchmark, sample)
            except ValueError as error:
                raise row.error(f"the prediction for {sample.id} is {_shown(value)}: {error}. Correct it.") from None
        lines.append(Line(sample.id, value, _confidence(row)))
    if not from_run and (slips := benchmark.slips(samples, [line.prediction for line in lines])):
        raise HarnessError(f"{path}: {' '.join(slips)}")
    if empty := [row.place for row, value in zip(rows, values, strict=True) if value == ""]:
        notice(f"{path}: empty predictions count as wrong, at {first_few(empty)}.")
    if from_text and (
        rewritten := [row.place for row, each in zip(rows, samples, strict=True) if _rewritten(row, each)]
    ):
        notice(
            f"{path}: a spreadsheet may have turned right answers into numbers or dates, which count as wrong, at "
            f"{first_few(rewritten)}. If so, import the column as text and save the file again."
        )
    return lines


def _match(
    path: Path, rows: Sequence[TableRow], samples: Sequence[Sample], unscored: Callable[[], set[str]]
) -> list[TableRow]:
    identify = _identifier(samples)
    found: dict[str, TableRow] = {}
    strangers = []
    for row in rows:
        id = identify(as_text(row.get(*ID)))
        if id is None:
            strangers.append(row)
        elif (first := found.setdefault(id, row)) is not row:
            raise row.error(f"the id {id} already has a prediction, at {first.place}. Keep one of them.")
    if strangers:
        allowed = unscored()
        strangers = [row for row in strangers if as_text(row.get(*ID)) not in allowed]
    if strangers:
        others = f", nor are {len(strangers) - 1:,} more" if len(strangers) > 1 else ""
        raise strangers[0].error(
            f"the id {_shown(strangers[0].get(*ID))} is not in this split{others}. Its ids look like "
            f"{samples[0].id!r}. Check --benchmark and --split, and that a spreadsheet has not rewritten the ids."
        )
    if missing := [sample.id for sample in samples if sample.id not in found]:
        raise HarnessError(
            f"{path} has no prediction for {len(missing):,} of the {len(samples):,} samples: {first_few(missing)}. "
            "Add them: a score over part of a split cannot be compared with others."
        )
    return [found[sample.id] for sample in samples]


def _identifier(samples: Sequence[Sample]) -> Callable[[str], str | None]:
    """From an id as written to the sample's. 7, 7.0 and 007 are one id, unless the split has two of them."""
    exact = {sample.id for sample in samples}
    by_number = defaultdict(list)
    for id in exact:
        by_number[_plain_number(id)].append(id)

    def identify(written: str) -> str | None:
        if written in exact:
            return written
        candidates = by_number[_plain_number(written)]
        return candidates[0] if len(candidates) == 1 else None

    return identify


def _plain_number(text: str) -> str:
    whole = re.fullmatch(r"0*(\d+)(?:[.,]0{1,2})?", text)
    return whole[1] if whole else text


def _with_positions(path: Path, values: Sequence[Any], samples: Sequence[Sample]) -> list[Any]:
    """In a file mostly of digits they are positions among the choices. Among letters or words, they are text."""
    digits = {
        place: int(found[1])
        for place, value in enumerate(values)
        if isinstance(value, str) and (found := re.fullmatch(r"(-?\d{1,9})(?:[.,]0)?", value))
    }
    if 2 * len(digits) <= len(values):
        return list(values)
    if 2 * sum(values[place] in samples[place].query.choices for place in digits) > len(digits):
        raise HarnessError(f"{path}: its numbers could be the choices' texts or their positions. Write letters: A, B.")
    return [digits.get(place, value) for place, value in enumerate(values)]


def _parse(value: Any, from_text: bool, benchmark: Benchmark, sample: Sample) -> Any:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("expected a prediction, and this is a missing or non-finite value")
    try:
        return benchmark.parse(value, sample)
    except ValueError:
        # A CSV cell is text wherever the benchmark takes text, and only otherwise a number or a list.
        if not (from_text and isinstance(value, str)):
            raise
        return _parse(_typed(value), False, benchmark, sample)


def _typed(cell: str) -> Any:
    """The number or the JSON that a cell spells, or else its text. A decimal comma counts as a point."""
    if re.fullmatch(r"[-+]?\d+", cell):
        return int(cell)
    if re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", cell):
        return float(cell.replace(",", "."))
    try:
        return msgspec.json.decode(cell)
    except (msgspec.DecodeError, RecursionError):
        return cell


def _rewritten(row: TableRow, sample: Sample) -> bool:
    """Whether a cell is what Excel makes of the right answer: 7 of 007, 2.5 of 2.50, or 2-Jan of 1/2."""
    cell = row.get(*PREDICTION)
    if not isinstance(sample.target, Answer) or cell == (answer := sample.target.text) or not answer[:1].isdigit():
        return False
    is_date = re.fullmatch(r"\d\d?[-/]\d\d?", answer) and re.fullmatch(r"\d\d?[-. ]+[^\W\d]{3}", cell)
    return bool(is_date) or _typed(cell) == _typed(answer)


def _confidence(row: TableRow) -> float | None:
    written = as_text(row.get("confidence"))
    if not written:
        return None
    value = _typed(written)
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise row.error(f"the confidence is {_shown(written)}. Give a probability from 0 to 1, or leave it out.")
    return float(value)


def _shown(value: Any) -> str:
    text = "null" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
