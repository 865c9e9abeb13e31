"""`--gpus N`: start the same command again under torchrun."""

import os
import sys

from harness.errors import UsageError


def relaunch(gpus: int, device: str | None) -> None:
    """Become torchrun with `gpus` ranks, unless one is enough or this process already is a rank."""
    if gpus == 1 or "RANK" in os.environ:
        return
    import torch

    if device != "cpu" and (present := torch.cuda.device_count()) < gpus:
        raise UsageError(f"--gpus {gpus} needs {gpus} GPUs, and there are {present}. For CPU ranks, add --device cpu.")
    # -P keeps the working folder off the path, where a user's own `baselines` would hide ours.
    os.execv(sys.executable, [sys.executable, "-P", "-m", __name__, str(gpus), *sys.argv[1:]])


def _supervise(gpus: str, *arguments: str) -> None:
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    command = [sys.executable, "-P", "-m", "harness", *arguments]
    try:
        run.run(run.parse_args(["--standalone", "--nproc-per-node", gpus, "--no-python", *command]))
    except ChildFailedError as error:
        # The rank that failed has said why.
        sys.exit(max(error.get_first_failure()[1].exitcode, 1))
    except SignalException:
        sys.exit(1)


if __name__ == "__main__":
    _supervise(*sys.argv[1:])
