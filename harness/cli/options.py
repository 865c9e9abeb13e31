"""Options and output that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from harness.errors import UsageError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Runs = Annotated[Path | None, typer.Option(metavar="DIR", help="Where runs and checkpoints are. [default: ./runs]")]
Data = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The download, as it came. [default: from harness.toml]")
]
Edition = Annotated[
    str | None, typer.Option(metavar="E", help="The question set or version, if the data holds several.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the model. Repeatable."),
]


def parse_overrides(pairs: list[str] | None) -> dict[str, str]:
    settings = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--set takes key=value, and {pair!r} has no '='.")
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings


def print_json(document: object) -> None:
    from harness.files import to_json

    typer.echo(to_json(document).decode())
