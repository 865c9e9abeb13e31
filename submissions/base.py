"""What all formats share: entries under keys, each required key once, and a report of what is wrong."""

import json
import reprlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, ClassVar

EVALAI = "https://eval.ai/web/challenges/challenge-page/{}/overview"
SHOWN = 5

show = reprlib.Repr()
show.maxstring, show.maxlevel, show.maxlist, show.maxdict = 100, 2, 3, 4

Spare = Callable[[], Collection[str]]
"""Gives the keys that a file may hold though it need not. It is called only if there are extra keys."""


class MalformedError(ValueError):
    """The document lacks the format's structure, so its entries cannot be told apart."""


class RepeatedKeyError(MalformedError):
    """A JSON reader would silently keep one of the two values."""


@dataclass
class Reading:
    predictions: dict[str, Any] = field(default_factory=dict)
    """By sample id. Empty if there are errors."""
    errors: list[str] = field(default_factory=list)
    slips: list[str] = field(default_factory=list)
    """Values that a server would take, but that are almost surely in the wrong unit."""
    notes: list[str] = field(default_factory=list)

    @property
    def valid(self) -> bool:
        return not self.errors and not self.slips


class Format:
    """One challenge's file. `expected` maps each sample id to what the format must know of that sample."""

    upload: ClassVar[str]
    suffix: ClassVar[str] = ".json"

    def write(self, predictions: Mapping[str, Any], expected: Mapping[str, Any]) -> Any:
        """The document for one prediction per sample id."""
        return {id: predictions[id] for id in expected}

    def parse(self, text: str) -> Any:
        """The document in a file's text. Raises MalformedError."""
        return parse(text)

    def recognises(self, document: Any) -> bool:
        """Whether the document is meant to be in this format, be it valid or not."""
        raise NotImplementedError

    def entries(self, document: Any) -> Iterable[tuple[str, Any]]:
        """Each key with its value. Raises MalformedError."""
        raise NotImplementedError

    def fault(self, value: Any, expected: Any) -> str | None:
        """What is wrong with one value, in words that are the same for all values with that fault."""
        raise NotImplementedError

    def required(self, expected: Mapping[str, Any], given: Collection[str]) -> Mapping[str, Any]:
        """The keys that the file must have, each with the second argument of `fault`."""
        return expected

    def slips(self, values: Mapping[str, Any], expected: Mapping[str, Any]) -> list[str]:
        """Mistakes that show only in the faultless values taken together."""
        return []

    def predictions(self, values: Mapping[str, Any], expected: Mapping[str, Any]) -> dict[str, Any]:
        return dict(values)

    def read(self, document: Any, expected: Mapping[str, Any], spare: Spare = set) -> Reading:
        try:
            return self.check(list(self.entries(document)), expected, spare)
        except MalformedError as error:
            return Reading(errors=[str(error)])

    def check(self, entries: Collection[tuple[str, Any]], expected: Mapping[str, Any], spare: Spare = set) -> Reading:
        given = Counter(key for key, _ in entries)
        required = self.required(expected, given)
        extra = [key for key in given if key not in required]
        harmless = spare() if extra else ()
        ignored = [show.repr(key) for key in extra if key in harmless]
        faults: defaultdict[str, list[str]] = defaultdict(list)
        faults["missing"] = [show.repr(key) for key in required if key not in given]
        faults["repeated"] = [show.repr(key) for key, count in given.items() if count > 1]
        faults["not in this split"] = [show.repr(key) for key in extra if key not in harmless]
        values = {}
        for key, value in entries:
            if key not in required:
                continue
            if fault := self.fault(value, required[key]):
                faults[fault].append(f"{show.repr(key)} has {show.repr(value)}")
            else:
                values[key] = value
        errors = [_offenders(fault, examples) for fault, examples in faults.items() if examples]
        if given and given.keys().isdisjoint(required):
            errors.append("No key matches. Check that the file is for this split and this version of the data.")
        return Reading(
            predictions={} if errors else self.predictions(values, expected),
            errors=errors,
            slips=[] if errors else self.slips(values, expected),
            notes=[_offenders("not needed, and left unchecked", ignored)] if ignored else [],
        )


def _offenders(fault: str, examples: list[str]) -> str:
    count = "1 entry is" if len(examples) == 1 else f"{len(examples):,} entries are"
    more = f"; and {len(examples) - SHOWN:,} more" if len(examples) > SHOWN else ""
    return f"{count} {fault}: {'; '.join(examples[:SHOWN])}{more}."


def parse(text: str) -> Any:
    """JSON in which no object repeats a key. NaN is let through, so that `Format.read` can say where it is."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise MalformedError(f"Line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}).") from None
    except MalformedError:
        raise
    except (RecursionError, ValueError):
        raise MalformedError("The JSON is nested too deeply, or holds a number with thousands of digits.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        raise RepeatedKeyError(_offenders("repeated", [show.repr(key) for key in found if counts[key] > 1]))
    return found


def is_number(value: Any) -> bool:
    """JSON's true and false are no numbers, though Python's are."""
    return type(value) in (int, float) and -inf < value < inf


def rows(listed: Any, keys: Mapping[str, tuple[type, ...]], values: Iterable[str]) -> Iterator[dict[str, Any]]:
    """The objects of a list, each with the fields `keys`, of those types, and the fields `values`."""
    names = dict.fromkeys([*keys, *values]).keys()
    if not isinstance(listed, list):
        raise MalformedError(f"Expected a list of objects with {', '.join(names)}; found {show.repr(listed)}.")
    for number, row in enumerate(listed, 1):
        if not isinstance(row, dict) or not names <= row.keys():
            raise MalformedError(f"Entry {number} must be an object with {', '.join(names)}; found {show.repr(row)}.")
        for name, types in keys.items():
            if type(row[name]) not in types:
                raise MalformedError(f"Entry {number}: {name} must be a string; found {show.repr(row[name])}.")
        yield row


def members(document: Any, form: str) -> Iterable[tuple[str, Any]]:
    if not isinstance(document, dict):
        raise MalformedError(f"Expected one object, {form}; found {show.repr(document)}.")
    return document.items()
