"""The commands on every benchmark but EgoTaskQA, as whole processes: CPU time in start-up units, and peak memory.

`check` covers the scored split. Apart from the small models on the demo's data, the model computes nothing.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import harness
from harness import registry
from harness.challenges import CHALLENGES
from harness.synthetic.workspace import write_config, write_part
from perf import _annotations

Figures = Iterator[tuple[str, float, str]]

DATASETS: dict[Callable[[Path, int], None], dict[str, str | None]] = {
    _annotations.qaego4d: {"qaego4d": "simplevqa", "qaego4d-closed": None},
    _annotations.egoschema: {"egoschema": None},
    _annotations.state_change: {"pnr": "pnr-i3d", "oscc": "oscc-i3d"},
    _annotations.forecasting: {"lta": "lta-slowfast", "ar": "ar-slowfast"},
    _annotations.social: {"ttm": "ttm-bilstm", "lam": "lam-bilstm", "asd": "asd-talknet"},
}
"""Each writer with the benchmarks that read its files, and each benchmark with a model to train, if it has one."""
DEMO, REAL, TENFOLD = SIZES = "demo size", "real size", "ten times that"
GUESS, TRAINED = (f"{Path(__file__).with_name('_guess.py')}:{name}" for name in ("Guess", "TrainedGuess"))

# A process inherits its parent's peak memory, so a small one stands in between.
_METER = """import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6))"""


def cost(*command: object) -> tuple[float, float]:
    """The CPU seconds of a Python process and its workers, and the peak GB of the largest."""
    seconds, peak = subprocess.check_output([sys.executable, "-c", _METER, *map(str, command)]).split()
    return float(seconds), float(peak)


def commands(benchmark: str, small: str | None, size: str) -> Iterator[tuple[str, tuple[object, ...]]]:
    """Each command's name and arguments. A later one reads what an earlier one wrote."""
    split = "test" if benchmark.startswith("qaego4d") else "val"
    named = "--benchmark", benchmark
    scored = *named, "--split", split
    yield "check --quick", ("check", *scored, "--quick")
    if small and size != TENFOLD:
        yield "train", ("train", *named, "--model", small if size == DEMO else TRAINED, "--set", "epochs=1")
    if small and size == DEMO:
        yield "run, small model", ("run", *scored, "--model", small)
    yield "run", ("run", *scored, "--model", GUESS)
    if size == REAL:
        yield "run, reused", ("run", *scored, "--model", GUESS)
    yield "score", ("score", next(Path("runs").glob("Guess-*/predictions.jsonl")), *scored, "--name", "rival")
    yield "compare", ("compare", "Guess", "rival")
    yield "table", ("table",)
    yield "report", ("report",)
    if benchmark in CHALLENGES:
        yield "run on test", ("run", *named, "--split", "test", "--model", GUESS)
        yield "export", ("export", "Guess", "--out", "submission.json")
        yield "validate", ("validate", "submission.json", *named)


def measure(scratch: Path, device: str) -> Figures:
    unit = min(cost("-c", "import pandas, scipy.stats")[0] for _ in range(3))
    yield "one start-up unit", unit, "CPU s"
    write_config(scratch)
    for size in SIZES:
        for write, benchmarks in DATASETS.items():
            # Ten times the social tasks would be eight million test pictures and 2.5 GB of boxes.
            if size == TENFOLD and write is _annotations.social:
                continue
            entry = registry.benchmark(next(iter(benchmarks)))
            data = scratch / "data" / entry.dataset
            if size == DEMO:
                for benchmark in benchmarks:
                    write_part(registry.load_object(str(registry.benchmark(benchmark).demo)), data)
            else:
                write(data, 1 if size == REAL else 10)
            for benchmark, small in benchmarks.items():
                peaks = {}
                for name, arguments in commands(benchmark, small, size):
                    seconds, peaks[name] = cost("-m", "harness", *arguments)
                    yield f"{benchmark}, {size}: `{name}`", seconds / unit, "units"
                largest = max(peaks, key=peaks.__getitem__)
                yield f"{benchmark}, {size}: most memory, in `{largest}`", peaks[largest], "GB"
                shutil.rmtree("runs")
                harness.cache(clear=True)
            shutil.rmtree(data)
