"""The `free-text` protocol: a fair reading of answers that a model writes in its own words.

It forgives form and never searches a reply for the answer, which would reward listing several.
"""

import re
import unicodedata

from harness.metrics.answers import same_folded
from harness.metrics.base import Percentage
from harness.samples import Answer

_ARTICLES = ("a", "an", "the")
_NUMBER_WORDS = """zero one two three four five six seven eight nine ten
    eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"""
_NUMBERS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_LEAD_IN = re.compile(r"\W*(?:the )?(?:(?:correct|best|final) )?(?:answer|option)(?: is\b:?|\**:)", re.IGNORECASE)
_NUMBER = re.compile(r"((?<![\w.])-?\d*\.?\d+(?:[:/-]\d+)*(?!\w))")
_SILENT = re.compile(r"['\u2019]|(?<=\d),(?=\d{3}\b)")
_INSTANCE = re.compile(r"\b([a-z]{3,})\d\b", re.IGNORECASE)


def without_lead_in(reply: str) -> str:
    """What follows an opening such as `Answer:` or `The answer is`."""
    found = _LEAD_IN.match(reply)
    return reply[found.end() :].strip() if found else reply.strip()


def words(text: str) -> list[str]:
    """Lower-case words without punctuation. A number keeps its own, as in -2.5, 1/2 and 2:30."""
    text = _SILENT.sub("", unicodedata.normalize("NFKC", text).casefold())
    found: list[str] = []
    for position, part in enumerate(_NUMBER.split(text)):
        found += [part] if position % 2 else "".join(map(_space_for_punctuation, part)).split()
    return found


def _space_for_punctuation(character: str) -> str:
    # By category, because a regular expression's \w leaves out the vowel signs of many scripts.
    return " " if character == "`" or unicodedata.category(character).startswith("P") else character


def without_articles(found: list[str]) -> list[str]:
    # A last word is no article: "vitamin A".
    return [word for word in found[:-1] if word not in _ARTICLES] + found[-1:]


def normalise(answer: str) -> str:
    kept = without_articles(words(without_lead_in(answer)))
    return " ".join(_NUMBERS.get(word, word) for word in kept)


def verdict(reply: str) -> str | None:
    """`yes` or `no`, where a reply opens with one as a clause of its own and no clause ends in the other."""
    clauses = [normalise(clause) for clause in re.split(r"[,.;:!?\n\u2014]| - ", without_lead_in(reply))]
    given = {"yes", "no"}.intersection(clause.rpartition(" ")[2] for clause in clauses)
    return clauses[0] if given == {clauses[0]} else None


def same_meaning(prediction: str, target: Answer) -> bool:
    if same_folded(prediction, target):
        return True
    expected = normalise(target.text)
    if expected in ("yes", "no"):
        return verdict(prediction) == expected
    return bool(expected) and normalise(prediction) == expected


def same_kind(prediction: str, target: Answer) -> bool:
    """Where annotators number the objects of a kind, as in watermelon1. Nothing in the video shows that digit."""
    said, expected = (_INSTANCE.sub(r"\1", text) for text in (prediction, target.text))
    numbered = (said, expected) != (prediction, target.text)
    return same_meaning(prediction, target) or (numbered and same_meaning(said, Answer(expected)))


FREE_TEXT_ACCURACY = Percentage("accuracy", score=same_meaning)
UNNUMBERED_ACCURACY = Percentage("accuracy", score=same_kind)
