"""Parity cases: what the official code computed from synthetic weights (see data/README.md)."""

import json
import zlib
from pathlib import Path

import numpy as np
import torch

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
