"""Parity cases: what the official code computed from synthetic weights (see data/README.md)."""

import json
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import torch

from harness import registry
from harness.engine.checkpoint import Checkpoint
from harness.engine.models import ModelSource
from harness.workspace import Config, Workspace

DATA = Path(__file__).parent / "data"


def case(name):
    return json.loads((DATA / "parity" / f"{name}.json").read_text())


def build(specs):
    """One tensor per name: its listed values, or uniform noise seeded by the name."""
    return {name: _tensor(name, spec) for name, spec in specs.items()}


def _tensor(name, spec):
    if "values" in spec:
        values = np.reshape(spec["values"], spec["shape"])
    else:
        noise = np.random.RandomState(zlib.crc32(spec.get("same_as", name).encode()))
        values = noise.uniform(spec["low"], spec["high"], spec["shape"])
    return torch.from_numpy(np.asarray(values).astype(spec.get("dtype", "float32")))


def load_official(model, weights, folder, benchmark=None, data=None, split="val", **settings):
    """Save `weights` as an official file, and load it as `harness run --checkpoint` does."""
    path = folder / "official.pth"
    torch.save({"state_dict": weights}, path)
    entry = registry.model(model)
    name = benchmark or next(iter(entry.benchmarks))
    workspace = Workspace(folder, Config(), folder / "runs")
    source = ModelSource(workspace, entry, name, split, cache(lambda: workspace.benchmark(name, data)), settings)
    try:
        return source.load(Checkpoint.open(path), torch.device("cpu")).model
    finally:
        path.unlink()
