"""`harness train`: train a model, and keep the epoch that validates best."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from harness.console import notice
from harness.engine.checkpoint import FILE, Checkpoint, Info, merge_seen, origin, refuse_if_seen
from harness.engine.feed import Feed, files_of, plain_views
from harness.engine.models import model_code, model_on_benchmark
from harness.engine.runtime import Runtime, seeded
from harness.engine.train import Training, saved_precision
from harness.errors import UsageError
from harness.files import slug, to_builtins
from harness.hashing import digest, file_stamp
from harness.media.store import MediaStore
from harness.runs.journal import locked
from harness.runs.scoring import is_labelled
from harness.settings import Recipe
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
    workspace = Workspace.open(runs)
    source, opened = model_on_benchmark(workspace, model, benchmark, split, "train", settings, data, edition=edition)
    name, split, recipe = source.entry.name, source.split, source.settings()
    if not source.entry.load().trains():
        raise UsageError(f"{name} has nothing to train. Go straight to `harness run --model {model}`.")
    if not isinstance(recipe, Recipe):
        raise UsageError(f"{name} has a loss, so its Settings must be a subclass of harness.settings.Recipe.")
    if split != opened.sibling(split, "train"):
        raise UsageError(f"{split} is held out for evaluation. Train on {opened.sibling(split, 'train')}.")
    runtime = Runtime.start(device, precision, distributed)
    samples = opened.samples(split)
    val_split = split.removesuffix("train") + "val"
    val = opened.samples(val_split) if val_split in opened.splits else []
    val = val if is_labelled(val) else []

    with seeded(seed):
        started = source.start(init.path if isinstance(init, Checkpoint) else init)
        refuse_if_seen(started.seen, f"The start of this training ({started.start})", opened, val_split, val)
        own = {sample.id: sample.content_key() for sample in samples}
        info = Info(
            model=name,
            settings=to_builtins(asdict(recipe)),
            assets=started.model.assets,
            seed=seed,
            start=str(started.start),
            benchmark=opened.name,
            split=split,
            edition=opened.edition,
            synthetic=opened.synthetic,
            seen=merge_seen(started.seen, {origin(opened, split): own}),
            precision=runtime.precision,
            ranks=runtime.ranks,
        )
        units = dict.fromkeys(unit for sample in (*samples, *val) for unit in sample.units)
        stamps = [file_stamp(file) for file in sorted(files_of(plain_views(started.model), units))]
        parts = info.settings, info.assets, started.weights, model_code(started.model), samples, val, stamps, precision
        title = slug(name, Path(opened.name).stem, split, f"seed{seed}")
        folder = runtime.from_leader(workspace.checkpoints / f"{title}-{digest(parts)[:8]}")

        with locked(folder) if runtime.leads else nullcontext():
            if runtime.from_leader((folder / FILE).exists()):
                if runtime.leads:
                    notice(f"Reusing the finished training in {folder}")
                    # `run` takes the newest checkpoint of a seed, and this is the one just asked for.
                    (folder / FILE).touch()
            else:
                info.precision = saved_precision(folder) or runtime.precision
                runtime = replace(runtime, precision=info.precision)
                network = started.model.to(runtime.device)
                if runtime.worth_compiling(len(samples) * recipe.epochs) if compile is None else compile:
                    network.compile_blocks()
                feed = Feed(network, MediaStore(workspace, runtime.local_ranks), runtime)
                Training(feed, opened, samples, val, info, folder).run()
            runtime.gather(None)
    return Checkpoint.open(folder / FILE)
