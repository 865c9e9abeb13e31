"""What open-ended question benchmarks share."""

from typing import Any

from harness.benchmarks.base import Benchmark
from harness.samples import Sample


class OpenQuestions(Benchmark):
    """Queries hold a question, targets are `Answer`s, and a prediction is text."""

    task = "qa"
    protocols = ("default", "published", "free-text")

    def parse(self, value: Any, sample: Sample) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise ValueError("expected the answer as text")
        return str(value)

    def wrong(self, sample: Sample) -> str:
        return ""
