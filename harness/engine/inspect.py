"""What a model saw of a sample: its frames, and the cells that it selected."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from harness.engine.checkpoint import Checkpoint
from harness.engine.feed import Feed, all_read, plain_views
from harness.engine.models import model_on_benchmark
from harness.engine.runtime import Runtime
from harness.errors import HarnessError
from harness.media.store import MediaStore
from harness.model import Model
from harness.runs.record import Run
from harness.samples import Unit
from harness.workspace import Workspace


@dataclass(frozen=True)
class Seen:
    frames: np.ndarray
    """RGB bytes [frames, height, width, 3]."""
    selection: np.ndarray | None
    """Booleans [frames, rows, columns]."""


def look(feed: Feed, unit: Unit) -> Seen | None:
    """None for a model that sees no pictures."""
    arrays = (view.pictures(feed.store.load(view, unit, None)) for view in plain_views(feed.model))
    frames = next((pictures for pictures in arrays if pictures is not None), None)
    if frames is None:
        return None
    if type(feed.model).selection is Model.selection:
        return Seen(frames, None)
    (inputs,) = map(all_read, feed.batches([[(unit, None)]]))
    with torch.no_grad(), feed.runtime.computing():
        selection = feed.model.selection(feed.encode(inputs, 1)[0])
    return Seen(frames, None if selection is None else selection.cpu().numpy())


def seen(run: Run, sample_ids: Iterable[str]) -> dict[str, Seen]:
    """For each sample, what the run's model saw of its last unit. It needs the run's checkpoint and videos."""
    record, workspace = run.record, Workspace.open(run.folder.parent)
    if record.from_file:
        raise HarnessError(f"{run.folder} was scored from a file, so what its model saw is not known.")
    names_code = ".py:" in str((record.target, record.benchmark, record.settings))
    if names_code and not run.folder.resolve().is_relative_to(Workspace.open().runs.resolve()):
        raise HarnessError(
            f"{run.folder} names Python files, which showing its frames would run. If you trust them, "
            f"set runs = '{run.folder.parent}' in harness.toml."
        )
    model = record.target or record.model
    source, benchmark = model_on_benchmark(
        workspace, model, record.benchmark, record.split, "test", record.settings, run.data, edition=record.edition
    )
    runtime = Runtime.start()
    loaded = source.load(Checkpoint.open(run.checkpoint) if run.checkpoint else None, runtime.device)
    if loaded.weights != record.hashes["weights"]:
        raise HarnessError(f"{run.checkpoint or model} has changed since {run.folder} was made. Run it again.")
    feed = Feed(loaded.model, MediaStore(workspace), runtime)
    wanted = set(sample_ids)
    units = {each.id: each.units[-1] for each in benchmark.samples(record.split) if each.id in wanted and each.units}
    looks = {unit: look(feed, unit) for unit in set(units.values())}
    return {id: found for id, unit in units.items() if (found := looks[unit])}
