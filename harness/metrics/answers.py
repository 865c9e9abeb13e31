"""Accuracy of short answers."""

from harness.metrics.base import Percentage
from harness.samples import Answer


def fold(answer: str) -> str:
    return answer.strip().casefold()


def same_folded(prediction: str, target: Answer) -> bool:
    return fold(prediction) == fold(target.text)


FOLDED_ACCURACY = Percentage("accuracy", score=same_folded)
