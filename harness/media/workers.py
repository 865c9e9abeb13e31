"""Decoding in processes of its own, so that a decoder that hangs or crashes costs one unit and not the run."""

import os
import signal
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path
from queue import Empty, SimpleQueue
from types import ModuleType

import loky
import numpy as np

from harness.errors import MediaError
from harness.media.view import View
from harness.registry import FILE_PREFIX, import_file
from harness.samples import Unit

# Kept between jobs, per package that defines views: a user's file that is loaded again needs fresh processes.
_idle: defaultdict[ModuleType, SimpleQueue[loky.ProcessPoolExecutor]] = defaultdict(SimpleQueue)


def core_count() -> int:
    return loky.cpu_count()


def load_in_worker(view: View, unit: Unit, draw: int | None, timeout: float) -> np.ndarray:
    """Each calling thread borrows one process, so there are as many processes as threads."""
    home = sys.modules[type(view).__module__.partition(".")[0]]
    idle = _idle[home]
    try:
        worker = idle.get_nowait()
    except Empty:
        single = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        file = home.__file__ if home.__name__.startswith(FILE_PREFIX) else None
        worker = loky.ProcessPoolExecutor(1, timeout=300, initializer=_begin, initargs=(os.getpid(), file), env=single)
    try:
        array = worker.submit(view.load, unit, draw).result(timeout)
    except TimeoutError:
        worker.shutdown(kill_workers=True)
        raise MediaError(
            f"{unit.path}: decoding timed out after {timeout:g} s. Check the file, or raise decode_timeout in "
            "harness.toml."
        ) from None
    except loky.process_executor.TerminatedWorkerError:
        raise MediaError(f"{unit.path}: the decoder crashed or ran out of memory. Check the file.") from None
    except MediaError:
        idle.put(worker)
        raise
    idle.put(worker)
    return array


def _begin(parent: int, file: str | None) -> None:
    """Outlast a signal to the whole job, which the parent answers by saving, but never outlast the parent."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    if file:
        import_file(Path(file))
