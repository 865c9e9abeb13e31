"""What open-ended question benchmarks share."""

from collections.abc import Sequence
from typing import Any, ClassVar

from harness.benchmarks.base import Benchmark
from harness.samples import Sample


class OpenQuestions(Benchmark):
    """Queries hold a question, targets are `Answer`s, and a prediction is text."""

    task = "qa"
    protocols: ClassVar[tuple[str, ...]] = ("default", "published", "free-text")

    def parse(self, value: Any, sample: Sample) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise ValueError("expected the answer as text")
        return str(value)

    def wrong(self, sample: Sample) -> str:
        return ""

    def outcome_remarks(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> list[str]:
        if self.protocol == "free-text" or "free-text" not in self.protocols:
            return []
        answered = [(text, each.target) for each, text in zip(samples, predictions, strict=True) if each.target]
        texts, targets = [text for text, _ in answered], [target for _, target in answered]
        here, there = (self.metrics(each)[0].measure(texts, targets)[:, 0] for each in (self.protocol, "free-text"))
        if not (count := int((there > here).sum())):
            return []
        return [
            f"{count:,} of {len(samples):,} answers are wrong here and right under --protocol free-text, "
            "which forgives form such as articles and punctuation."
        ]
