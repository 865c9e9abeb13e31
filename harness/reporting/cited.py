"""The published figures that ship with the harness, read from `cited.toml`."""

import tomllib
from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct

from harness import registry


class CitedRow(Struct, forbid_unknown_fields=True):
    model: str
    """The name that `harness run` knows it by, or would."""
    label: str
    scores: list[float]
    """In the order of the block's columns. A short list lacks the last ones."""
    start: str = ""
    source: str = ""
    """Where it differs from the block's."""
    only_in: str = ""
    """The one layout that shows the row."""
    traits: dict[str, str] = {}


class CitedBlock(Struct, forbid_unknown_fields=True):
    benchmark: str
    split: str
    source: str
    columns: list[str]
    """`metric` or `metric:slice`."""
    decimals: int
    rows: list[CitedRow]
    sizes: list[int] = []
    """The sample counts of the question set that was scored. Empty where only a server holds the labels."""


class _Cited(Struct, forbid_unknown_fields=True):
    blocks: list[CitedBlock]


@cache
def cited_blocks() -> list[CitedBlock]:
    text = files(__package__).joinpath("cited.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), _Cited).blocks


def cited_only() -> dict[str, tuple[str, list[str]]]:
    """The models that appear in tables but cannot be run here: name -> (printed name, benchmarks)."""
    found: dict[str, tuple[str, list[str]]] = {}
    for block in cited_blocks():
        for row in block.rows:
            if row.model not in registry.models():
                benchmarks = found.setdefault(row.model, (row.label.removesuffix(" (rerun)"), []))[1]
                if block.benchmark not in benchmarks:
                    benchmarks.append(block.benchmark)
    return found
