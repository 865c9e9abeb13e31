"""Whole processes on EgoTaskQA's layout at three sizes, with a miniature MFAS so that the engine's own cost shows."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

from harness.synthetic.workspace import write_config
from perf._shared import harness_seconds, startup_unit, write_egotaskqa

SIZES = {"demo size": 450, "real size": 10_153, "ten times that": 101_530}
SPLIT = "--split", "indirect"


def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    unit = startup_unit()
    yield "one start-up unit", unit, "s"
    for command in ("--help", "list"):
        yield f"`{command}`", min(harness_seconds(command) for _ in range(3)) / unit, "units"
    write_config(scratch)
    for size, count in SIZES.items():
        data = write_egotaskqa(scratch / "data/egotaskqa", {"train": 96, "val": 8, "test": count}, size=(64, 80))
        harness_seconds("train", "--model", "mfas", *SPLIT, "--set", "epochs=1", "--device", device)
        checkpoint = next(Path("runs/checkpoints").glob("mfas*"))
        run = "run", "--model", "mfas", *SPLIT, "--device", device, "--no-compile", "--checkpoint", checkpoint
        yield f"`run`, cold cache, {size}", harness_seconds(*run, "--runs", "cold"), "s"
        seconds, memory = seconds_and_peak(*run)
        yield f"`run`, warm cache, {size}", seconds, "s"
        yield f"`run`, peak memory with torch, {size}", memory, "GB"
        harness_seconds("run", "--model", "most-likely", *SPLIT)
        predictions = next(Path("runs").glob("mfas-*/predictions.jsonl"))
        commands = {
            "check --quick": ("check", "--benchmark", "egotaskqa", "--split", "indirect", "--quick"),
            "score": ("score", predictions, "--benchmark", "egotaskqa", *SPLIT, "--runs", "scored"),
            "compare": ("compare", "mfas", "most-likely"),
            "table": ("table",),
            "report": ("report",),
        }
        for name, arguments in commands.items():
            yield f"`{name}`, {size}", harness_seconds(*arguments) / unit, "units"
        if size == "demo size":
            yield "`ask`", harness_seconds("ask", data / "source0.mp4", "What is it?", "--model", "mfas"), "s"
        for folder in ("data", "runs", "cold", "scored"):
            shutil.rmtree(folder)


def seconds_and_peak(*arguments: object) -> tuple[float, float]:
    started = perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "harness", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, process.args)
    return perf_counter() - started, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
