"""Commands that work on finished runs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.options import Json, Runs, print_json

app = typer.Typer()

Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[RUN]...", help="Run folders or model names. [default: all]", show_default=False),
]
OnBenchmark = Annotated[str | None, typer.Option(metavar="B", help="Only runs on this benchmark.")]
OnSplit = Annotated[str | None, typer.Option(metavar="S", help="Only runs on this split.")]
OnProtocol = Annotated[str | None, typer.Option(metavar="P", help="Only runs under this protocol.")]
Cited = Annotated[bool, typer.Option(help="Show the published rows too.")]


@app.command()
def compare(
    names: Annotated[
        list[str],
        typer.Argument(metavar="RUN RUN...", help="A run's folder, or a model name that stands for its seeds."),
    ],
    benchmark: OnBenchmark = None,
    split: OnSplit = None,
    protocol: OnProtocol = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Test only this metric.")] = None,
    slices: Annotated[bool, typer.Option("--slices", help="Show question types for more than two runs too.")] = False,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Test whether one model is really better than another."""
    result = harness.compare(*names, benchmark=benchmark, split=split, protocol=protocol, metric=metric, runs=runs)
    if as_json:
        print_json(result.document())
    else:
        typer.echo(result.text(slices))


@app.command()
def table(
    names: Names = None,
    format: Annotated[
        str | None,
        typer.Option(metavar="F", help="markdown, latex, csv or text. [default: text on a terminal, else markdown]"),
    ] = None,
    layout: Annotated[str | None, typer.Option(metavar="L", help="main, ablation or slices. [default: all]")] = None,
    benchmark: OnBenchmark = None,
    split: OnSplit = None,
    protocol: OnProtocol = None,
    cited: Cited = True,
    ours: Annotated[str | None, typer.Option(metavar="ROW", help="Whose lead to show. [default: your best]")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write to this file, or every format into this folder.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Fail if --out, or else results/, is stale.")] = False,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Make the papers' tables, with your runs beside the published rows."""
    from harness.reporting.formats import as_text, facts

    tables = harness.table(
        *names or [],
        benchmark=benchmark,
        split=split,
        protocol=protocol,
        layout=layout,
        cited=cited,
        ours=ours,
        runs=runs,
    )
    if check or out:
        files = tables.check(out or "results", format) if check else tables.save(out or "results", format)
        _done("Up to date:" if check else "Wrote", files, as_json)
    elif as_json:
        print_json(facts(tables.tables))
    elif format in (None, "text") and sys.stdout.isatty():
        typer.echo(as_text(tables.tables, styled=True), nl=False)
    else:
        typer.echo(tables.render(format or "markdown"), nl=False)


@app.command()
def report(
    names: Names = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    frames: Annotated[bool, typer.Option("--frames", help="Embed what the models saw: licensed data.")] = False,
    samples: Annotated[int, typer.Option(metavar="N", help="How many samples of each split show their frames.")] = 24,
    benchmark: OnBenchmark = None,
    split: OnSplit = None,
    protocol: OnProtocol = None,
    cited: Cited = True,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Write the leaderboard as one page that works offline."""
    chosen = {"benchmark": benchmark, "split": split, "protocol": protocol}
    page = harness.report(*names or [], out=out, frames=frames, samples=samples, cited=cited, runs=runs, **chosen)
    _done("Wrote", [page], as_json)


@app.command()
def snapshot(
    update: Annotated[bool, typer.Option("--update", help="Rewrite the committed values.")] = False,
    file: Annotated[Path, typer.Option("--file", metavar="FILE", help="The committed values.")] = Path(
        "results/snapshot.json"
    ),
    registered: Annotated[
        bool, typer.Option("--registered", help="Make a new file cover every registered model, not your runs.")
    ] = False,
    model: Annotated[str | None, typer.Option(metavar="M", help="Only this model.")] = None,
    benchmark: OnBenchmark = None,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Fail if a score or a model's output has moved."""
    drift = harness.snapshot(file, update=update, registered=registered, model=model, benchmark=benchmark, runs=runs)
    if as_json:
        print_json({"holds": drift.holds, **vars(drift)})
    else:
        typer.echo(drift)
    raise typer.Exit(0 if drift.holds else 1)


def _done(what: str, files: list[Path], as_json: bool) -> None:
    if as_json:
        print_json({"files": files})
    else:
        typer.echo(f"{what} {', '.join(map(str, files))}")
