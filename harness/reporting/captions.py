"""What a reader must be told about a table or a leaderboard."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.reporting import papers, wording
from harness.reporting.boards import Board
from harness.reporting.grid import Table
from harness.splits import part
from harness.stats.inference import FEW_RECORDINGS

BEHIND, INTERVAL, RANK = "▽", "95% interval", "Rank"


def captioned(table: Table, boards: Sequence[Board]) -> Table:
    """With the benchmark in its title, and a note for each sign that it uses."""
    name = wording.benchmark_title(boards[0].benchmark)
    title = f"Synthetic {name} {table.title}" if boards[0].synthetic else f"{name} {table.title}"
    return replace(table, title=title, notes=[*table.notes, *_legend(table, boards[0]), *caveats(boards)])


def _legend(table: Table, board: Board) -> Iterator[str]:
    cells = [cell for block in table.blocks for row in block.rows for cell in row]
    words = {cell.text for cell in cells} | {heading.name for heading in table.headings}
    if any(cell.place for cell in cells):
        yield "Best in bold and second underlined, within one split and block."
    if any(cell.spread for cell in cells):
        yield "± is the standard deviation over seeds."
    if INTERVAL in words:
        yield f"The interval is for overall {wording.metric_title(board.headline.metric)}, over recordings and seeds."
    if RANK in words:
        yield "Rank is the range that paired tests leave open among the measured rows."
    if any(cell.mark for cell in cells):
        yield f"{BEHIND} Significantly worse than the best measured row (Holm, 5%)."
    if table.layout == "ablation":
        yield papers.MODULES_NOTE


def caveats(boards: Sequence[Board]) -> Iterator[str]:
    """What holds of the rows in any layout."""
    entries = [entry for board in boards for entry in board.entries]
    origins = {entry.origin for entry in entries}
    if any(papers.DAGGER in entry.label for entry in entries):
        yield papers.DAGGER_NOTE
    yield from _sources(boards)
    if "cited only" in origins:
        yield "Cited only: the harness cannot run that model."
    if any("(rerun)" in entry.label for entry in entries):
        yield "Rerun: run again by the authors of the cited paper."
    if "server" in origins:
        yield "Server: a challenge server's score, as attached by the user."
    if any(entry.unreadable for entry in entries):
        yield "Unreadable samples are scored as wrong."
    measured = ([run.record for entry in board.measured for run in entry.runs] for board in boards)
    yield from dict.fromkeys(note for records in measured for note in wording.mismatches(records))
    estimates = (e.method.estimate(board.headline) for board in boards for e in board.entries if e.method)
    if any(estimate and estimate.recordings < FEW_RECORDINGS for estimate in estimates):
        yield f"Under {FEW_RECORDINGS} recordings: intervals and tests are rough."
    if boards[0].synthetic:
        yield wording.SYNTHETIC


def _sources(boards: Sequence[Board]) -> Iterator[str]:
    cited = [(board, entry) for board in boards for entry in board.entries if entry.source]
    for position, source in enumerate(dict.fromkeys(entry.source for _, entry in cited)):
        (board, entry), *others = (row for row in cited if row[1].source == source)
        subject = entry.label if position and not others else f"Cited {part(board.split)} rows"
        yield f"{subject}: from {source}."
