"""`harness table`: the runs beside the published rows, ready for a paper."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness import registry
from harness.console import notice
from harness.errors import HarnessError, UsageError, first_few, unknown
from harness.files import read_text, write_bytes
from harness.reporting import formats, layouts
from harness.reporting.boards import Board, boards, unscored
from harness.reporting.grid import Table
from harness.runs.find import matches, select
from harness.runs.record import Run
from harness.workspace import PathLike, Workspace

if TYPE_CHECKING:
    import pandas as pd

RESULTS = "results"


@dataclass(repr=False)
class Tables:
    tables: list[Table]

    def render(self, format: str = "markdown") -> str:
        """As `text`, `markdown`, `latex` or `csv`."""
        return formats.WRITERS[formats.named(format)](self.tables)

    @property
    def frame(self) -> pd.DataFrame:
        """One row per score, as in the CSV format."""
        import pandas as pd

        return pd.DataFrame(formats.facts(self.tables))

    def save(self, out: PathLike = RESULTS, format: str | None = None) -> list[Path]:
        """Write one file, or `tables.md`, `tables.tex` and `tables.csv` in a folder."""
        files = self._files(Path(out), format)
        for path, content in files.items():
            write_bytes(path, content.encode())
        return list(files)

    def check(self, out: PathLike = RESULTS, format: str | None = None) -> list[Path]:
        """Raise HarnessError unless the files are as `save` would write them."""
        files = self._files(Path(out), format)
        stale = [
            path
            for path, content in files.items()
            if not path.is_file() or read_text(path).splitlines() != content.splitlines()
        ]
        if stale:
            raise HarnessError(
                f"Stale or missing: {first_few(stale)}. Repeat the command with `--out {out}` in place of --check."
            )
        return list(files)

    def _files(self, out: Path, format: str | None) -> dict[Path, str]:
        if out.is_dir() or not out.suffix:
            chosen = [formats.named(format)] if format else formats.SUFFIXES
            return {out / f"tables{formats.SUFFIXES.get(name, '.txt')}": self.render(name) for name in chosen}
        if not format and out.suffix.lower() not in formats.SUFFIXES.values():
            raise UsageError(f"Which format is {out} in? Give --format, or end its name in .md, .tex or .csv.")
        return {out: self.render(format or out.suffix)}

    def __repr__(self) -> str:
        return self.render("text").rstrip()

    def _repr_markdown_(self) -> str:
        return self.render("markdown")


def table(
    *names: str | Path | Run,
    benchmark: str | None = None,
    split: str | None = None,
    protocol: str | None = None,
    layout: str | None = None,
    cited: bool = True,
    ours: str | None = None,
    runs: PathLike | None = None,
) -> Tables:
    """Tables of the named runs and models, or of all. With no runs at all, those of the papers.

    `layout` is `main`, `ablation` or `slices`. `ours` names the row whose lead the Δ column shows.
    """
    if layout not in (None, *layouts.LAYOUTS):
        raise unknown("layout", str(layout), layouts.LAYOUTS)
    chosen = chosen_boards(names, runs, benchmark, split, protocol, cited)
    known = dict.fromkeys(name for board in chosen for entry in board.entries for name in (entry.label, entry.model))
    if ours is not None and ours not in known:
        raise unknown("row", ours, known)
    tables = list(layouts.tables(chosen, [layout] if layout else layouts.LAYOUTS, ours))
    if not tables:
        needs = "mfas-no-ppm, mfas-no-ps or mfas-no-ha" if layout == "ablation" else "a benchmark with slices"
        raise HarnessError(f"Nothing fits the {layout} layout: it needs runs of {needs}.")
    return Tables(tables)


def chosen_boards(
    names: Sequence[str | Path | Run],
    runs: PathLike | None,
    benchmark: str | None,
    split: str | None,
    protocol: str | None,
    cited: bool,
) -> list[Board]:
    """The boards of the selected runs, and the published ones of the same benchmarks."""
    root = Workspace.open(runs).runs
    if runs is not None and not root.is_dir():
        raise UsageError(f"There is no runs folder {root}. Check --runs.")
    selected = select(names, root, benchmark, split, protocol)
    selected = selected if names else _with_known_benchmarks(selected)
    if names and not selected:
        raise UsageError(f"{first_few(names)}: no finished run on that benchmark, split and protocol in {root}.")
    if waiting := unscored(selected):
        notice(f"No score yet for {first_few([run.folder for run in waiting])}. Add the server's: `harness attach`.")
    used = {run.record.benchmark for run in selected}
    chosen = [
        board
        for board in boards(selected, cited)
        if any(entry.runs for entry in board.entries)
        or (matches(board, benchmark, split, protocol) and (board.benchmark in used or not used))
    ]
    if not chosen:
        if benchmark:
            registry.benchmark(benchmark)
        raise HarnessError(
            f"There are no scores to show: no run in {root} fits. "
            "Check --benchmark, --split and --protocol, or start with `harness run`."
        )
    if not selected:
        notice(f"No run in {root.resolve()} fits, so there are only published figures.")
    return chosen


def _with_known_benchmarks(runs: list[Run]) -> list[Run]:
    """One benchmark's renamed file or uninstalled package must not take the other tables with it."""
    for name in dict.fromkeys(run.record.benchmark for run in runs):
        try:
            registry.benchmark(name).load()
        except UsageError as error:
            notice(f"The runs on {name} are left out. {error}")
            runs = [run for run in runs if run.record.benchmark != name]
    return runs
