"""The checkpoint of a full-size model with random weights."""

from pathlib import Path

from harness.engine.checkpoint import Info, save_checkpoint
from harness.engine.models import model_on_benchmark
from harness.files import to_builtins
from harness.workspace import Workspace


def untrained(name: str, data: Path, split: str = "train", **settings: object) -> Path:
    source, benchmark = model_on_benchmark(Workspace.open(), name, None, split, "train", settings, data)
    model = source.start("random").model
    info = Info(
        model=name,
        settings=to_builtins(model.settings),
        assets=model.assets,
        seed=0,
        start="random",
        benchmark=benchmark.name,
        split=source.split,
        edition=benchmark.edition,
        synthetic=True,
        seen={},
        precision="fp32",
        ranks=1,
    )
    path = data / f"{name}.safetensors"
    save_checkpoint(path, model.state_dict(), info)
    return path
