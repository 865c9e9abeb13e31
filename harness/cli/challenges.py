"""The commands for challenge submissions."""

from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.options import Data, Edition, Json, Runs, print_json
from harness.errors import UsageError

app = typer.Typer()

TestRun = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder, or a model's name for its test run.")]
OnBenchmark = Annotated[str | None, typer.Option(metavar="B", help="Which of a model's runs, if it has several.")]


@app.command()
def export(
    run: TestRun,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .json file to write; .csv for EgoSchema on Kaggle.")],
    benchmark: OnBenchmark = None,
    split: Annotated[str | None, typer.Option(metavar="S", help="Give val to rehearse. [default: test]")] = None,
    data: Data = None,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Write a run as its challenge's submission file. Nothing is uploaded."""
    exported = harness.export(run, out, benchmark=benchmark, split=split, data=data, runs=runs)
    (print_json if as_json else typer.echo)(exported)


@app.command()
def validate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A submission, written by any program.")],
    benchmark: Annotated[str, typer.Option(metavar="B", help="ttm, lam, pnr, oscc, lta or egoschema.")],
    split: Annotated[str, typer.Option(metavar="S", help="Give val to rehearse.")] = "test",
    data: Data = None,
    edition: Edition = None,
    as_json: Json = False,
) -> None:
    """Check a submission file against the annotations, offline."""
    validation = harness.validate(file, benchmark, split, data=data, edition=edition)
    (print_json if as_json else typer.echo)(validation)
    if not validation.valid:
        raise typer.Exit(1)


@app.command()
def attach(
    run: TestRun,
    scores: Annotated[list[str], typer.Argument(metavar="METRIC=SCORE...", help="Such as map=57.52.")],
    benchmark: OnBenchmark = None,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Keep a challenge server's score with a test run, for the tables."""
    if not all("=" in score for score in scores):
        raise UsageError("Write each score as metric=value, such as map=57.52.")
    given = {name: value for name, _, value in (score.partition("=") for score in scores)}
    folder = harness.attach(run, given, benchmark=benchmark, runs=runs).folder
    if as_json:
        print_json({"run": folder.resolve()})
    else:
        typer.echo(f"Attached to {folder}")
