"""What the commands that run models print."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import typer

from harness import registry
from harness.cli.options import print_json

if TYPE_CHECKING:
    from harness.commands.demo import Demo
    from harness.engine.checkpoint import Checkpoint
    from harness.runs.record import Run


def _leads() -> bool:
    return os.environ.get("RANK", "0") == "0" or os.environ.get("WORLD_SIZE", "1") == "1"


def print_catalogue(rows: Sequence[dict[str, Any]]) -> None:
    width = max(len(row["name"]) for row in rows)
    groups: dict[str, list[str]] = {}
    for row in rows:
        models = f"Models for {', '.join(row.get('benchmarks', []))}"
        heading = {"model": models, "cited": "Models that cannot be run here", "benchmark": "Benchmarks"}[row["kind"]]
        groups.setdefault(heading, []).append(f"  {row['name']:{width}}  {row['summary']}")
    typer.echo("\n\n".join("\n".join([typer.style(heading, bold=True), *lines]) for heading, lines in groups.items()))


def print_checkpoint(checkpoint: Checkpoint, as_json: bool) -> None:
    info = checkpoint.info
    if info is None or not _leads():
        return
    if as_json:
        print_json({"checkpoint": checkpoint.path, "epoch": info.epoch, "metrics": info.metrics, "start": info.start})
        return
    scores = "".join(f", validation {name} {score:.4g}" for name, score in info.metrics.items() if score is not None)
    typer.echo(f"Kept epoch {info.epoch}{scores}{' (synthetic data)' * info.synthetic}: {checkpoint.path}")


def print_runs(runs: Sequence[Run], as_json: bool) -> None:
    if not _leads():
        return
    if not as_json:
        typer.echo("\n\n".join(map(_summary, runs)))
        return
    shown = ("model", "seed", "benchmark", "split", "protocol", "edition", "synthetic", "n", "unreadable")
    documents = [
        {"run": run.folder.resolve()}
        | {key: getattr(run.record, key) for key in (*shown, "metrics", "slices", "remarks")}
        for run in runs
    ]
    print_json(documents[0] | ({"runs": documents} if len(runs) > 1 else {}))


def _summary(run: Run) -> str:
    record = run.record
    facts = [f"{record.protocol} protocol", f"edition {record.edition}", f"seed {record.seed}"]
    lines = [typer.style(f"{record.model} on {record.benchmark} {record.split}", bold=True), ", ".join(facts)]
    lines += ["Synthetic data: these scores say nothing about the real benchmark."] * record.synthetic
    if record.metrics:
        lines += ["", _scores(run), ""]
    else:
        lines.append(f"{record.n:,} predictions. The labels are hidden: make a submission with `harness export`.")
    lines += [f"{record.unreadable:,} unreadable samples are scored as wrong."] * bool(record.unreadable)
    return "\n".join([*lines, *record.remarks, f"Saved in {run.folder}"])


def _scores(run: Run) -> str:
    """A row per slice, under the benchmark's headings for them if it has any."""
    from tabulate import tabulate

    record, metrics = run.record, run.metric_definitions()
    headings = registry.benchmark(record.benchmark).load().slices
    rows, above = [], None
    for name, scores in [*record.slices.items(), ("all", {"n": record.n, **record.metrics})]:
        heading = headings.get(name, "")
        cells = ["n/a" if (s := scores.get(key)) is None else f"{s:.{m.decimals}f}" for key, m in metrics.items()]
        rows.append([heading if heading != above else "", name, f"{scores['n']:,}", *cells])
        above = heading
    if not any(row[0] for row in rows):
        rows = [row[1:] for row in rows]
    numbers = ["n", *metrics]
    align = ["left"] * (len(rows[0]) - len(numbers)) + ["right"] * len(numbers)
    return tabulate(rows, numbers, disable_numparse=True, colalign=align)


def print_demo(demo: Demo) -> None:
    for result in (*demo.tables, *demo.comparisons):
        typer.echo(f"\n{result}")
    typer.echo()
    for path in demo.submissions:
        typer.echo(f"Valid submission: {path}")
    typer.echo(f"Leaderboard: {demo.page}")
    typer.echo(f"Next:  cd {shlex.quote(os.path.relpath(demo.folder))} && {demo.commands[0]}")
