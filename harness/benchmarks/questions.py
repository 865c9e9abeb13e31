"""What open-ended question benchmarks share."""

from collections.abc import Sequence
from typing import Any, ClassVar

from harness.benchmarks.base import Benchmark
from harness.metrics.free_text import same_meaning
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
        forgiven = [
            (text, sample.target)
            for sample, text in zip(samples, predictions, strict=True)
            if sample.target and isinstance(text, str) and same_meaning(text, sample.target)
        ]
        accuracy = self.metrics(self.protocol)[0]
        scores = accuracy.measure([text for text, _ in forgiven], [target for _, target in forgiven])[:, 0]
        if not (count := int((scores == 0).sum())):
            return []
        return [
            f"{count:,} of {len(samples):,} answers are wrong here and right under --protocol free-text, "
            "which forgives form such as articles and punctuation."
        ]
