"""`harness run`: evaluate a model on a split."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from harness import registry
from harness.console import notice
from harness.engine.checkpoint import Checkpoint
from harness.errors import UsageError
from harness.runs.record import Run
from harness.splits import family
from harness.workspace import PathLike, Workspace


def run(
    model: str,
    split: str,
    *,
    benchmark: str | None = None,
    checkpoint: PathLike | Checkpoint | None = None,
    data: PathLike | None = None,
    runs: PathLike | None = None,
    protocol: str = "default",
    edition: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    compile: bool | None = None,
    unreadable_as_wrong: bool = False,
    distributed: bool = False,
) -> Run:
    """Evaluate a model, and return its finished run. Repeating a call resumes or reuses that run.

    Without `checkpoint`, it takes what was trained in this workspace. If that is several seeds, it runs each,
    returns the first and holds the rest in `other_seeds`. `distributed` shares the work among torchrun's ranks.
    """
    if batch_size is not None and batch_size < 1:
        raise UsageError("The batch size must be at least 1.")
    workspace, entry = Workspace.open(runs), registry.model(model)
    opened = workspace.benchmark_for(entry, benchmark, data, protocol, edition)
    split = opened.full_split(split, "test")

    # These import torch, which a message about a name or the data should not wait for.
    from harness.engine.models import ModelSource, edition_for
    from harness.engine.recording import Recording
    from harness.engine.runtime import Runtime

    source = ModelSource.on(workspace, entry, opened, split, settings)
    checkpoints: list[Checkpoint | None]
    if checkpoint is not None:
        checkpoints = [Checkpoint.open(checkpoint)]
    elif entry.load().trains():
        checkpoints = [*source.checkpoints(family(split), seed, edition)]
    else:
        checkpoints = [None]
    runtime = Runtime.start(device, precision, distributed)

    def evaluate(chosen: Checkpoint | None) -> Run:
        if chosen and checkpoint is None and runtime.leads:
            notice(f"Using {chosen.path}")
        fitting = edition_for(source, opened, chosen, edition) if chosen else opened
        fitted = replace(source, open_benchmark=lambda: fitting)
        loaded = fitted.load(chosen, runtime.device, seed)
        return Recording(fitted, fitting, loaded, runtime, precision, batch_size, compile, unreadable_as_wrong).run()

    first, *others = map(evaluate, checkpoints)
    first.other_seeds = tuple(others)
    return first
