"""Boards in the papers' layouts: a row per method (`main`, `ablation`) or per question type (`slices`)."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from statistics import mean
from typing import Any, TypeVar

from harness.reporting import papers, wording
from harness.reporting.boards import Board, Entry, Score, Standing
from harness.reporting.captions import BEHIND, INTERVAL, RANK, captioned
from harness.reporting.grid import Block, Cell, Heading, Table
from harness.splits import family, part
from harness.stats.method import ALL, Column

LAYOUTS = ("main", "ablation", "slices")
CHECK = "✓"

T = TypeVar("T")
Row = dict[Heading, Cell]


def tables(boards: Sequence[Board], layouts: Sequence[str], ours: str | None = None) -> Iterator[Table]:
    # Synthetic scores never share a table with real ones.
    for same in _grouped(boards, lambda board: (board.benchmark, board.synthetic)):
        whole = [board.only([entry for entry in board.entries if not entry.only_in]) for board in same]
        if "main" in layouts:
            yield _by_method("main", whole, _video)
        if "ablation" in layouts and (ablated := [found for board in same if (found := _ablation(board))]):
            yield _by_method("ablation", ablated, _modules)
        if "slices" in layouts:
            yield from (_by_slice(board, ours) for board in whole if board.slices)


def main_columns(board: Board) -> dict[str, Column]:
    keys = papers.COLUMNS.get(board.benchmark, [(name, ALL) for name in board.metrics])
    columns = [Column(board.metrics[name], tag) for name, tag in keys]
    if any(column.slice for column in columns):
        return {column.slice.capitalize() or "All": column for column in columns}
    return {wording.metric_title(column.metric): column for column in columns}


def _by_method(layout: str, boards: Sequence[Board], traits: Callable[[Board, Entry], dict[str, str]]) -> Table:
    """Splits such as `direct/test` and `indirect/test` stand side by side; other conditions get their own block."""
    blocks = {}
    for alike in _grouped(boards, _block_key):
        sections = papers.SECTIONS.get(alike[0].benchmark, {}) if layout == "main" else {}
        for section in [*sections, ""]:
            within = [
                board.only([entry for entry in board.entries if papers.kind_of(entry.model, sections) == section])
                for board in alike
            ]
            terms = dict.fromkeys(board.terms for board in alike if board.measured) or [alike[0].terms]
            title = ", ".join(filter(None, [f"{part(alike[0].split).capitalize()} split", *terms, section]))
            blocks[title] = _method_rows(within, traits)

    rows = [row for block in blocks.values() for row in block]
    families = sorted({_family(board) for board in boards})
    scores = [Heading(name, group) for group in families for name in [*main_columns(boards[0]), INTERVAL, RANK]]
    others = [heading for heading in dict.fromkeys(heading for row in rows for heading in row) if heading not in scores]
    headings = [h for h in others + scores if _worth_showing(h.name, (row.get(h, Cell()).text for row in rows))]
    title = "ablation" if layout == "ablation" else "results"
    if "All" in main_columns(boards[0]):
        title += f" ({wording.metric_title(boards[0].headline.metric)})"
    grid = [
        Block(name, [[row.get(h, Cell(wording.NONE if h in scores else "")) for h in headings] for row in block])
        for name, block in blocks.items()
        if block
    ]
    return captioned(Table(layout, title, headings, grid), boards)


def _block_key(board: Board) -> Hashable:
    # Published rows stay on one line, whether or not runs have joined them on one of the splits.
    joined = any(entry.source for entry in board.entries)
    return part(board.split), board.protocol, None if joined else board.edition


def _family(board: Board) -> str:
    return family(board.split).capitalize()


def _method_rows(boards: Sequence[Board], traits: Callable[[Board, Entry], dict[str, str]]) -> list[Row]:
    lines: dict[tuple[Any, ...], list[tuple[Board, Entry]]] = {}
    for board in sorted(boards, key=lambda board: board.split):
        for entry in board.entries:
            lines.setdefault((not entry.source, entry.label, *entry.traits.values()), []).append((board, entry))
    standings = {
        board: {column: board.standings(column) for column in {*main_columns(board).values(), board.headline}}
        for board in boards
    }
    rows = []
    for line in sorted(lines.values(), key=_position):
        described = [{"Method": entry.label} | traits(board, entry) | _provenance(entry) for board, entry in line]
        row = {Heading(name, numeric=False): Cell(_joined([each[name] for each in described])) for name in described[0]}
        for board, entry in line:
            for name, column in main_columns(board).items():
                row[Heading(name, _family(board))] = _cell(board, entry, column, standings[board][column].get(entry))
            summary = _summary(standings[board][board.headline].get(entry))
            row |= {Heading(name, _family(board)): Cell(text) for name, text in summary.items()}
        rows.append(row)
    return rows


def _worth_showing(name: str, texts: Iterable[str]) -> bool:
    return bool(set(texts) - {"", wording.NONE, "1" if name == "Seeds" else ""})


def _joined(texts: Sequence[str]) -> str:
    """What a row is on each split, once if that is the same."""
    return texts[0] if len(set(texts)) == 1 else " / ".join(text or wording.NONE for text in texts)


def _position(line: Sequence[tuple[Board, Entry]]) -> tuple[bool, float]:
    """Cited rows first. A row that one split lacks keeps its place in the other."""
    return not line[0][1].source, mean(board.entries.index(entry) for board, entry in line)


def _by_slice(board: Board, ours: str | None) -> Table:
    in_main = {ALL, *(column.slice for column in main_columns(board).values())}
    board = board.only([e for e in board.entries if e.method or any(tag not in in_main for _, tag in e.given)])
    metric, entries = board.headline.metric, board.entries
    # By default the user's best run, or else the last published row, which is the paper's own.
    focus = next((e for e in reversed(entries) if ours in (e.label, e.model)), None)
    focus = focus or next(iter(board.measured), entries[-1])

    headings = [Heading("Category", numeric=False), Heading("n"), *(Heading(e.label) for e in entries), Heading("Δ")]
    blocks: dict[str, list[list[Cell]]] = {}
    for tag, heading in sorted([*board.slices.items(), (ALL, "overall")], key=lambda item: item[1] == "overall"):
        column = Column(metric, tag)
        standings = board.standings(column)
        sizes = sorted({standing.score.n for standing in standings.values() if standing.score.n})
        n = f"{sizes[0]:,}" if len(sizes) == 1 else "varies" if sizes else ""
        scores = [_cell(board, entry, column, standings.get(entry)) for entry in entries]
        row = [Cell(tag or "all"), Cell(n), *scores, _delta(board, focus, column, standings)]
        blocks.setdefault(heading.capitalize(), []).append(row)
    overall = board.standings(board.headline)
    about = [_summary(overall.get(entry)) | _provenance(entry) for entry in entries]
    footer = [
        [Cell(key), Cell(), *(Cell(each[key]) for each in about), Cell()]
        for key in about[0]
        if _worth_showing(key, (each[key] for each in about))
    ]

    has_delta = len(entries) > 1
    shown = [True, bool(board.measured), *(True for _ in entries), has_delta]
    grid = [Block(name, [list(compress(row, shown)) for row in rows]) for name, rows in [*blocks.items(), ("", footer)]]
    title = f"{board.split} by question type ({wording.metric_title(metric)}), {board.terms}"
    notes = [f"Δ: {focus.label} minus the best of the others."] if has_delta else []
    return captioned(Table("slices", title, list(compress(headings, shown)), grid, notes), [board])


def _delta(board: Board, focus: Entry, column: Column, standings: dict[Entry, Standing]) -> Cell:
    if focus not in standings or not standings[focus].place:
        return Cell(wording.NONE)
    others = [standing for entry, standing in standings.items() if entry is not focus]
    ours, best = standings[focus].score, min(others, key=lambda standing: standing.place).score
    # From the printed figures, so that a reader's subtraction gives the same.
    decimals = min(ours.decimals, best.decimals)
    gap = Score(round(ours.shown - best.shown, decimals), decimals)
    facts = _facts(board, replace(focus, label=f"Δ {focus.label}"), column, Standing(gap, 0))
    return Cell(wording.number(gap.value, decimals, "+"), facts=facts)


def _cell(board: Board, entry: Entry, column: Column, standing: Standing | None) -> Cell:
    if standing is None:
        return Cell(wording.NONE)
    score = standing.score
    spread = "" if score.spread is None else wording.number(score.spread, score.decimals)
    facts = _facts(board, entry, column, standing)
    return Cell(wording.number(score.value, score.decimals), standing.place, spread, BEHIND * standing.behind, facts)


def _facts(board: Board, entry: Entry, column: Column, standing: Standing) -> dict[str, Any]:
    score = standing.score
    return {
        **{name: getattr(board, name) for name in ("benchmark", "split", "protocol", "edition")},
        "method": entry.label,
        "model": entry.model,
        "traits": " ".join(entry.traits.values()),
        "origin": entry.origin,
        "source": entry.source,
        "start": entry.start,
        "seeds": len(entry.runs) or None,
        "unreadable": entry.unreadable,
        "metric": column.metric.name,
        "slice": column.slice or "all",
        "n": score.n,
        "value": score.value,
        "spread": score.spread,
        **dict(zip(("low", "high"), score.interval or (None, None), strict=True)),
        **dict(zip(("best_rank", "worst_rank"), standing.rank or (None, None), strict=True)),
        "place": standing.place or None,
        "significantly_behind": standing.behind if standing.rank else None,
    }


def _summary(standing: Standing | None) -> dict[str, str]:
    interval, rank = (standing.score.interval, standing.rank) if standing else (None, None)
    return {
        INTERVAL: wording.interval(interval, standing.score.decimals) if standing and interval else "",
        RANK: wording.rank(rank) if rank else "",
    }


def _provenance(entry: Entry) -> dict[str, str]:
    return {
        "Source": entry.origin,
        "Seeds": str(len(entry.runs) or ""),
        "Start": entry.start,
        "Unreadable": f"{entry.unreadable:,}" if entry.unreadable else "",
    }


def _video(board: Board, entry: Entry) -> dict[str, str]:
    return {"Video": papers.kind_of(entry.model, papers.VIDEO.get(board.benchmark, {}))} | entry.traits


def _modules(_: Board, entry: Entry) -> dict[str, str]:
    settings = entry.runs[0].record.settings if entry.runs else {}
    left_out = papers.ABLATIONS[entry.model]
    return {name.upper(): CHECK * bool(settings.get(name, name != left_out)) for name in papers.MODULES}


def _ablation(board: Board) -> Board | None:
    variants = [entry for model in papers.ABLATIONS for entry in board.entries if entry.model == model]
    return board.only(variants) if any(papers.ABLATIONS[entry.model] for entry in variants) else None


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
