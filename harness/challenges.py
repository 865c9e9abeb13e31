"""Joins the benchmarks that have a challenge to their file formats, and reads files in those formats."""

import codecs
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import submissions
from harness.benchmarks.base import Benchmark
from harness.errors import HarnessError, UsageError
from harness.files import read_text
from harness.samples import Sample
from harness.tabular import read_table
from submissions import EGOSCHEMA, Format, MalformedError, Reading, RepeatedKeyError

CHALLENGES: dict[str, Format] = {
    "ttm": submissions.TTM,
    "lam": submissions.LAM,
    "pnr": submissions.PNR,
    "oscc": submissions.OSCC,
    "lta": submissions.LTA,
    "egoschema": EGOSCHEMA,
}


def format_of(benchmark: str) -> Format:
    if benchmark.lower() not in CHALLENGES:
        raise UsageError(f"{benchmark} has no submission format. These have one: {', '.join(CHALLENGES)}.")
    return CHALLENGES[benchmark.lower()]


def is_kaggle_table(path: Path, format: Format) -> bool:
    return format is EGOSCHEMA and path.suffix.lower() == ".csv"


def expectations(benchmark: Any, split: str, samples: Sequence[Sample]) -> dict[str, Any]:
    """What the benchmark's format must know of each sample."""
    match format_of(benchmark.name):
        case submissions.TTM:
            return {sample.id: benchmark.face_frames(sample) if sample.target is None else None for sample in samples}
        case submissions.PNR:
            return {sample.id: submissions.Window(sample.units[0].start, sample.query.frames) for sample in samples}
        case submissions.LTA:
            taxonomy = submissions.Taxonomy(**{kind: len(names) for kind, names in benchmark.classes(split).items()})
            return {sample.id: taxonomy for sample in samples}
        case _:
            return {sample.id: None for sample in samples}


def check_document(document: Any, benchmark: Benchmark, split: str, samples: Sequence[Sample]) -> Reading:
    expected = expectations(benchmark, split, samples)
    return format_of(benchmark.name).read(document, expected, partial(benchmark.unscored, split))


def check_file(path: Path, benchmark: Benchmark, split: str, samples: Sequence[Sample]) -> Reading:
    """All that would make a server refuse or misread the file."""
    text = read_text(path)
    if is_kaggle_table(path, format_of(benchmark.name)):
        reading = _check_table(path, benchmark, split, samples)
        header = ",".join(EGOSCHEMA.columns)
        if not re.match(rf"{header}\r?\n", text.replace('"', "")):
            reading.errors.append(f"The first line must be {header}, with a comma and no other column.")
        return reading
    try:
        reading = check_document(submissions.parse(text), benchmark, split, samples)
    except MalformedError as error:
        reading = Reading(errors=[str(error)])
    with path.open("rb") as file:
        if file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
            reading.errors.append("It starts with a byte order mark, which JSON forbids. Save it as UTF-8 without one.")
    return reading


def read_submission(path: Path, benchmark: Benchmark, split: str, samples: Sequence[Sample]) -> dict[str, Any] | None:
    """A prediction for each sample id, or None if the file is not in the format of the benchmark's challenge."""
    format = CHALLENGES.get(benchmark.name)
    if format is None:
        return None
    if is_kaggle_table(path, format) and _has_only_kaggle_columns(path):
        reading = _check_table(path, benchmark, split, samples)
    elif path.suffix.lower() == ".json":
        try:
            document = submissions.parse(read_text(path))
        except RepeatedKeyError as error:
            raise HarnessError(f"{path}: {error} Keep one of each.") from None
        except MalformedError:
            return None
        if not format.recognises(document):
            return None
        reading = check_document(document, benchmark, split, samples)
    else:
        return None
    if not reading.valid:
        raise refusal(f"{path} cannot be scored as a submission for {benchmark.name} {split}", reading)
    return reading.predictions


def refusal(heading: str, reading: Reading) -> HarnessError:
    return HarnessError("\n  ".join([f"{heading}:", *reading.errors, *reading.slips]))


def _has_only_kaggle_columns(path: Path) -> bool:
    # Beside a column of predictions, `answer` would hold the truth.
    try:
        rows = read_table(path, [[name] for name in EGOSCHEMA.columns])
    except HarnessError:
        return False
    return all(len(row.cells) == len(EGOSCHEMA.columns) for row in rows)


def _check_table(path: Path, benchmark: Benchmark, split: str, samples: Sequence[Sample]) -> Reading:
    try:
        rows = read_table(path, [[name] for name in EGOSCHEMA.columns])
    except HarnessError as error:
        return Reading(errors=[str(error)])
    cells = ([row.get(name) for name in EGOSCHEMA.columns] for row in rows)
    entries = [(id, int(answer) if re.fullmatch(r"-?\d{1,9}", answer) else answer) for id, answer in cells]
    return EGOSCHEMA.check(entries, expectations(benchmark, split, samples), partial(benchmark.unscored, split))
