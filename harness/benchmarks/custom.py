"""A user's own benchmark: a table of videos, questions and answers, in a file or a `datasets` dataset."""

import ast
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec

from harness.benchmarks.choices import LETTERS, parse_choice, unread_remarks
from harness.benchmarks.questions import OpenQuestions
from harness.errors import HarnessError, first_few
from harness.metrics.answers import fold, same_folded
from harness.metrics.base import Metric, Percentage
from harness.metrics.free_text import same_meaning
from harness.samples import Answer, Query, Sample, Unit
from harness.tabular import TableRow, as_text, read_table

VIDEO = ("video", "video_path")
REQUIRED = (VIDEO, ("question",), ("answer",))
ID = ("id", "question_id", "sample_id")
CHOICES = ("choices", "options")
COLUMNS = (*VIDEO, "question", "answer", *ID, *CHOICES, "tags", "split", "cluster", "start_frame", "end_frame")
SPLIT_NAMES = {"training": "train", "validation": "val", "valid": "val", "dev": "val"}

_CHOICE_COLUMN = re.compile(r"(?:choice|option)_?([a-z]|\d+)")
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+""")


class Custom(OpenQuestions):
    """The table decides the task, the splits and the slices."""

    protocols = ("default", "free-text")
    source = "A benchmark's table has the columns video, question and answer, and may have id, choices, tags and split."

    def __init__(self, name: str, data: Path, protocol: str = "default", edition: str | None = None) -> None:
        super().__init__(name, data, protocol, edition)
        if name.startswith("datasets:"):
            from harness.benchmarks.hub import read_dataset

            rows, self._folder = read_dataset(name.removeprefix("datasets:"), REQUIRED)
        else:
            self.data = data.expanduser().absolute()
            rows, self._folder = read_table(self.data, REQUIRED), self.data.parent
        if not rows:
            raise self.missing(f"{data} has no questions.")
        self._columns = {column for row in rows for column in row.cells}
        self._spellings: dict[str, str] = {}
        self._samples = self._build(rows)
        vars(self).update(
            task="choice" if _choices(rows[0]) else "qa",
            splits=tuple(sorted(self._samples, key=lambda split: (split != "train", split != "val"))),
            slices=dict.fromkeys(self._spellings.values(), "Tags"),
        )

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        # A run's metrics are looked up without its table, so one definition serves both tasks.
        same_text = same_meaning if protocol == "free-text" else same_folded

        def right(prediction: Any, target: Answer | int) -> bool:
            return same_text(prediction, target) if isinstance(target, Answer) else prediction == target

        return [Percentage("accuracy", score=right)]

    def read(self, split: str) -> list[Sample]:
        if split == "train":
            self._refuse_leak()
        return list(self._samples[split])

    def _refuse_leak(self) -> None:
        contents = {
            split: [((sample.units, sample.content_key()), sample.id) for sample in samples]
            for split, samples in self._samples.items()
        }
        trained = dict(contents.pop("train"))
        for split, held_out in contents.items():
            if repeats := [f"{id} is {trained[content]}" for content, id in held_out if content in trained]:
                raise HarnessError(
                    f"{self.data}: train also holds {len(repeats):,} of the questions of {split}, on the same video "
                    f"(by id, {first_few(repeats)}). Remove them from one side, or a trained model is scored on them."
                )

    def parse(self, value: Any, sample: Sample) -> Any:
        return parse_choice(value, sample.query.choices) if self.task == "choice" else super().parse(value, sample)

    def footage(self, samples: Sequence[Sample]) -> object:
        shown = ((sample.id, sample.units[0]) for sample in samples)
        return sorted((id, unit.path.name, unit.start, unit.stop) for id, unit in shown)

    def remarks(self, split: str) -> list[str]:
        unused = sorted(self._columns - {*COLUMNS, *_choice_columns(self._columns).values()})
        return [f"These columns are not used: {first_few(unused, 10)}."] if unused else []

    def outcome_remarks(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> list[str]:
        if self.task == "choice":
            return unread_remarks(samples, predictions)
        return super().outcome_remarks(samples, predictions)

    def _build(self, rows: list[TableRow]) -> dict[str, list[Sample]]:
        _all_or_none(rows, "choices", _choices)
        _all_or_none(rows, "id", lambda row: _text(row, *ID))
        _all_or_none(rows, "split", lambda row: _text(row, "split"))
        splits: dict[str, dict[str, TableRow]] = {}
        for number, row in enumerate(rows, 1):
            split, id = _text(row, "split").lower() or "test", _text(row, *ID) or str(number)
            first = splits.setdefault(SPLIT_NAMES.get(split, split), {}).setdefault(id, row)
            if first is not row:
                raise row.error(f"the id {id} is already taken, at {first.place}. Give each question its own.")
        for members in splits.values():
            _all_or_none(list(members.values()), "answer", lambda row: _text(row, "answer"))
        answered = [row for row in rows if _text(row, "answer")]
        target = _choice_reading(answered) if _choices(rows[0]) else lambda row: Answer(_text(row, "answer"))
        built = {}
        for split, members in splits.items():
            by_unit: dict[Unit, list[Sample]] = {}
            for id, row in members.items():
                sample = self._sample(id, row, target(row) if _text(row, "answer") else None)
                by_unit.setdefault(sample.units[0], []).append(sample)
            built[split] = [sample for samples in by_unit.values() for sample in samples]
        return built

    def _sample(self, id: str, row: TableRow, target: Answer | int | None) -> Sample:
        video, question = _text(row, *VIDEO).replace("\\", "/"), _text(row, "question")
        if not video or not question:
            raise row.error(f"the {'question' if video else 'video'} is empty. Fill it in, or delete the row.")
        start, stop = _frame(row, "start_frame") or 0, _frame(row, "end_frame")
        if stop is not None and stop <= start:
            raise row.error(f"end_frame {stop} is not after start_frame {start}. Correct them.")
        tags = [self._spellings.setdefault(fold(tag), tag) for tag in _items(row, row.get("tags"), "[|;,]") if tag]
        if "all" in map(fold, tags):
            raise row.error("the tag 'all' is what tables call the whole split. Rename or remove it.")
        return Sample(
            id,
            (Unit(self._folder / Path(video).expanduser(), start, stop),),
            Query(question, _choices(row)),
            target,
            cluster=_text(row, "cluster") or Path(video).as_posix(),
            tags=tuple(dict.fromkeys(tags)),
        )


def _text(row: TableRow, *names: str) -> str:
    cell = row.get(*names)
    if isinstance(cell, list | dict):
        raise row.error(f"the {names[0]} is a {type(cell).__name__}. Give a single value.")
    return as_text(cell)


def _frame(row: TableRow, column: str) -> int | None:
    text = _text(row, column).removesuffix(".0")
    if text and not text.isdecimal():
        raise row.error(f"{column} is {text!r}. Give a whole number of frames, in digits only.")
    return int(text) if text else None


def _all_or_none(rows: Sequence[TableRow], column: str, filled: Callable[[TableRow], object]) -> None:
    empty = [row for row in rows if not filled(row)]
    if 0 < len(empty) < len(rows):
        raise empty[0].error(f"it has no {column}, but other rows do. Fill it in, or delete the row.")


def _items(row: TableRow, cell: Any, separator: str) -> list[str]:
    """A list, or text that spells one: with separators, or in brackets as JSON, pandas and `datasets` write it."""
    if isinstance(cell, list):
        return [as_text(item) for item in cell]
    text = as_text(cell)
    if not (text.startswith("[") and text.endswith("]")):
        return [item.strip() for item in re.split(separator, text)] if text else []
    with suppress(msgspec.DecodeError, RecursionError):
        return _items(row, msgspec.json.decode(text), separator)
    try:
        return [as_text(ast.literal_eval(item)) for item in _LIST_ITEM.findall(text[1:-1])]
    except (ValueError, SyntaxError):
        raise row.error(f"cannot read {text[:60]!r} as a list. Write it as first|second|third.") from None


def _choice_columns(names: Collection[str]) -> dict[str, str]:
    """The columns that hold one choice each, by their letter or number."""
    named = {found[1]: name for name in names if (found := _CHOICE_COLUMN.fullmatch(name))}
    return named or {letter: letter for letter in takewhile(names.__contains__, LETTERS.lower())}


def _choices(row: TableRow) -> tuple[str, ...]:
    columns = _choice_columns(row.cells)
    in_columns = [_text(row, columns[label]) for label in sorted(columns, key=lambda label: (len(label), label))]
    choices = _items(row, row.get(*CHOICES), r"\|") or in_columns
    while choices and not choices[-1]:
        choices.pop()
    if choices and not (2 <= len(choices) <= len(LETTERS) and all(choices)):
        raise row.error(f"its choices are {choices}. Give 2 to 26, none of them empty, as first|second|third.")
    return tuple(choices)


def _by_text(row: TableRow) -> int | None:
    texts, answer = [fold(choice) for choice in _choices(row)], fold(_text(row, "answer"))
    return texts.index(answer) if texts.count(answer) == 1 else None


def _by_letter(row: TableRow) -> int | None:
    positions = {letter: position for position, letter in enumerate(LETTERS[: len(_choices(row))])}
    return positions.get(_text(row, "answer").strip("().").upper())


def _by_position(row: TableRow) -> int | None:
    first = min((int(label) for label in _choice_columns(row.cells) if label.isdecimal()), default=0)
    positions = {str(first + position): position for position in range(len(_choices(row)))}
    return positions.get(_text(row, "answer").removesuffix(".0"))


def _choice_reading(rows: Sequence[TableRow]) -> Callable[[TableRow], int | None]:
    """How the answers name their choices. It is settled for the whole table: one `2` may be a text or a position."""
    readings = {reading: [reading(row) for row in rows] for reading in (_by_text, _by_letter, _by_position)}
    best = min(readings, key=lambda reading: readings[reading].count(None))
    if None in readings[best]:
        row = rows[readings[best].index(None)]
        raise row.error(
            f"the answer {_text(row, 'answer')!r} does not name one of {list(_choices(row))}. "
            "In every row alike, give the choice's text, its letter, or its position counted from 0."
        )
    if any(None not in positions and positions != readings[best] for positions in readings.values()):
        raise HarnessError(
            f"{rows[0].source}: the answers could be the choices' texts or their labels. "
            "Write them as letters in brackets: (A), (B)."
        )
    return best
