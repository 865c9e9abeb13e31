"""The checkpoint of a full-size model with random weights."""

from pathlib import Path

from harness.engine.models import model_on_benchmark
from harness.reporting.registered import save_untrained
from harness.workspace import Workspace


def untrained(name: str, data: Path, split: str = "train", **settings: object) -> Path:
    source, _ = model_on_benchmark(Workspace.open(), name, None, split, "train", settings, data)
    path = data / f"{name}.safetensors"
    save_untrained(path, source.start("random").model, source, "random")
    return path
