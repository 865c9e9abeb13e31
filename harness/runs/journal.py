"""A run in progress. Predictions are appended as they come, so that a killed run loses only its last batch."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from harness.console import notice
from harness.files import cannot_write, read_json, slug, to_json, write_json, write_jsonl
from harness.hashing import digest
from harness.runs.record import PREDICTIONS, RECORD, Line, Record, Run

MEDIA = "media.json"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep a second command out of a folder. The lock ends with its process, however that ends."""
    lock = FileLock(folder.parent / ".locks" / f"{folder.name}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        notice(f"Another command is working on {folder}. Waiting for it.")
        lock.acquire()
    except OSError as error:
        raise cannot_write(folder, error) from None
    try:
        yield
    finally:
        lock.release()


def name_of(record: Record, variant: object) -> str:
    """The name of a run's folder. `variant` is whatever else tells it from other runs."""
    title = record.model, Path(record.benchmark).stem, record.split, f"seed{record.seed}"
    identity = digest(title, record.benchmark, record.protocol, record.edition, record.settings, record.hashes, variant)
    return f"{slug(*title)}-{identity[:8]}"


def namesakes(folder: Path, holding: str) -> Iterator[Path]:
    """The folders that hold this file and are named as `folder` is, up to the digest that ends its name."""
    return (path.parent for path in folder.parent.glob(f"{folder.name.rpartition('-')[0]}-*/{holding}"))


def claim(stem: Path, record: Record, reusable: Callable[[Record], bool]) -> Run:
    """The run to reuse or to go on with, or else a new one. A finished run that cannot be reused is left alone."""
    for number in itertools.count(1):
        folder = stem if number == 1 else stem.with_name(f"{stem.name}-{number}")
        if not (folder / RECORD).exists():
            run = Run(folder, record)
            run.save()
            return run
        run = Run.open(folder)
        if run.record.status != "complete" or reusable(run.record):
            _make_newest(run, stem, record.created)
            return run
    raise AssertionError


def _make_newest(run: Run, stem: Path, now: datetime) -> None:
    """The newest of like runs stands for them, and after an edit is undone that must be this one again."""
    if any(Run.open(folder).record.created > run.record.created for folder in namesakes(stem, RECORD)):
        run.record.created = now
        run.save()


def resume(folder: Path, stamps: Mapping[str, str], reading: Callable[[set[str]], set[str]]) -> dict[str, Line]:
    """The predictions that still hold. `reading` gives the ids of the samples that read any of some files."""
    journals = sorted(folder.glob("predictions*.jsonl"))
    lines = {}
    if (folder / MEDIA).exists():
        earlier: dict[str, str] = read_json(folder / MEDIA)
        stale = reading({file for file, stamp in stamps.items() if earlier.get(file) != stamp})
        for text in (text for journal in journals for text in journal.read_bytes().split(b"\n")):
            # A kill can leave half a line; that sample is simply done again.
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                line = msgspec.json.decode(text, type=Line)
                if line.id not in stale and line.prediction is not None:
                    lines[line.id] = line
    write_jsonl(folder / PREDICTIONS, lines.values())
    remove_shards(folder)
    write_json(folder / MEDIA, stamps, indent=0)
    return lines


def append(folder: Path, rank: int, lines: Iterable[Line]) -> None:
    path = folder / (f"predictions.rank{rank}.jsonl" if rank else PREDICTIONS)
    try:
        with path.open("ab") as file:
            file.write(b"".join(to_json(line) + b"\n" for line in lines))
    except OSError as error:
        raise cannot_write(path, error) from None


def remove_shards(folder: Path) -> None:
    for path in folder.glob("predictions.rank*.jsonl"):
        path.unlink()
