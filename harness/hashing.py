"""Fingerprints of values, files and code: what caches, runs and seeds are keyed by."""

import ast
import sys
from functools import cache
from pathlib import Path

import xxhash

from harness.files import to_json


def digest(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(to_json(values))


def seed_from(*values: object) -> int:
    return xxhash.xxh3_64_intdigest(to_json(values)) >> 1


def file_digest(path: Path) -> str:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(2**22):
            hasher.update(block)
    return hasher.hexdigest()


def file_stamp(path: Path) -> str:
    """Changes when the file does, without reading it: a dataset can hold terabytes of video."""
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


@cache
def code_digest(cls: type) -> str:
    """Covers the modules that define `cls` and its bases, and what they import from their own project."""
    sources: dict[Path, str] = {}
    for base in cls.__mro__:
        if base.__module__.partition(".")[0] not in ("torch", "msgspec", *sys.stdlib_module_names):
            _collect_sources(base.__module__, sources)
    return digest(cls.__qualname__, sorted(sources.values()))


def _collect_sources(name: str, sources: dict[Path, str]) -> None:
    file = _source_file(name)
    if file is None or file in sources:
        return
    source = file.read_bytes()
    sources[file] = xxhash.xxh3_128_hexdigest(source)
    package = sys.modules[name].__package__ or ""
    for node in ast.walk(ast.parse(source)):
        imported = []
        if isinstance(node, ast.Import):
            imported = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            module = ".".join(filter(None, [*parents, node.module]))
            imported = [module, *(f"{module}.{alias.name}" for alias in node.names)]
        for other in imported:
            if _is_neighbour(other, name, file):
                _collect_sources(other, sources)


def _is_neighbour(other: str, name: str, file: Path) -> bool:
    """Whether a module belongs to the same package as `name` or, for a lone script, lies beside it."""
    top = other.partition(".")[0]
    if "." in name:
        return top == name.partition(".")[0]
    source = _source_file(other)
    return source is not None and source.is_relative_to(file.parent / top) | (source.parent == file.parent)


def _source_file(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file) if file and file.endswith(".py") and Path(file).is_file() else None
