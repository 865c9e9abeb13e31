"""`--gpus N`: run the same command under torchrun."""

import os
import sys

from harness.errors import UsageError


def relaunch(gpus: int, device: str | None) -> None:
    """Supervise `gpus` ranks and exit as they do, unless one is enough or this process already is a rank."""
    if gpus == 1 or "TORCHELASTIC_RUN_ID" in os.environ:
        return
    import torch
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    if device != "cpu" and (present := torch.cuda.device_count()) < gpus:
        raise UsageError(f"--gpus {gpus} needs {gpus} GPUs, and there are {present}. For CPU ranks, add --device cpu.")
    # -P keeps the working folder off the path, where a user's own `baselines` would hide ours.
    command = [sys.executable, "-P", "-m", "harness", *sys.argv[1:]]
    try:
        run.run(run.parse_args(["--standalone", "--nproc-per-node", str(gpus), "--no-python", *command]))
    except ChildFailedError as error:
        # The rank that failed has said why.
        sys.exit(max(error.get_first_failure()[1].exitcode, 1))
    except SignalException:
        sys.exit(1)
    sys.exit(0)
