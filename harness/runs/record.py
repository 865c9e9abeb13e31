"""A run is a folder. Scores, tables, tests and submissions are computed from it alone.

run.json           what ran, on what, and the scores
predictions.jsonl  one line per sample
samples.jsonl      each sample's recording, slices, query, target and measures, in the same order
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from msgspec import Struct

from harness import registry
from harness.errors import HarnessError
from harness.files import parse_json, read_bytes, read_jsonl, write_json
from harness.hashing import file_digest
from harness.samples import Query

if TYPE_CHECKING:
    import pandas as pd

    from harness.metrics.base import Metric

FORMAT = 1
RECORD, PREDICTIONS, SAMPLES = "run.json", "predictions.jsonl", "samples.jsonl"

T = TypeVar("T")


class _Versioned(Struct):
    format: int


def parse_versioned(content: bytes, type: type[T], path: Path, newest: int) -> T:
    """Parse one of our own documents, unless a later release wrote it."""
    versioned: _Versioned = parse_json(content, _Versioned, path)
    found = versioned.format
    if found > newest:
        raise HarnessError(f"{path} has format {found}, and this release reads up to {newest}. Upgrade ego-harness.")
    return parse_json(content, type, path)


class Record(Struct, kw_only=True):
    format: int = FORMAT
    status: Literal["running", "failed", "complete"] = "running"
    created: datetime
    model: str
    target: str | None = None
    """Where the model's class is, if it is not registered under `model`."""
    settings: dict[str, Any] = {}
    seed: int = 0
    start: str | None = None
    """What training started from, and where that training differs from this run."""
    checkpoint: str | None = None
    benchmark: str
    split: str
    protocol: str
    edition: str
    """The question set or dataset version."""
    synthetic: bool
    data: str
    home: str | None = None
    """The runs folder that it was made in. If that has been moved or copied, `data` and `checkpoint` may have too."""
    hashes: dict[str, str] = {}
    """`annotations` covers ids, queries and targets, and `trained_on` those of the training. `training` covers all
    of a training but its seed. Also `weights`, `code`, `scoring`, `media` and `predictions`."""
    precision: str | None = None
    device: str | None = None
    versions: dict[str, str] = {}
    timings: dict[str, float] = {}
    n: int
    unreadable: int = 0
    """Samples scored as wrong because their media could not be read. Their prediction is null."""
    metrics: dict[str, float | None] = {}
    """Empty where the labels are hidden; None for a metric that is unavailable or undefined."""
    unavailable: list[str] = []
    """The metrics that the machine could not compute; `remarks` has the remedy."""
    slices: dict[str, dict[str, int | float | None]] = {}
    remarks: list[str] = []

    @property
    def from_file(self) -> bool:
        """Whether its predictions were made elsewhere, so that there is no model to run again."""
        return "code" not in self.hashes


class Line(Struct, omit_defaults=True):
    id: str
    prediction: Any
    confidence: float | None = None


class Row(Struct, gc=False, omit_defaults=True):
    id: str
    cluster: str
    tags: tuple[str, ...]
    query: Query
    target: Any
    measures: dict[str, tuple[float, ...]]
    view_tags: tuple[str, ...] = ()
    """Those of `tags` that depend on what the model was shown, and not on the annotations or the protocol."""


@dataclass(eq=False)
class Run:
    folder: Path
    record: Record
    other_seeds: tuple[Run, ...] = ()
    """The further runs that one call of `harness.run` made, when it found checkpoints of several seeds."""

    @classmethod
    def open(cls, folder: Path | str) -> Run:
        path = Path(folder) / RECORD
        return cls(Path(folder), parse_versioned(read_bytes(path), Record, path, FORMAT))

    def save(self) -> None:
        self.record.home = self.record.home or str(self.folder.resolve().parent)
        write_json(self.folder / RECORD, self.record)

    @property
    def data(self) -> Path | None:
        """The folder to open its benchmark in again. None for a table, or if it is gone: harness.toml then says."""
        folder = self._moved_along(self.record.data)
        return folder if folder.is_dir() and not registry.benchmark(self.record.benchmark).data else None

    @property
    def checkpoint(self) -> Path | None:
        return self._moved_along(self.record.checkpoint) if self.record.checkpoint else None

    def _moved_along(self, path: str) -> Path:
        """What now lies where `path` lay, seen from the runs folder; or else `path` itself."""
        here = self.folder.resolve().parent
        moved = (here / os.path.relpath(path, self.record.home or here)).resolve()
        return moved if moved.exists() else Path(path)

    @property
    def metrics(self) -> dict[str, float | None]:
        return self.record.metrics

    @property
    def slices(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame.from_dict(self.record.slices, orient="index")

    @property
    def predictions(self) -> pd.DataFrame:
        """One row per sample: its question, target, prediction and slices."""
        import pandas as pd

        return pd.DataFrame(
            {
                "id": row.id,
                "question": row.query.text,
                "target": row.target,
                "prediction": line.prediction,
                "confidence": line.confidence,
                "cluster": row.cluster,
                "tags": row.tags,
            }
            for row, line in zip(self.rows, self.lines, strict=True)
        )

    @cached_property
    def lines(self) -> list[Line]:
        return read_jsonl(self._intact(PREDICTIONS), Line)

    @cached_property
    def rows(self) -> list[Row]:
        self._intact(PREDICTIONS)
        return read_jsonl(self._intact(SAMPLES), Row)

    def measures(self, metric: str) -> np.ndarray:
        return np.array([row.measures[metric] for row in self.rows], dtype=np.float64)

    def metric_definitions(self) -> dict[str, Metric]:
        benchmark = registry.benchmark(self.record.benchmark).load()
        return {metric.name: metric for metric in benchmark.metrics(self.record.protocol)}

    def require_complete(self) -> None:
        if self.record.status != "complete":
            raise HarnessError(f"{self.folder} is a partial run. Repeat its `harness run` command to finish it.")

    def _intact(self, name: str) -> Path:
        self.require_complete()
        path = self.folder / name
        if not path.is_file() or file_digest(path) != self.record.hashes[path.stem]:
            raise HarnessError(
                f"{path} was changed or removed after it was scored. Restore it, or delete the run and make it "
                "again. To score edited predictions, use `harness score`."
            )
        return path

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, metrics={self.metrics})"
