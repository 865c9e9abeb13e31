"""Joins the benchmarks that have a challenge to their file formats, and reads files in those formats."""

import codecs
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import submissions
from harness.benchmarks.base import Benchmark
from harness.errors import HarnessError, UsageError
from harness.files import read_text
from harness.samples import Sample
from harness.tabular import read_table, saved_text
from submissions import EGOSCHEMA, KAGGLE, Format, MalformedError, Reading, RepeatedKeyError

CHALLENGES: dict[str, Format] = {
    "ttm": submissions.TTM,
    "lam": submissions.LAM,
    "pnr": submissions.PNR,
    "oscc": submissions.OSCC,
    "lta": submissions.LTA,
    "egoschema": EGOSCHEMA,
}


def format_of(benchmark: str, file: Path | None = None) -> Format:
    """EgoSchema has two formats, which the name of the `file` chooses between."""
    format = CHALLENGES.get(benchmark.lower())
    if format is None:
        raise UsageError(f"{benchmark} has no submission format. These have one: {', '.join(CHALLENGES)}.")
    return KAGGLE if format is EGOSCHEMA and file and file.suffix.lower() == KAGGLE.suffix else format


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


def check_document(
    format: Format, document: Any, benchmark: Benchmark, split: str, samples: Sequence[Sample]
) -> Reading:
    return format.read(document, expectations(benchmark, split, samples), partial(benchmark.unscored, split))


def check_file(path: Path, benchmark: Benchmark, split: str, samples: Sequence[Sample]) -> Reading:
    """All that would make a server refuse or misread the file."""
    format = format_of(benchmark.name, path)
    try:
        reading = check_document(format, format.parse(read_text(path)), benchmark, split, samples)
    except MalformedError as error:
        reading = Reading(errors=[str(error)])
    with path.open("rb") as file:
        if file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
            reading.errors.append("It starts with a byte order mark, which servers misread. Save it as plain UTF-8.")
    return reading


def read_submission(path: Path, benchmark: Benchmark, split: str, samples: Sequence[Sample]) -> dict[str, Any] | None:
    """A prediction for each sample id, or None if the file is not in the format of the benchmark's challenge."""
    if benchmark.name not in CHALLENGES:
        return None
    format = format_of(benchmark.name, path)
    if path.suffix.lower() != format.suffix:
        return None
    document = _kaggle_document(path) if format is KAGGLE else _json_document(path, format)
    if document is None:
        return None
    reading = check_document(format, document, benchmark, split, samples)
    if not reading.valid:
        raise refusal(f"{path} cannot be scored as a submission for {benchmark.name} {split}", reading)
    return reading.predictions


def refusal(heading: str, reading: Reading) -> HarnessError:
    return HarnessError("\n  ".join([f"{heading}:", *reading.errors, *reading.slips]))


def _json_document(path: Path, format: Format) -> Any:
    try:
        document = format.parse(saved_text(path))
    except RepeatedKeyError as error:
        raise HarnessError(f"{path}: {error} Keep one of each.") from None
    except MalformedError:
        return None
    return document if format.recognises(document) else None


def _kaggle_document(path: Path) -> str | None:
    """A table of Kaggle's two columns, however it was saved, as Kaggle would want it."""
    try:
        rows = read_table(path, [[name] for name in KAGGLE.columns])
    except HarnessError:
        if saved_text(path).splitlines()[:1] == KAGGLE.table([]).splitlines():
            raise
        return None
    # Beside a column of predictions, `answer` would hold the truth.
    if any(len(row.cells) > len(KAGGLE.columns) for row in rows):
        return None
    return KAGGLE.table((row.get("q_uid"), row.get("answer").removesuffix(".0")) for row in rows)
