"""The rows of a `datasets` dataset: on the hub, in a folder of data files, or written by `save_to_disk`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
import xxhash

from harness.errors import HarnessError
from harness.files import write_bytes
from harness.tabular import Columns, TableRow, numbered, read_table, rows_from
from harness.workspace import Workspace


def read_dataset(name: str, required: Columns) -> tuple[list[TableRow], Path]:
    """The rows of every split of `NAME` or `NAME#CONFIGURATION`, and the folder that video paths start from."""
    location, _, configuration = name.partition("#")
    folder = Path(location).expanduser().absolute()
    try:
        rows = _load(str(folder) if folder.is_dir() else location, configuration or None, f"datasets:{name}", required)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise HarnessError(f"Cannot load the dataset {name}: {error} Give a name on the hub, or a folder.") from None
    return rows, folder if folder.is_dir() else Path.cwd()


def _load(location: str, configuration: str | None, source: str, required: Columns) -> list[TableRow]:
    if Path(location, "state.json").is_file() or Path(location, "dataset_dict.json").is_file():
        return dataset_rows(datasets.load_from_disk(location), source, required)
    builder = datasets.load_dataset_builder(location, configuration)
    if builder.name != "csv":
        builder.download_and_prepare()
        return dataset_rows(builder.as_dataset(), source, required)
    # `datasets` would give the cells types, and so turn 007 into 7 and None into nothing.
    return [
        replace(row, cells={"split": str(split), **row.cells})
        for split, files in builder.config.data_files.items()
        for file in datasets.DownloadManager().download(list(files))
        for row in read_table(Path(file), required)
    ]


def dataset_rows(data: datasets.Dataset | datasets.DatasetDict, source: str, required: Columns) -> list[TableRow]:
    """A `split` column outranks the dataset's own splits, since `datasets` calls a lone file `train`."""
    rows = []
    for split, part in data.items() if isinstance(data, dict) else [("test", data)]:
        records = ({"split": str(split)} | record for record in _records(part))
        rows += rows_from(source, numbered(records, f"{split} row"), required)
    return rows


def _records(part: datasets.Dataset) -> Iterator[dict[str, Any]]:
    # As Arrow, nothing is decoded: a video is its path or its bytes.
    for batch in part.with_format("arrow").iter(16):
        for record in batch.to_pylist():
            yield {column: _plain(cell, part.features[column]) for column, cell in record.items()}


def _plain(cell: Any, feature: Any) -> Any:
    if cell is not None and isinstance(feature, datasets.Video):
        return _video_file(cell)
    if cell is not None and isinstance(feature, datasets.ClassLabel):
        return feature.names[cell] if cell >= 0 else None
    return cell


def _video_file(video: dict[str, Any]) -> str:
    """The path of a video. One that is stored inside the dataset is written to the cache."""
    if not video["bytes"]:
        return video["path"]
    path = Workspace.open().cache / "videos" / f"{xxhash.xxh3_128_hexdigest(video['bytes'])}.mp4"
    if not path.is_file():
        write_bytes(path, video["bytes"])
    return str(path)
