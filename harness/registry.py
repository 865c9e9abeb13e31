"""Names of models and benchmarks. An entry says where its class is; nothing is imported until it is used."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import HarnessError, UsageError, unknown
from harness.sources import import_file

if TYPE_CHECKING:
    from harness.benchmarks.base import Benchmark
    from harness.model import Model

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet")


@dataclass(frozen=True)
class ModelEntry:
    name: str
    """A name that ends in a colon, like `hf:`, is a prefix: what follows becomes the setting `source`."""
    target: str
    """`module:Class`."""
    summary: str
    benchmarks: Mapping[str, Mapping[str, Any]]
    """Where it runs, the default first, each with the settings that it needs there."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What makes this variant of the class."""
    small: Mapping[str, Any] = field(default_factory=dict)
    """A miniature configuration that needs no download, for the demo, the tests and the snapshots."""
    official: bool = True
    """False for a variant that no official code trains, though an official file may fit its tensors."""

    @property
    def spec(self) -> str:
        """What `--model` takes to find it again."""
        return self.target if self.file else self.name

    @property
    def file(self) -> Path | None:
        """Where it is, if it was given as a file."""
        return _file_of(self.target)

    def load(self) -> type[Model]:
        return load_object(self.target)


@dataclass(frozen=True)
class BenchmarkEntry:
    name: str
    target: str
    summary: str
    dataset: str
    """The download that it reads: its key under `[data]` in `harness.toml`."""
    demo: str | None = None
    """`module:name` of the `DemoPart` that writes synthetic data for it."""
    data: Path | None = None
    """The file itself, for a benchmark that is one file."""

    def load(self) -> type[Benchmark]:
        return load_object(self.target)


@cache
def models() -> dict[str, ModelEntry]:
    return {entry.name: entry for entry in _registered("ego_harness.models")}


@cache
def benchmarks() -> dict[str, BenchmarkEntry]:
    return {entry.name: entry for entry in _registered("ego_harness.benchmarks")}


def model(name: str) -> ModelEntry:
    """A registered name, a registered prefix with its source, or `path/to/file.py:Class`."""
    prefix, colon, source = name.partition(":")
    if name.lower() in models() and not colon:
        return models()[name.lower()]
    if source and prefix + colon in models():
        entry = models()[prefix + colon]
        return replace(entry, name=name, settings={**entry.settings, "source": source})
    if ".py:" in name:
        cls = load_object(name)
        if not hasattr(cls, "benchmarks"):
            raise UsageError(f"{name} is not a model. Make it a subclass of harness.model.Model.")
        return ModelEntry(name.rpartition(":")[2], name, "", {benchmark: {} for benchmark in cls.benchmarks})
    if name.endswith(".py"):
        raise UsageError(f"Name the class in the file too: --model {name}:MyModel.")
    from harness.reporting.cited import cited_only

    if name.lower() in cited_only():
        raise UsageError(f"{name} appears only as a cited row in tables; it cannot be run here.")
    raise unknown("model", name, models())


def benchmark(name: str) -> BenchmarkEntry:
    """A registered name, a table of questions, `datasets:NAME` or `path/to/file.py:Class`."""
    if name.lower() in benchmarks():
        return benchmarks()[name.lower()]
    if name.lower().endswith(TABLE_SUFFIXES) or name.startswith("datasets:"):
        source = Path(name.removeprefix("datasets:"))
        name = name if name.startswith("datasets:") else source.as_posix()
        return BenchmarkEntry(name, "harness.benchmarks.custom:Custom", "", dataset=name, data=source)
    if ".py:" in name:
        return BenchmarkEntry(name, name, "", dataset=name.rpartition(":")[2])
    raise unknown("benchmark", name, benchmarks())


def load_object(target: str) -> Any:
    """Import `module:name` or `path/to/file.py:name`."""
    location, _, name = target.rpartition(":")
    file = _file_of(target)
    if file and not file.is_file():
        raise UsageError(f"There is no file {file}. Check the path before the colon.")
    module = import_file(file) if file else importlib.import_module(location)
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise unknown(f"class in {location}:", name, classes)
    return getattr(module, name)


def _file_of(target: str) -> Path | None:
    location = target.rpartition(":")[0]
    return Path(location).expanduser().resolve() if location.endswith(".py") else None


def _registered(group: str) -> Iterator[Any]:
    for point in entry_points(group=group):
        try:
            entries = point.load()
        except (ImportError, AttributeError) as error:
            package = point.module.partition(".")[0]
            found = getattr(sys.modules.get(package), "__path__", None)
            remedy = (
                f"Python found a package named {package!r} in {next(iter(found))}. If that one is yours, "
                "it hides the installed one: rename it, or use the `harness` command, which does not look there."
                if found
                else "Reinstall or uninstall the package that registers it."
            )
            raise HarnessError(f"Cannot load {point.value} ({error}). {remedy}") from None
        yield from entries if isinstance(entries, list | tuple) else [entries]
