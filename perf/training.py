"""Training full-size MFAS through `harness.train`, with the paper's batches and with batches grouped by clip."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import harness
from perf._shared import write_egotaskqa
from perf.mfas import OFFLINE


def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    count, batch = (1280, 32) if device == "cuda" else (4, 1)
    data = write_egotaskqa(scratch / "data", {"train": count, "val": 2}, per_clip=4)
    for size, group in ((batch, 1), (batch, 4), (2 * batch, 4)):
        settings = OFFLINE | {"epochs": 2, "batch_size": size, "micro_batch_size": size, "group": group}
        checkpoint = harness.train(
            "mfas", "indirect", data=data, init="random", settings=settings, device=device, compile=device == "cuda"
        )
        last = checkpoint.history.iloc[-1]
        shutil.rmtree(checkpoint.path.parent)
        yield f"MFAS training, second epoch, batch_size={size} group={group}", count / last["seconds"], "questions/s"
