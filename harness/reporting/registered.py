"""Every registered model on each of its benchmarks, small, and made to give the same outputs on any machine.

Videos are lossless. Weights are not trained but drawn from each tensor's name, because initialisers change between
library versions, dropout differs between processors, and training magnifies both.
"""

import math
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import asdict

import harness
from harness import registry
from harness.console import progress
from harness.engine.checkpoint import FILE, Info, save_checkpoint
from harness.engine.models import ModelSource, model_on_benchmark
from harness.engine.runtime import seeded
from harness.files import read_bytes, slug, to_builtins, write_bytes
from harness.hashing import seed_from
from harness.model import Model
from harness.runs.record import Run
from harness.synthetic.encode import lossless
from harness.synthetic.workspace import write_config, write_part
from harness.workspace import CONFIG, Workspace


def pairs() -> list[tuple[str, str]]:
    """Each model with each of its benchmarks that has synthetic data. A prefix such as `hf:` is no model yet."""
    return [
        (entry.name, benchmark)
        for entry in registry.models().values()
        if not entry.name.endswith(":")
        for benchmark in entry.benchmarks
        if registry.benchmark(benchmark).demo
    ]


def small_runs(chosen: list[tuple[str, str]], folder: Path) -> list[Run]:
    """Run these in an empty folder. A benchmark's first model, and any without weights, runs under each protocol."""
    write_config(folder)
    # The clips are too small to repay worker processes.
    write_bytes(folder / CONFIG, b"workers = 0\n" + read_bytes(folder / CONFIG))
    first = {benchmark: model for model, benchmark in reversed(pairs())}
    prepared, runs = cache(_prepare), []
    with chdir(folder), progress("Running the registered models", len(chosen)) as advance:
        for model, benchmark in chosen:
            for needed in _task_models(model):
                prepared(needed, next(iter(registry.model(needed).benchmarks)))
            split, checkpoint = prepared(model, benchmark)
            protocols = registry.benchmark(benchmark).load().protocols
            for protocol in protocols if first[benchmark] == model or not checkpoint else protocols[:1]:
                options: dict[str, Any] = {"benchmark": benchmark, "protocol": protocol, "runs": folder / "runs"}
                runs.append(harness.run(model, split, checkpoint=checkpoint, device="cpu", **options))
            advance(1)
    return runs


def _task_models(model: str) -> list[str]:
    """The other models that its settings name, as a translator's do."""
    values = [
        value if isinstance(value, list | tuple) else [value] for value in registry.model(model).settings.values()
    ]
    return [name for names in values for name in names if isinstance(name, str) and name in registry.models()]


def _prepare(model: str, benchmark: str) -> tuple[str, Path | None]:
    """Write the data. Returns a split with labels and, if the model needs one, a checkpoint."""
    entry = registry.benchmark(benchmark)
    with lossless():
        write_part(registry.load_object(str(entry.demo)), Path("data", entry.dataset).resolve(), tiny=True)
    splits = entry.load().splits
    split = next((split for split in splits if split.endswith("val")), splits[-1])
    return split, _checkpoint(model, benchmark, split) if registry.model(model).load().trains() else None


def _checkpoint(model: str, benchmark: str, split: str) -> Path:
    workspace, cls = Workspace.open(), registry.model(model).load()
    source, _ = model_on_benchmark(workspace, model, benchmark, split, "val", None)
    settings = source.settings()
    with seeded(0):
        network = cls(settings, to_builtins(cls.prepare(settings, source.setup(init="random"))))
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            parameter.copy_(_drawn(name, parameter.shape))
    path = workspace.checkpoints / slug(model, benchmark) / FILE
    save_untrained(path, network, source, "drawn from the tensors' names")
    return path


def save_untrained(path: Path, network: Model, source: ModelSource, start: str) -> None:
    """As a checkpoint of synthetic data that has seen no sample."""
    benchmark = source.open_benchmark()
    info = Info(
        model=source.entry.name,
        settings=to_builtins(asdict(network.settings)),
        assets=network.assets,
        seed=0,
        start=start,
        benchmark=benchmark.name,
        split=benchmark.sibling(source.split, "train"),
        edition=benchmark.edition,
        synthetic=True,
        seen={},
        precision="fp32",
        ranks=1,
    )
    save_checkpoint(path, network.state_dict(), info)


def _drawn(name: str, shape: torch.Size) -> torch.Tensor:
    """Values that keep a signal's size from layer to layer, so that every part of a network shows in its output."""
    noise = torch.from_numpy(np.asarray(2 * np.random.default_rng(seed_from(name)).random(shape) - 1))
    if len(shape) > 1:
        return noise * math.sqrt(3 / math.prod(shape[1:]))
    is_gain = name.endswith("weight") or math.prod(shape) == 1
    return is_gain + noise / 10
