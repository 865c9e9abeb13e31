"""Errors that users can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Collection, Iterable
from itertools import islice


class HarnessError(Exception):
    """The work failed or a check did not hold. Name the file, the place and the remedy."""

    exit_status = 1


class UsageError(HarnessError):
    """A name, option or setting is wrong."""

    exit_status = 2


class MediaError(HarnessError):
    """One unit of media is missing or damaged. The other samples can still be finished."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    choices = list(known)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    listed = f" Choose from: {', '.join(choices)}." if choices else ""
    return UsageError(f"Unknown {kind} {name!r}.{guess}{listed}")


def first_few(items: Collection[object], limit: int = 5, separator: str = ", ") -> str:
    shown = separator.join(map(str, islice(items, limit)))
    return shown if len(items) <= limit else f"{shown}{separator}and {len(items) - limit:,} more"
