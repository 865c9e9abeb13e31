"""Tables as users save them: CSV with any usual separator, JSON, JSONL and Parquet.

No cell is given a type here, so that `None`, `NA` and `007` in a CSV file stay that text.
"""

import codecs
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, first_few
from harness.files import parse_json, read_bytes

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SEPARATORS = ",;\t|"
TITLE_LINES = 50
"""How far down a file its header is looked for."""

Columns = Sequence[Sequence[str]]
"""The columns that a table must have, each by the names that it may go under."""


@dataclass(frozen=True)
class TableRow:
    source: Path | str
    place: str
    """Where the row is in its source, such as `line 7`."""
    cells: Mapping[str, Any]
    """By column name, in lower case and with underscores for spaces."""

    def get(self, *names: str) -> Any:
        """The cell under the first of these names that the row has, or None."""
        return next((self.cells[name] for name in names if name in self.cells), None)

    def error(self, problem: str) -> HarnessError:
        return HarnessError(f"{self.source}, {self.place}: {problem}")


def read_table(path: Path, required: Columns) -> list[TableRow]:
    """The rows that are not empty. A JSON object of single values is a table of the first two required columns."""
    suffix = path.suffix.lower()
    if suffix in TEXT_SUFFIXES:
        return list(_separated(path, required))
    if suffix == ".jsonl":
        lines = enumerate(saved_text(path).split("\n"), 1)
        records: Iterable[tuple[str, Any]] = (
            (f"line {number}", parse_json(line.encode(), Any, path, number)) for number, line in lines if line.strip()
        )
        return rows_from(path, records, required)
    if suffix == ".json":
        return rows_from(path, _json_records(path, required), required)
    if suffix == ".parquet":
        return rows_from(path, numbered(_parquet_records(path)), required)
    raise HarnessError(f"{path} is not a kind of table that can be read. Save it as .csv, .jsonl, .json or .parquet.")


def numbered(records: Iterable[Any], word: str = "row") -> Iterator[tuple[str, Any]]:
    return ((f"{word} {number}", record) for number, record in enumerate(records, 1))


def rows_from(source: Path | str, records: Iterable[tuple[str, Any]], required: Columns) -> list[TableRow]:
    """Rows from pairs of a place and a dictionary."""
    rows = []
    for place, record in records:
        if not isinstance(record, dict):
            raise HarnessError(f"{source}, {place}: expected an object with the keys {_listed(required)}.")
        row = TableRow(source, place, {column_name(key): value for key, value in record.items()})
        if absent := _absent(required, row.cells):
            raise row.error(f"it has no {_listed(absent)}, only {first_few(record, 8) or 'braces'}. Add or rename it.")
        rows.append(row)
    return rows


def column_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


def as_text(cell: Any) -> str:
    """A single value as it was typed: tools that write tables turn 7 into 7.0, and an empty cell into NaN."""
    if cell is None or cell != cell:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _absent(required: Columns, present: Iterable[str]) -> Columns:
    return [names for names in required if not any(name in names for name in present)]


def _listed(columns: Columns) -> str:
    return " and ".join(repr(names[0]) for names in columns)


def saved_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that a byte order mark declares, as from Excel's "Unicode text" and PowerShell's `>`."""
    content = read_bytes(path)
    # A NUL gives away UTF-16 without a mark, which decodes as UTF-8 too.
    try:
        text = content.decode("utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
        fault = text.find("\0")
    except UnicodeDecodeError as error:
        fault = error.start
    if fault >= 0:
        line = content.count(b"\n", 0, fault) + 1
        raise HarnessError(f'{path}, line {line}: not UTF-8 text. Save the file as UTF-8 (in Excel, "CSV UTF-8").')
    return text


def _separated(path: Path, required: Columns) -> Iterator[TableRow]:
    lines = list(io.StringIO(saved_text(path), newline=""))
    start, separator, header = _find_header(path, lines, required)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise HarnessError(f"{path}, line {start}: two columns are called {repeated[0]!r}. Rename or remove one.")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        place = f"line {start + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise HarnessError(f"{path}, {place}: {error}. Close the quote, or double one inside a cell.") from None
        row = TableRow(path, place, {name: cell for name, cell in zip(header, cells, strict=False) if name})
        if any(cells[len(header) :]):
            raise row.error(f"more cells than the header has. Put quotes around a cell that holds {separator!r}.")
        # Files that were joined end to end repeat their header.
        if not any(cells) or _headings(cells) == header:
            continue
        if absent := _absent(required, row.cells):
            raise row.error(f"{separator.join(cells)[:40]!r} has no {_listed(absent)}. Complete or delete the line.")
        yield row


def _find_header(path: Path, lines: list[str], required: Columns) -> tuple[int, str, list[str]]:
    """The number, separator and names of the first line that has the required columns."""
    for number, line in enumerate(islice(lines, TITLE_LINES), 1):
        for separator in SEPARATORS:
            header = _headings(next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)))
            if not _absent(required, header):
                return number, separator, header
    first = next((f"It begins {line.strip()[:60]!r}" for line in lines if line.strip()), "It is empty")
    raise HarnessError(f"{path} has no header line with the columns {_listed(required)}. {first}. Add or rename them.")


def _headings(cells: Sequence[str]) -> list[str]:
    names = [column_name(cell) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _json_records(path: Path, required: Columns) -> Iterator[tuple[str, Any]]:
    text = saved_text(path)
    document: Any = parse_json(text.encode(), Any, path)
    if isinstance(document, list):
        return numbered(document, "item")
    if not isinstance(document, dict) or len(required) != 2:
        raise HarnessError(f"{path}: expected a list of objects with the keys {_listed(required)}.")
    # A dictionary keeps only the last of two equal keys, which would hide a repeated id.
    keys = [key for key, _ in json.loads(text, object_pairs_hook=list)]
    return numbered(({required[0][0]: key, required[1][0]: document[key]} for key in keys), "entry")


def _parquet_records(path: Path) -> list[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            return pyarrow.parquet.read_table(file).to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise HarnessError(f"Cannot read {path} as Parquet: {error}. Check the path, or write it again.") from None
