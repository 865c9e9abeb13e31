"""Progress and notices, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console

errors = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def notice(message: str) -> None:
    errors.print(message)


@contextmanager
def progress(label: str, total: int, done: int = 0, quiet: bool = False) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. In a log file, a plain line every half minute takes its place."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    logged = monotonic()
    with Progress(*columns, console=errors, transient=True, disable=quiet or not errors.is_terminal) as bar:
        task = bar.add_task(label, total=total, completed=done)

        def advance(steps: int) -> None:
            nonlocal done, logged
            done += steps
            bar.advance(task, steps)
            if not quiet and not errors.is_terminal and monotonic() - logged > 30:
                notice(f"{label}: {done:,}/{total:,}")
                logged = monotonic()

        yield advance
