"""The `free-text` protocol: a fair reading of answers that a model writes in its own words."""

import re

from harness.metrics.base import Mean
from harness.samples import Answer


def normalise(answer: str) -> str:
    return " ".join(re.findall(r"\w+", answer.casefold()))


def same_meaning(prediction: str, target: Answer) -> bool:
    return bool(prediction.strip()) and normalise(prediction) == normalise(target.text)


FREE_TEXT_ACCURACY = Mean("accuracy", score=same_meaning)
