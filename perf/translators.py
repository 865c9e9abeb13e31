"""What caching features saves a full-size translator."""

from collections.abc import Iterator
from pathlib import Path

import torch

import harness
from harness import registry
from harness.engine.checkpoint import Info, save_checkpoint
from harness.engine.models import model_on_benchmark
from harness.files import to_builtins
from harness.workspace import Workspace

Figures = Iterator[tuple[str, float, str]]


def untrained(name: str, data: Path) -> str:
    """`name=checkpoint` for a full-size task model with random weights."""
    source, benchmark = model_on_benchmark(Workspace.open(data / "runs"), name, None, "train", "train", None, data)
    model = source.start("random").model
    info = Info(
        model=name,
        settings=to_builtins(model.settings),
        assets=model.assets,
        seed=0,
        start="random",
        benchmark=benchmark.name,
        split="train",
        edition=benchmark.edition,
        synthetic=True,
        seen={},
        precision="fp32",
        ranks=1,
    )
    path = data / f"{name}.safetensors"
    save_checkpoint(path, model.state_dict(), info)
    return f"{name}={path}"


def epochs(scratch: Path, benchmark: str, device: str) -> Figures:
    """The videos are new, so none of their features is cached. A CPU gets a few samples and one crop of each."""
    data, name, on_cpu = scratch / benchmark, f"translator-{benchmark}", torch.device(device).type == "cpu"
    registry.load_object(str(registry.benchmark(benchmark).demo)).write(data, on_cpu)
    variant = registry.model(name).settings
    settings = {
        "primary": untrained(variant["primary"], data),
        "auxiliaries": [untrained(auxiliary, data) for auxiliary in variant["auxiliaries"]],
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
