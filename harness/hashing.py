"""Fingerprints of values, files and code: what caches, runs and seeds are keyed by."""

import ast
import sys
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from harness.files import to_json

_LIBRARIES = {"torch", "torchvision", "transformers", "msgspec", *sys.stdlib_module_names}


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
    except NotADirectoryError:
        return file_stamp(path.parent)  # A member of a zip archive.
    except OSError:
        return "missing"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def code_digest(code: Any) -> str:
    """Covers the file of a function, or of a class and its bases, and what these import from their own project.

    It reads source files and not loaded modules, so that it is the same whatever a process has imported so far.
    """
    return _code_digest(code)


@cache
def _code_digest(code: Any) -> str:
    sources: dict[Path, str] = {}
    for definition in getattr(code, "__mro__", [code]):
        name = definition.__module__
        file = getattr(sys.modules.get(name), "__file__", None)
        if file is None and name == "__main__":
            # Code typed into a notebook has no file to compare, so nothing is reused from another process.
            return digest(uuid.uuid4())
        if file is None or name.partition(".")[0] in _LIBRARIES:
            continue
        path = Path(file)
        root = path.parents[name.count(".") + (path.stem == "__init__")]
        _collect_sources(path, root, name.partition(".")[0] if path.parent != root else None, sources)
    return digest(code.__qualname__, sorted(sources.values()))


def _collect_sources(file: Path, root: Path, package: str | None, sources: dict[Path, str]) -> None:
    """Follow imports within `package`, or for a lone script to anything that lies beside it."""
    if file in sources or not file.is_file():
        return
    source = file.read_bytes()
    sources[file] = xxhash.xxh3_128_hexdigest(source)
    for level, name in _imports(source):
        if level or package in (None, name.partition(".")[0]):
            stem = (file.parents[level - 1] if level else root).joinpath(*name.split("."))
            for candidate in (stem.with_suffix(".py"), stem / "__init__.py"):
                # Our own top module names every command, and no command changes what a model computes.
                if candidate != Path(__file__).with_name("__init__.py"):
                    _collect_sources(candidate, root, package, sources)


@cache
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Each name that the source may import as a module, with the number of leading dots."""
    names = []
    pending: list[ast.AST] = [ast.parse(source)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, ".".join(filter(None, [node.module, alias.name]))) for alias in node.names]
            names += [(node.level, node.module)] if node.module else []
        elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
            pending += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return names
