"""Names of models and benchmarks. An entry says where its class is; nothing is imported until it is used."""

from __future__ import annotations

import importlib
import sys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from harness.errors import HarnessError, UsageError, unknown

if TYPE_CHECKING:
    from harness.benchmarks.base import Benchmark
    from harness.model import Model

FILE_PREFIX = "_harness_file_"
TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")


@dataclass(frozen=True)
class ModelEntry:
    name: str
    """A name that ends in a colon, like `hf:`, is a prefix: what follows becomes the setting `source`."""
    target: str | None
    """`module:Class`, or None for a model that appears in tables only as a cited row."""
    summary: str
    benchmarks: Mapping[str, Mapping[str, Any]]
    """Where it runs, the default first, each with the settings that it needs there."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What makes this variant of the class."""
    small: Mapping[str, Any] = field(default_factory=dict)
    """A miniature configuration that needs no download, for the demo, the tests and the snapshots."""

    @property
    def spec(self) -> str:
        """What `--model` takes to find it again."""
        return self.target if self.target and ".py:" in self.target else self.name

    def load(self) -> type[Model]:
        if self.target is None:
            raise UsageError(f"{self.name} appears only as a cited row in tables; it cannot be run here.")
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
    raise unknown("model", name, (name for name, entry in models().items() if entry.target))


def benchmark(name: str) -> BenchmarkEntry:
    """A registered name, a table of questions, `datasets:NAME` or `path/to/file.py:Class`."""
    if name.lower() in benchmarks():
        return benchmarks()[name.lower()]
    if name.lower().endswith(TABLE_SUFFIXES) or name.startswith("datasets:"):
        source = Path(name.removeprefix("datasets:"))
        return BenchmarkEntry(name, "harness.benchmarks.custom:Custom", "", dataset=name, data=source)
    if ".py:" in name:
        return BenchmarkEntry(name, name, "", dataset=name.rpartition(":")[2])
    raise unknown("benchmark", name, benchmarks())


def load_object(target: str) -> Any:
    """Import `module:name` or `path/to/file.py:name`."""
    location, _, name = target.rpartition(":")
    module = import_file(Path(location).resolve()) if location.endswith(".py") else importlib.import_module(location)
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise unknown(f"class in {location}:", name, classes)
    return getattr(module, name)


def import_file(path: Path) -> ModuleType:
    """A user's file as a module whose name starts with FILE_PREFIX. It is loaded again once it has changed."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Check the path before the colon.")
    return _import_source(path, path.read_bytes())


@cache
def _import_source(path: Path, source: bytes) -> ModuleType:
    # As for a script, the modules beside the file can be imported.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    name = f"{FILE_PREFIX}{zlib.crc32(bytes(path) + source):08x}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(source, path, "exec"), vars(module))
    return module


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
