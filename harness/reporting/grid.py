"""A finished table, before it is written in any format. All its strings are plain text."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Cell:
    text: str = ""
    place: int = 0
    """1 is bold and 2 underlined."""
    spread: str = ""
    mark: str = ""
    facts: dict[str, Any] | None = None
    """A score's line in the CSV file."""


@dataclass(frozen=True)
class Heading:
    name: str
    group: str = ""
    """Neighbouring columns of one group stand under it."""
    numeric: bool = True


@dataclass(frozen=True)
class Block:
    title: str
    rows: list[list[Cell]]


@dataclass(frozen=True)
class Table:
    layout: str
    title: str
    headings: list[Heading]
    blocks: list[Block]
    notes: list[str] = field(default_factory=list)
