"""What multiple-choice benchmarks share, and the reading of a reply as one of the choices."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS
from typing import Any

from harness.benchmarks.base import Benchmark
from harness.errors import first_few
from harness.metrics.base import Mean, Metric
from harness.metrics.free_text import without_lead_in, words
from harness.samples import Sample

_LABEL = re.compile(r"(?:(?i:option|choice) )?[(\[]?([A-Za-z])(?:([.:)\]\n]+| - )|\s|$)(.*)", re.DOTALL)


def read_choice(reply: str, choices: Sequence[str]) -> int | None:
    """The position of the one choice that a reply names by its letter or its text. None rather than a guess."""
    texts = [words(choice) for choice in choices]
    answer = without_lead_in(reply).replace("*", "").strip()
    label = _LABEL.fullmatch(answer)
    position = LETTERS.index(label[1].upper()) if label else len(choices)
    if position < len(choices) and label and not words(label[3]):
        return position
    for said in (words(reply), words(answer)):
        if said and texts.count(said) == 1:
            return texts.index(said)
    if position >= len(choices) or not label:
        return None
    rest = words(label[3])
    # Without punctuation the letter may be a word: "A cup", or EgoSchema's "C" for the camera wearer.
    if not label[2]:
        return position if rest == texts[position] else None
    if rest == texts[position][: len(rest)]:
        return position
    rivals = LETTERS[: len(choices)].replace(LETTERS[position], "")
    hedged = re.search(rf"(?<![\w'])[{rivals}][.)]|(?:^\W*|\b(?:or|and) )[{rivals}]\W*$", label[3])
    return None if hedged or rest in texts else position


def parse_choice(value: Any, choices: Sequence[str]) -> int | str:
    """A position from 0, or the reply as it came where it names no single choice."""
    if isinstance(value, str):
        position = read_choice(value, choices)
        return value if position is None else position
    if isinstance(value, bool) or value not in range(len(choices)):
        raise ValueError(f"expected a choice's letter, its text, or its position from 0 to {len(choices) - 1}")
    return int(value)


def unread_remarks(samples: Sequence[Sample], predictions: Sequence[Any]) -> list[str]:
    unread = [sample.id for sample, value in zip(samples, predictions, strict=True) if isinstance(value, str)]
    if not unread:
        return []
    return [
        f"{len(unread):,} of {len(samples):,} replies name no single choice and count as wrong: {first_few(unread)}."
    ]


class MultipleChoice(Benchmark):
    """Queries hold a question and its choices. Targets and predictions are positions, counted from 0."""

    task = "choice"
    protocols = ("default",)

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        return [Mean("accuracy", score=lambda prediction, target: prediction == target)]

    def parse(self, value: Any, sample: Sample) -> int | str:
        return parse_choice(value, sample.query.choices)

    def wrong(self, sample: Sample) -> str:
        return ""

    def outcome_remarks(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> list[str]:
        return unread_remarks(samples, predictions)
