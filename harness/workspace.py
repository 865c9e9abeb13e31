"""The working folder: where its data, runs and cache are, from the optional `harness.toml`."""

import difflib
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import platformdirs
from msgspec import Meta, Struct

from harness import registry
from harness.errors import HarnessError, UsageError
from harness.files import read_text
from harness.settings import Count

if TYPE_CHECKING:
    from harness.benchmarks.base import Benchmark

CONFIG = "harness.toml"

PathLike = str | os.PathLike[str]


class Config(Struct, forbid_unknown_fields=True):
    runs: str = "runs"
    cache: str | None = None
    cache_gb: Annotated[float, Meta(ge=0, le=1e9)] = 100
    workers: Count | None = None
    """Decoding processes: one per core by default, and with 0 none, which helps in debugging a view."""
    decode_timeout: Annotated[float, Meta(gt=0, le=1e6)] = 600
    """Seconds that decoding one unit may take."""
    data: dict[str, str] = {}
    """A folder per benchmark or dataset."""
    models: dict[str, dict[str, Any]] = {}
    """Settings per model. A table inside, named after a benchmark, holds its settings there."""


@dataclass(frozen=True)
class Workspace:
    folder: Path
    config: Config
    runs: Path

    @classmethod
    def open(cls, runs: PathLike | None = None) -> "Workspace":
        """The current folder. `runs` overrides where runs and checkpoints go."""
        folder, config = Path.cwd(), Config()
        if (path := folder / CONFIG).is_file():
            try:
                config = msgspec.convert(tomllib.loads(read_text(path)), Config)
            except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
                raise HarnessError(
                    f"{path}: {error}. Its keys are {', '.join(Config.__struct_fields__)}; "
                    "write a path with backslashes in single quotes."
                ) from None
        runs = Path(runs or config.runs).expanduser()
        if runs.is_file():
            raise UsageError(f"{runs} is a file. Give a folder for the runs.")
        return cls(folder, config, runs)

    @property
    def checkpoints(self) -> Path:
        return self.runs / "checkpoints"

    @property
    def cache(self) -> Path:
        chosen = os.environ.get("HARNESS_CACHE") or self.config.cache
        return self.folder / Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("ego-harness")

    def model_settings(self, model: str, benchmark: str) -> dict[str, Any]:
        """A mistyped heading is refused, because the model would quietly run on its defaults."""
        self._refuse_near_miss("models", model, self.config.models, registry.models())
        table = self.config.models.get(model, {})
        self._refuse_near_miss(f"models.{model}", benchmark, table, registry.benchmarks())
        common = {key: value for key, value in table.items() if not isinstance(value, dict)}
        return common | table.get(benchmark, {})

    def _refuse_near_miss(self, above: str, name: str, table: Mapping[str, Any], known: Collection[str]) -> None:
        if name in table:
            return
        for heading, value in table.items():
            if not isinstance(value, dict) or heading in known:
                continue
            if difflib.get_close_matches(heading.lower(), known, n=1, cutoff=0.75) == [name]:
                raise HarnessError(
                    f"{self.folder / CONFIG}: did you mean [{above}.{name}] by [{above}.{heading}]? "
                    f"Correct it, or add an empty [{above}.{name}] if you did not."
                )

    def data_folder(self, entry: registry.BenchmarkEntry) -> str | None:
        return self.config.data.get(entry.name) or self.config.data.get(entry.dataset)

    def benchmark(
        self, name: str, data: PathLike | None = None, protocol: str = "default", edition: str | None = None
    ) -> "Benchmark":
        entry = registry.benchmark(name)
        cls = entry.load()
        if entry.data:
            if data and Path(data) != entry.data:
                raise UsageError(f"{name} takes no --data: its video paths are relative to the table itself.")
            return cls(entry.name, entry.data, protocol, edition)
        data = data or self.data_folder(entry)
        if not data:
            absent = "" if (self.folder / CONFIG).is_file() else f" There is no {CONFIG} in {self.folder}."
            raise HarnessError(
                f'Where is the {entry.name} data? Give --data DIR, or put {entry.dataset} = "DIR" under [data] in '
                f"{CONFIG}.{absent}\n{cls.source}\nTo try the harness without it, run `harness demo`."
            )
        folder = Path(data).expanduser().resolve()
        if not folder.is_dir():
            raise HarnessError(f"{folder} is not a folder. Give the one that holds the download.\n{cls.source}")
        return cls(entry.name, folder, protocol, edition)

    def benchmark_for(
        self, model: registry.ModelEntry, name: str | None, data: PathLike | None, protocol: str, edition: str | None
    ) -> "Benchmark":
        """Open a benchmark, by default the model's first, and check that the two suit each other."""
        opened = self.benchmark(name or next(iter(model.benchmarks)), data, protocol, edition)
        tasks = (registry.benchmark(each).load().task for each in model.benchmarks)
        if opened.name not in model.benchmarks and opened.task not in tasks:
            raise UsageError(f"{model.name} does not run on {opened.name}. It runs on: {', '.join(model.benchmarks)}.")
        return opened
