"""Fingerprints of values, files and code: what caches, runs and seeds are keyed by."""

import sys
import uuid
from pathlib import Path
from typing import Any

import xxhash

from harness.files import to_json
from harness.sources import running_sources

_LIBRARIES = {"torch", "torchvision", "transformers", "msgspec", *sys.stdlib_module_names}
_typed: dict[object, str] = {}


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
    """Covers the file of a function, or of a class and its bases, and what these import from their own project."""
    texts: set[bytes] = set()
    for name in {definition.__module__ for definition in getattr(code, "__mro__", [code])}:
        file = getattr(sys.modules.get(name), "__file__", None)
        if file is None and name == "__main__":
            # Code typed into a notebook has no file to compare, so nothing is reused from another definition.
            return _typed.setdefault(code, uuid.uuid4().hex)
        if file is not None and name.partition(".")[0] not in _LIBRARIES:
            texts.update(running_sources(name, Path(file)))
    return digest(code.__qualname__, sorted(map(xxhash.xxh3_128_hexdigest, texts)))
