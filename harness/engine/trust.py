"""A checkpoint's settings may name Python files, such as a translator's task models. It cannot vouch for them."""

import shlex
from pathlib import Path

from msgspec.structs import asdict

from harness.errors import HarnessError
from harness.settings import Settings


def refuse_unnamed_code(checkpoint: Path, settings: Settings, named: Settings, runs: Path) -> None:
    """`settings` would build the checkpoint's model, and `named` are the user's own. What lies in `runs` is theirs."""
    if checkpoint.resolve().is_relative_to(runs.resolve()):
        return
    trusted = {name for value in asdict(named).values() for name in _classes(value)}
    for key, value in asdict(settings).items():
        if unnamed := _classes(value) - trusted:
            raise HarnessError(
                f"{checkpoint} would run the Python code of {', '.join(sorted(unnamed))}. If you trust that code, "
                f"name it yourself: --set {shlex.quote(key + '=' + ','.join(_items(value)))}"
            )


def _items(value: object) -> list[str]:
    return [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]


def _classes(value: object) -> set[str]:
    """Each `file.py:Class`, without any `=checkpoint` after it."""
    return {name for item in _items(value) if ".py:" in (name := item.partition("=")[0])}
