"""`harness train`: train a model, and keep the epoch that validates best."""

from collections.abc import Mapping
from typing import Any

from harness import registry
from harness.engine.checkpoint import Checkpoint
from harness.errors import UsageError
from harness.workspace import PathLike, Workspace


def train(
    model: str,
    split: str = "train",
    *,
    benchmark: str | None = None,
    data: PathLike | None = None,
    runs: PathLike | None = None,
    edition: str | None = None,
    seed: int = 0,
    init: PathLike | Checkpoint | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    precision: str | None = None,
    compile: bool | None = None,
    distributed: bool = False,
) -> Checkpoint:
    """Train a model, and return its checkpoint. Repeating a call resumes or reuses that training.

    `init` is a checkpoint (ours or an official file), `random`, or a name that the model offers, such as `imagenet`.
    """
    workspace, entry = Workspace.open(runs), registry.model(model)
    opened = workspace.benchmark_for(entry, benchmark, data, "default", edition)
    split = opened.full_split(split, "train")
    if split != opened.sibling(split, "train"):
        raise UsageError(f"{split} is held out for evaluation. Train on {opened.sibling(split, 'train')}.")
    if not entry.load().trains():
        raise UsageError(f"{entry.name} has nothing to train. Go straight to `harness run --model {model}`.")

    # These import torch, which a message about a name or the data should not wait for.
    from harness.engine.fitting import Fitting
    from harness.engine.models import ModelSource
    from harness.engine.runtime import Runtime

    source = ModelSource.on(workspace, entry, opened, split, settings)
    runtime = Runtime.start(device, precision, distributed)
    start = init.path if isinstance(init, Checkpoint) else init
    return Fitting(source, opened, runtime, seed, start, precision, compile).run()
