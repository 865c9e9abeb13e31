"""Decoding in processes of its own, so that a decoder that hangs or crashes costs one unit and not the run."""

import os
import signal
import sys
import threading
import time
import warnings
from collections import defaultdict
from pathlib import Path
from queue import Empty, SimpleQueue
from types import ModuleType

import loky
import numpy as np

from harness.errors import HarnessError, MediaError
from harness.media.view import View, classes_in
from harness.samples import Unit
from harness.sources import FILE_PREFIX, import_file

# Kept between jobs, per set of packages that define the view and the unit: a file that is loaded again needs new ones.
_idle: defaultdict[frozenset[ModuleType], SimpleQueue[loky.ProcessPoolExecutor]] = defaultdict(SimpleQueue)

# loky replaces a process that was idle or has grown, as on a large video, and the job loses nothing.
warnings.filterwarnings("ignore", "A worker (stopped|was restarted) while some jobs", module="loky")


def core_count() -> int:
    return loky.cpu_count()


def load_in_worker(view: View, unit: Unit, draw: int | None, timeout: float) -> np.ndarray:
    """Each calling thread borrows one process, so there are as many processes as threads."""
    homes = frozenset(sys.modules[cls.__module__.partition(".")[0]] for cls in classes_in((view, unit)))
    if sys.modules["__main__"] in homes:
        return view.load(unit, draw)  # No other process can import a notebook, or a script that is running.
    idle = _idle[homes]
    try:
        worker = idle.get_nowait()
    except Empty:
        single = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        files = [home.__file__ for home in homes if home.__name__.startswith(FILE_PREFIX)]
        worker = loky.ProcessPoolExecutor(1, timeout=300, initializer=_begin, initargs=(os.getpid(), files), env=single)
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
    except loky.BrokenProcessPool as error:
        raise HarnessError(
            f"A decoding process cannot load {type(view).__name__}. If its code was edited, repeat the command; "
            "otherwise set workers = 0 in harness.toml."
        ) from error
    except MediaError:
        idle.put(worker)
        raise
    idle.put(worker)
    return array


def _begin(parent: int, files: list[str]) -> None:
    """Outlast a signal to the whole job, which the parent answers by saving, but never outlast the parent."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    for file in files:
        import_file(Path(file))
