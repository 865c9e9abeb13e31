"""A folder in which every command works as typed, on synthetic data and small models."""

from pathlib import Path

import tomli_w

from harness import registry
from harness.benchmarks.base import SYNTHETIC_MARK
from harness.errors import HarnessError
from harness.files import read_text, write_bytes
from harness.runs.journal import locked
from harness.synthetic.part import DemoPart
from harness.workspace import CONFIG

_HEADER = "# Written by `harness demo`: synthetic data, and a small configuration of each model.\n"
_WARNING = "# The models here are miniatures. For real data, work in another folder.\n"
_MARK = "This data is synthetic. Scores on it say nothing about the real benchmark.\nWritten by:\n"


def write_config(folder: Path) -> None:
    """Write `harness.toml`, unless an earlier demo has; the user may have edited that one."""
    if folder.is_file():
        raise HarnessError(f"{folder} is a file. Give the demo a folder of its own.")
    path = folder / CONFIG
    if path.exists():
        if not read_text(path).startswith(_HEADER.strip()):
            raise HarnessError(f"{folder} is already a workspace. Give the demo a folder of its own.")
        return
    config = {
        "cache": ".cache",
        "data": {entry.dataset: f"data/{entry.dataset}" for entry in registry.benchmarks().values() if entry.demo},
        "models": {entry.name: entry.small for entry in registry.models().values() if entry.small},
    }
    write_bytes(path, (_HEADER + _WARNING + tomli_w.dumps(config)).encode())


def write_part(part: DemoPart, folder: Path, tiny: bool = False) -> None:
    """Write a part's data once: writing it again would make every run on it stale."""
    mark, writer = folder / SYNTHETIC_MARK, f"{part.write.__module__}.{part.write.__qualname__}\n"
    with locked(folder):
        if not mark.exists():
            if folder.exists() and any(folder.iterdir()):
                raise HarnessError(f"{folder} holds other data. Give the demo a folder of its own.")
            write_bytes(mark, _MARK.encode())
        if writer not in (written := read_text(mark)).splitlines(keepends=True):
            part.write(folder, tiny)
            write_bytes(mark, (written + writer).encode())
