"""`harness demo`: a workspace of synthetic data, taken from training to tables, a page and submissions."""

import shlex
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

import harness
from harness import registry
from harness.challenges import CHALLENGES
from harness.commands.compare import Comparisons
from harness.commands.table import Tables
from harness.console import notice
from harness.errors import HarnessError, UsageError
from harness.runs.find import differences
from harness.runs.record import Record, Run
from harness.synthetic.part import DemoPart, Step
from harness.synthetic.workspace import write_config, write_part
from harness.workspace import PathLike, Workspace


@dataclass
class Demo:
    folder: Path
    runs: list[Run] = field(default_factory=list)
    tables: list[Tables] = field(default_factory=list)
    comparisons: list[Comparisons] = field(default_factory=list)
    submissions: list[Path] = field(default_factory=list)
    page: Path | None = None
    commands: list[str] = field(default_factory=list)
    """For each benchmark, the command that runs its leading model in `folder`."""


def demo(folder: PathLike = "demo", benchmark: str = "egotaskqa") -> Demo:
    """Build the demo of one benchmark, or of `all`. It needs no network; calling it again goes on or adds to it."""
    everything = [entry for entry in registry.benchmarks().values() if entry.demo]
    entries = everything if benchmark == "all" else [registry.benchmark(benchmark)]
    if not all(entry.demo for entry in entries):
        raise UsageError(f"{benchmark} has no demo. Choose from: all, {', '.join(each.name for each in everything)}.")
    result = Demo(Path(folder).resolve())
    write_config(result.folder)
    with chdir(result.folder):
        workspace = Workspace.open()
        done: dict[str, list[Run]] = {}
        for entry in entries:
            part: DemoPart = registry.load_object(str(entry.demo))
            notice(f"Writing synthetic {entry.name} data")
            write_part(part, Path("data", entry.dataset).resolve())
            for step in part.steps:
                if repr(step) not in done:
                    done[repr(step)] = _perform(step)
            runs = [run for step in part.steps for run in done[repr(step)] if step.benchmark == entry.name]
            _conclude(entry.name, part, runs, result)
        result.runs = [Run(run.folder.resolve(), run.record) for runs in done.values() for run in runs]
        result.page = harness.report(frames=True, runs=workspace.runs).resolve()
    return result


def _perform(step: Step) -> list[Run]:
    checkpoint = None
    if registry.model(step.model).load().trains():
        family = step.splits[0] if step.splits and step.splits[0] not in ("val", "test") else "train"
        checkpoint = harness.train(step.model, family, benchmark=step.benchmark, settings=step.settings)
    return [
        harness.run(step.model, split, benchmark=step.benchmark, checkpoint=checkpoint, settings=step.settings)
        for split in step.splits
    ]


def _conclude(benchmark: str, part: DemoPart, runs: list[Run], result: Demo) -> None:
    result.tables += [harness.table(benchmark=benchmark, layout=layout, cited=False) for layout in part.layouts]
    scored = [run for run in runs if run.metrics]
    named = {run.record.model: run for run in reversed(scored)}
    leader = part.rivals[0] if part.rivals else scored[-1].record.model
    result.commands.append(_run_command([run.record for run in scored if run.record.model == leader]))
    if part.rivals:
        result.comparisons.append(harness.compare(*(named[model] for model in part.rivals)))
    for run in runs:
        if not run.metrics and benchmark in CHALLENGES:
            path = harness.export(run, Path("submissions", benchmark, f"{run.record.model}.json")).path
            if not (verdict := harness.validate(path, benchmark)).valid:
                raise HarnessError(str(verdict))
            result.submissions.append(path.resolve())


def _run_command(variants: list[Record]) -> str:
    """The shortest command for the first of one model's runs."""
    first = variants[0]
    words = ["harness", "run", "--model", first.model, "--split", first.split.removesuffix("/test")]
    if first.benchmark != next(iter(registry.model(first.model).benchmarks)):
        words += ["--benchmark", first.benchmark]
    for pair in differences([record.settings for record in variants])[0].split():
        words += ["--set", pair]
    return shlex.join(words)
