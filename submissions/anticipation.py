"""Long-term anticipation: one object, from `<clip_uid>_<action_idx>` to five verb and five noun sequences."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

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
            try:
                msgspec.convert(value[name], _sequences_type(classes))
            except msgspec.ValidationError:
                return _diagnose(value[name], name, classes, max(expected))
        return None

    def predictions(self, values: Mapping[str, Any], expected: Mapping[str, Any]) -> dict[str, Any]:
        return {id: {"verb": value["verb"], "noun": value["noun"]} for id, value in values.items()}


@cache
def _sequences_type(classes: int) -> Any:
    item: Any = Annotated[int, Meta(ge=0, lt=classes)]
    for length in (STEPS, CANDIDATES):
        item = Annotated[list[item], Meta(min_length=length, max_length=length)]
    return item


def _diagnose(lists: Any, name: str, classes: int, most_classes: int) -> str:
    if _has_shape(lists, STEPS, CANDIDATES):
        return f"transposed: {name} must be {CANDIDATES} lists of {STEPS}, not {STEPS} of {CANDIDATES}"
    if not _has_shape(lists, CANDIDATES, STEPS):
        return f"not {CANDIDATES} lists of {STEPS} {name}s"
    labels = list(chain.from_iterable(lists))
    if set(map(type, labels)) != {int}:
        return f"not whole numbers (a {name} is its index in the taxonomy)"
    swapped = " (are verbs and nouns swapped?)" if classes <= max(labels) < most_classes else ""
    return f"outside the taxonomy's {name}s, 0 to {classes - 1}{swapped}"


def _has_shape(lists: Any, count: int, length: int) -> bool:
    return (
        isinstance(lists, list)
        and len(lists) == count
        and all(isinstance(row, list) and len(row) == length for row in lists)
    )


LTA = Anticipation()
