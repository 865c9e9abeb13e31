"""Long-term anticipation: one object, from `<clip_uid>_<action_idx>` to five verb and five noun sequences."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

from submissions.base import EVALAI, Format, members

CANDIDATES, STEPS = 5, 20


class Taxonomy(NamedTuple):
    """The number of classes."""

    verb: int
    noun: int


class Anticipation(Format):
    """Expects the `Taxonomy` for each sample."""

    upload = EVALAI.format(1598)

    def recognises(self, document: Any) -> bool:
        return isinstance(document, dict) and any(
            isinstance(value, dict) and "verb" in value for value in document.values()
        )

    def entries(self, document: Any) -> Iterable[tuple[str, Any]]:
        return members(document, '{"<clip_uid>_<action_idx>": {"verb": ..., "noun": ...}}')

    def fault(self, value: Any, expected: Taxonomy) -> str | None:
        if not isinstance(value, dict) or not {"verb", "noun"} <= value.keys():
            return 'not an object with "verb" and "noun"'
        for name, classes in zip(expected._fields, expected, strict=True):
            if not _has_shape(value[name], CANDIDATES, STEPS):
                if _has_shape(value[name], STEPS, CANDIDATES):
                    return f"transposed: {name} must be {CANDIDATES} lists of {STEPS}, not {STEPS} of {CANDIDATES}"
                return f"not {CANDIDATES} lists of {STEPS} {name}s"
            labels = list(chain.from_iterable(value[name]))
            if set(map(type, labels)) != {int}:
                return f"not whole numbers (a {name} is its index in the taxonomy)"
            if min(labels) < 0 or max(labels) >= classes:
                swapped = " (are verbs and nouns swapped?)" if classes <= max(labels) < max(expected) else ""
                return f"outside the taxonomy's {name}s, 0 to {classes - 1}{swapped}"
        return None

    def predictions(self, values: Mapping[str, Any], expected: Mapping[str, Any]) -> dict[str, Any]:
        return {id: {"verb": value["verb"], "noun": value["noun"]} for id, value in values.items()}


def _has_shape(lists: Any, count: int, length: int) -> bool:
    return (
        isinstance(lists, list)
        and len(lists) == count
        and all(isinstance(row, list) and len(row) == length for row in lists)
    )


LTA = Anticipation()
