"""What multiple-choice benchmarks share, and the reading of a reply as one of the choices."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS
from typing import Any

from harness.benchmarks.base import Benchmark
from harness.errors import first_few
from harness.metrics.base import Metric, Percentage
from harness.metrics.free_text import without_articles, without_lead_in, words
from harness.samples import Sample

_LABEL = re.compile(r"(?:(?i:option|choice) )?\W*([A-Za-z])(?:([.:)\]\n]+| - )|\s|\W*$)(.*)", re.DOTALL)
_LONE_LETTER = re.compile(r"(?<![\w'\u2019-])[A-Za-z](?![\w'\u2019-])")
_LETTER_AS_WORD = re.compile(r"\b[AaCI] (?!or |and )(?=[a-z])")
"""As in "a cup", and EgoSchema's "C" for the camera wearer."""


def read_choice(reply: str, choices: Sequence[str]) -> int | None:
    """The position of the one choice that a reply names by its letter or its text. None rather than a guess."""
    answer = without_lead_in(reply).replace("*", "").strip()
    label = _LABEL.fullmatch(answer)
    if not label or (position := LETTERS.index(label[1].upper())) >= len(choices):
        return _by_text([reply, answer], choices)
    punctuation, rest, text = label[2], words(label[3]), words(choices[position])
    if not rest:
        return position
    if not punctuation or words(answer) in map(words, choices):
        # The letter may be a word of the reply, so only a choice's whole text counts.
        named = _by_text([reply, answer], choices)
        return position if named is None and rest == text else named
    return position if rest == text[: len(rest)] or not _names_another(label[3], choices, position) else None


def _by_text(replies: Sequence[str], choices: Sequence[str]) -> int | None:
    """Articles are forgiven, unless they are what tells two choices apart."""
    for reduce in (words, lambda text: without_articles(words(text))):
        texts = list(map(reduce, choices))
        for said in map(reduce, replies):
            if said and texts.count(said) == 1:
                return texts.index(said)
    return None


def _names_another(comment: str, choices: Sequence[str], position: int) -> bool:
    """Whether what follows a letter holds another letter, opens with another choice, or offers one after "or"."""
    said, own = (f" {' '.join(words(text))} " for text in (comment, choices[position]))
    offers = said if said.startswith(own) else f" or{said}"
    letters = {letter.upper() for letter in _LONE_LETTER.findall(_LETTER_AS_WORD.sub("", comment))}
    return any(
        LETTERS[other] in letters or f" or {' '.join(words(choice))} " in offers
        for other, choice in enumerate(choices)
        if other != position
    )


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
        return [Percentage("accuracy", score=lambda prediction, target: prediction == target)]

    def parse(self, value: Any, sample: Sample) -> int | str:
        return parse_choice(value, sample.query.choices)

    def wrong(self, sample: Sample) -> str:
        return ""

    def outcome_remarks(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> list[str]:
        return unread_remarks(samples, predictions)
