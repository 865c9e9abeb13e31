"""The command line: parse, call the API, print."""

import sys
from typing import Annotated

import typer

import harness
from harness.cli import analysis, challenges, models
from harness.errors import HarnessError
from harness.memory import collecting_rarely

app = typer.Typer(
    help="Benchmarks and leaderboards for egocentric video.",
    epilog="New here? Start with: harness demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (models, analysis, challenges):
    app.add_typer(module.app)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"ego-harness {harness.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@collecting_rarely()
def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="harness")
    except (HarnessError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(getattr(error, "exit_status", 1))
