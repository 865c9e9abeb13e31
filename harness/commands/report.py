"""`harness report`: the leaderboard as one page that works offline."""

from pathlib import Path

from harness.commands.table import chosen_boards
from harness.console import notice
from harness.errors import UsageError
from harness.files import write_bytes
from harness.reporting.page import page
from harness.runs.record import Run
from harness.workspace import PathLike


def report(
    *names: str | Path | Run,
    out: PathLike = "report.html",
    frames: bool = False,
    samples: int = 24,
    benchmark: str | None = None,
    split: str | None = None,
    protocol: str | None = None,
    cited: bool = True,
    runs: PathLike | None = None,
) -> Path:
    """Write the page. With `frames` it embeds what each model saw of so many `samples`, which needs the videos."""
    path = Path(out)
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"The page is one HTML file: give --out a name that ends in .html, not {path}.")
    if samples < 1:
        raise UsageError("--samples must be at least 1.")
    boards = chosen_boards(names, runs, benchmark, split, protocol, cited)
    write_bytes(path, page(boards, samples if frames else 0).encode())
    if frames and any(board.measured and not board.synthetic for board in boards):
        notice("The page holds frames of the dataset. Share it only with people whom its licence covers.")
    return path
