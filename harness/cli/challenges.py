"""The commands for challenge submissions."""

from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.options import Data, Edition, Json, Runs, print_json

app = typer.Typer()


@app.command()
def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's folder, or a model's name for its test run.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .json file to write; .csv for EgoSchema on Kaggle.")],
    benchmark: Annotated[str | None, typer.Option(help="Which of a model's runs, if it has several.")] = None,
    split: Annotated[str | None, typer.Option(help="Which of a model's runs. [default: test]")] = None,
    data: Data = None,
    runs: Runs = None,
    json: Json = False,
) -> None:
    """Write a run as the file that its challenge takes, and say where to upload it."""
    exported = harness.export(run, out, benchmark=benchmark, split=split, data=data, runs=runs)
    (print_json if json else typer.echo)(exported)


@app.command()
def validate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A submission, written by any program.")],
    benchmark: Annotated[str, typer.Option(help="ttm, lam, pnr, oscc, lta or egoschema.")],
    split: Annotated[str, typer.Option(help="A labelled split can be rehearsed.")] = "test",
    data: Data = None,
    edition: Edition = None,
    json: Json = False,
) -> None:
    """Check a submission file against the annotations, offline."""
    validation = harness.validate(file, benchmark, split, data=data, edition=edition)
    (print_json if json else typer.echo)(validation)
    if not validation.valid:
        raise typer.Exit(1)
