"""Hand a benchmark to other tools as a `datasets.Dataset`, and take one back as a benchmark."""

from pathlib import Path
from typing import Any

import datasets

from harness.benchmarks.custom import REQUIRED, VIDEO, Custom
from harness.benchmarks.hub import dataset_rows
from harness.errors import UsageError
from harness.files import to_builtins, write_jsonl
from harness.samples import Answer, Sample
from harness.workspace import PathLike, Workspace


def dataset(
    benchmark: str,
    split: str,
    *,
    data: PathLike | None = None,
    protocol: str = "default",
    edition: str | None = None,
) -> datasets.Dataset:
    """One row per sample, with the ids that `harness.score` expects. Videos are paths and are not opened."""
    opened = Workspace.open().benchmark(benchmark, data, protocol, edition)
    samples = opened.samples(opened.full_split(split, "test"))
    return datasets.Dataset.from_list([_row(sample) for sample in samples])


def _row(sample: Sample) -> dict[str, Any]:
    query, target = sample.query, sample.target
    units = [{"video": str(unit.path), "start_frame": unit.start, "end_frame": unit.stop} for unit in sample.units]
    if query.text:
        choices = {"choices": list(query.choices)} if query.choices else {}
        answer = target.text if isinstance(target, Answer) else target
        content = {**units[0], "question": query.text, **choices, "answer": answer}
    else:
        content = {"units": units, "target": to_builtins(target)}
    return {"id": sample.id, **content, "cluster": sample.cluster, "tags": list(sample.tags)}


def save_benchmark(data: datasets.Dataset | datasets.DatasetDict, path: PathLike) -> str:
    """Write a dataset as a `.jsonl` table, and return the name to pass as `benchmark=`.

    A run must be repeatable, so its benchmark is a file. Relative video paths start from the current folder.
    """
    file = Path(path).expanduser()
    if file.suffix != ".jsonl":
        raise UsageError(f"{file} does not end in .jsonl. Give a name that does.")
    rows = [dict(row.cells) for row in dataset_rows(data, "The dataset", REQUIRED)]
    for row in rows:
        row |= {column: Path(row[column]).expanduser().absolute() for column in VIDEO if row.get(column)}
    write_jsonl(file, rows)
    return Custom(str(file), file).name
