"""Arrays on disk under a key of everything that can change them. Losing an entry only costs time."""

import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import xxhash

from harness.console import notice
from harness.errors import HarnessError
from harness.files import replacing


class _Label(msgspec.Struct, array_like=True):
    """An entry is an array's bytes, its label, and the label's length in one byte, so reading it copies nothing."""

    dtype: str
    shape: tuple[int, ...]
    checksum: int


class Cache:
    def __init__(self, folder: Path, limit: float) -> None:
        self.folder, self.limit = folder / "arrays", limit
        self.full = False
        self.allocate: Callable[[int], np.ndarray] = partial(np.empty, dtype=np.uint8)
        """Gives the bytes that an entry is read into."""
        self._opened = time.time() - 2  # File systems round their timestamps down.
        self._lock = threading.Lock()
        self._used = 0
        self._unscanned = float("inf")
        self._oldest: deque[tuple[float, int, str]] = deque()

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key

    def touch(self, key: str) -> bool:
        """Mark an entry as in use, and say whether it is there."""
        try:
            os.utime(self._path(key))
        except OSError:
            return self._path(key).exists()
        return True

    def get(self, key: str) -> np.ndarray | None:
        try:
            with self._path(key).open("rb") as file:
                entry = self.allocate(os.fstat(file.fileno()).st_size)
                entry = entry[: file.readinto(entry.data)]
            content, tail = np.split(entry[:-1], [-int(entry[-1])])
            label = msgspec.msgpack.decode(tail.data, type=_Label)
            array = content.view(label.dtype).reshape(label.shape)
        except (OSError, IndexError, ValueError, TypeError, msgspec.DecodeError):
            return None
        self.touch(key)
        return array if xxhash.xxh3_64(content.data).intdigest() == label.checksum else None

    def put(self, key: str, array: np.ndarray) -> None:
        content = array.tobytes()
        if not self._make_room(len(content)):
            return
        label = msgspec.msgpack.encode(_Label(array.dtype.str, array.shape, xxhash.xxh3_64(content).intdigest()))
        try:
            with replacing(self._path(key), durable=False) as scratch:
                scratch.write_bytes(content + label + bytes([len(label)]))
        except HarnessError:
            self._stop_writing("cannot be written to")

    def _make_room(self, size: int) -> bool:
        with self._lock:
            if self.full:
                return False
            # Other processes write here too, so the count is renewed now and then.
            if self._unscanned > self.limit / 32:
                self._oldest = deque(sorted(self._entries()))
                self._used, self._unscanned = sum(size for _, size, _ in self._oldest), 0
            # Entries that this job has used stay: evicting them would make every epoch miss every entry.
            while self._used + size > self.limit and self._oldest and self._oldest[0][0] < self._opened:
                _, freed, path = self._oldest.popleft()
                with suppress(OSError):
                    if Path(path).stat().st_mtime < self._opened:
                        Path(path).unlink()
                        self._used -= freed
            if self._used + size > self.limit:
                self._stop_writing(f"has reached its limit of {self.limit / 1e9:g} GB (cache_gb in harness.toml)")
                return False
            self._used += size
            self._unscanned += size
            return True

    def _stop_writing(self, reason: str) -> None:
        if not self.full and self.limit:
            notice(f"The cache in {self.folder.parent} {reason}. What it lacks is decoded each time.")
        self.full = True

    def _entries(self) -> list[tuple[float, int, str]]:
        entries = []
        for shard in self.folder.glob("??/"):
            for entry in os.scandir(shard):
                with suppress(OSError):
                    status = entry.stat()
                    entries.append((status.st_mtime, status.st_size, entry.path))
        return entries

    def usage(self) -> tuple[int, int]:
        """The number of entries, and their bytes."""
        entries = self._entries()
        return len(entries), sum(size for _, size, _ in entries)

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
