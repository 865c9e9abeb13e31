"""Views of units, from the cache where they are in it and from a decoder where they are not."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

from harness.errors import MediaError
from harness.hashing import code_digest, digest, file_stamp
from harness.media.cache import Cache
from harness.media.view import View, classes_in
from harness.media.workers import core_count, load_in_worker
from harness.samples import Unit
from harness.workspace import Workspace

T = TypeVar("T")
R = TypeVar("R")


def view_digest(view: View) -> str:
    return digest(repr(view), sorted(map(code_digest, classes_in(view))))


class MediaStore:
    def __init__(self, workspace: Workspace, sharers: int = 1) -> None:
        """`sharers` is the number of processes that divide this machine's cores."""
        config = workspace.config
        self.cache = Cache(workspace.cache, config.cache_gb * 1e9)
        self.workers = max(core_count() // sharers, 1) if config.workers is None else config.workers
        self.timeout = config.decode_timeout
        self._view_digest = cache(view_digest)

    def key(self, view: View, unit: Unit, draw: int | None) -> str:
        stamps = [file_stamp(file) for file in view.files(unit)]
        return digest(self._view_digest(view), unit, stamps, draw if view.random else None)

    def decode(self, view: View, unit: Unit, draw: int | None) -> np.ndarray:
        if view.decodes and self.workers:
            return load_in_worker(view, unit, draw, self.timeout)
        return view.load(unit, draw)

    def load(self, view: View, unit: Unit, draw: int | None) -> np.ndarray:
        if not view.decodes:
            return view.load(unit, draw)
        key = self.key(view, unit, draw)
        array = self.cache.get(key)
        if array is None:
            array = self.decode(view, unit, draw)
            self.cache.put(key, array)
        return array

    def ahead(self, fetch: Callable[[T], R], batches: Iterable[Sequence[T]]) -> Iterator[list[R | MediaError]]:
        """`fetch` of each item, batch by batch, with threads working a bounded way ahead of the caller."""
        threads = max(self.workers, 1)

        def attempt(item: T) -> R | MediaError:
            try:
                return fetch(item)
            except MediaError as error:
                return error

        pool = ThreadPoolExecutor(threads)
        queue: deque[list[Future[R | MediaError]]] = deque()
        queued = 0
        try:
            for batch in batches:
                queue.append([pool.submit(attempt, item) for item in batch])
                queued += len(batch) or 1
                while len(queue) > 1 and queued - len(queue[0]) >= 4 * threads:
                    queued -= len(queue[0]) or 1
                    yield [future.result() for future in queue.popleft()]
            while queue:
                yield [future.result() for future in queue.popleft()]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
