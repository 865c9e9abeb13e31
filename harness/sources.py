"""Which Python source a module runs, and users' files as modules that follow their edits."""

import ast
import importlib
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

FILE_PREFIX = "_harness_file_"


class Source(NamedTuple):
    file: Path
    text: bytes


_running: dict[ModuleType, tuple[object, bytes]] = {}
"""Each module's text, with the spec that it was imported under. A reload gives it a new spec."""
_beside: dict[str, Source] = {}
"""The modules that users' files have imported from their own folders."""
_folders: list[str] = []
"""Those folders, which we added to the end of Python's path, the latest first."""


def running_sources(name: str, file: Path) -> list[bytes]:
    """The text of a module and of what it imports from its own project. An edit counts once Python has loaded it."""
    return [source.text for source in _project(name, file, _running_text).values()]


def _running_text(name: str, file: Path) -> bytes:
    module = sys.modules.get(name)
    if module is None or getattr(module, "__file__", None) != str(file):
        return file.read_bytes()
    if module not in _running or _running[module][0] is not module.__spec__:
        _running[module] = module.__spec__, file.read_bytes()
    return _running[module][1]


def import_file(path: Path) -> ModuleType:
    """A user's file as a module. It is loaded again once it, or a module beside it that it imports, has changed."""
    sources = _project(FILE_PREFIX, path, lambda _, file: file.read_bytes())
    name = f"{FILE_PREFIX}{zlib.crc32(repr(sources).encode()):08x}"
    text = sources.pop(FILE_PREFIX).text
    if _forget_outdated(sources) or name not in sys.modules:
        _look_beside(path, sources)
        module = sys.modules[name] = ModuleType(name)
        module.__file__, _running[module] = str(path), (None, text)
        try:
            exec(compile(text, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _forget_outdated(sources: dict[str, Source]) -> bool:
    """If one of these modules is loaded in another version, unload them all: they hold parts of each other."""
    if all(_beside.get(name, source) == source for name, source in sources.items()):
        return False
    for name in sources.keys() & _beside.keys():
        if getattr(sys.modules.get(name), "__file__", None) == str(_beside[name].file):
            del sys.modules[name]
            package, _, child = name.rpartition(".")
            getattr(sys.modules.get(package), "__dict__", {}).pop(child, None)
    return True


def _look_beside(path: Path, sources: dict[str, Source]) -> None:
    """As for a script, the modules beside the file can be imported. They never hide an installed one."""
    folder, others = str(path.parent), [entry for entry in sys.path if entry not in _folders]
    if folder not in others:
        _folders[:] = dict.fromkeys([folder, *_folders])
        sys.path[:] = others + _folders
    importlib.invalidate_caches()
    # A package that someone else has imported, such as ours, is never unloaded.
    imported = sys.modules.keys() - {name.partition(".")[0] for name in _beside}
    for name, source in sources.items():
        if name.partition(".")[0] not in imported:
            _beside[name] = source


def _project(name: str, file: Path, read: Callable[[str, Path], bytes]) -> dict[str, Source]:
    """Follow imports within a module's package or, for a lone script, to anything that lies beside it.

    It goes by the files and not by what is loaded, so that it is the same whatever a process has imported so far.
    """
    root = file.parents[name.count(".") + (file.stem == "__init__")]
    package = name.partition(".")[0] if file.parent != root else None
    # Our own top module names every command, and no command changes what a model computes.
    visited = {Path(__file__).with_name("__init__.py")}
    sources = {}
    pending = [(name, file)]
    while pending:
        name, file = pending.pop()
        if file in visited:
            continue
        visited.add(file)
        if not file.is_file():
            continue
        sources[name] = Source(file, read(name, file))
        for level, imported in _imports(sources[name].text):
            parts = [*(file.relative_to(root).parts[:-level] if level else ()), *imported.split(".")]
            if package in (None, parts[0]):
                stem = root.joinpath(*parts)
                pending += [(".".join(parts), each) for each in (stem.with_suffix(".py"), stem / "__init__.py")]
    return sources


@cache
def _imports(text: bytes) -> list[tuple[int, str]]:
    """Each name that the source may import as a module, with the number of leading dots."""
    try:
        pending: list[ast.AST] = [ast.parse(text)]
    except SyntaxError:
        return []  # Importing it will say where.
    names = []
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
