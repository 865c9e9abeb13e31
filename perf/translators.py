"""What caching features saves a full-size translator."""

from collections.abc import Iterator
from pathlib import Path

import torch

import harness
from harness import registry
from perf._untrained import untrained

Figures = Iterator[tuple[str, float, str]]


def epochs(scratch: Path, benchmark: str, device: str) -> Figures:
    """The videos are new, so none of their features is cached. A CPU gets a few samples and one crop of each."""
    data, name, on_cpu = scratch / benchmark, f"translator-{benchmark}", torch.device(device).type == "cpu"
    registry.load_object(str(registry.benchmark(benchmark).demo)).write(data, on_cpu)
    variant = registry.model(name).settings
    primary, *auxiliaries = (
        f"{each}={untrained(each, data)}" for each in (variant["primary"], *variant["auxiliaries"])
    )
    settings = {
        "primary": primary,
        "auxiliaries": auxiliaries,
        "epochs": 2,
        **({"draws": 1} if on_cpu and benchmark == "pnr" else {}),
    }
    trained = harness.train(name, data=data, runs=data / "runs", settings=settings, device=device)
    first, second = trained.history["seconds"]
    yield f"{name}, first epoch", first, "s"
    yield f"{name}, second epoch", second, "s"
    yield f"{name}, second epoch against the first", first / second, "times as fast"


def measure(scratch: Path, device: str) -> Figures:
    for benchmark in ("ttm", "pnr", "lta"):
        yield from epochs(scratch, benchmark, device)
