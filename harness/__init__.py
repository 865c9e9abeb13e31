"""Benchmark and leaderboard harness for egocentric video. Each command is a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.commands.ask import ask as ask
    from harness.commands.attach import attach as attach
    from harness.commands.cache import cache as cache
    from harness.commands.check import check as check
    from harness.commands.compare import compare as compare
    from harness.commands.dataset import dataset as dataset
    from harness.commands.demo import demo as demo
    from harness.commands.export import export as export
    from harness.commands.list import list as list
    from harness.commands.report import report as report
    from harness.commands.run import run as run
    from harness.commands.score import score as score
    from harness.commands.snapshot import snapshot as snapshot
    from harness.commands.table import table as table
    from harness.commands.train import train as train
    from harness.commands.validate import validate as validate

from harness.errors import HarnessError as HarnessError

__version__ = "0.1.0"

_COMMANDS = (
    *("list", "check", "train", "run", "score", "ask", "demo", "cache", "dataset"),
    *("compare", "table", "report", "snapshot", "export", "validate", "attach"),
)


def __getattr__(name: str) -> Any:
    # A command is imported on first use, so that none pays for another's libraries.
    if name not in _COMMANDS:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(f"harness.commands.{name}"), name)


def __dir__() -> tuple[str, ...]:
    return (*_COMMANDS, "HarnessError")
