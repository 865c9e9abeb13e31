"""A model of one Ego4D task, in the parts that a task translator borrows."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from harness.model import Encoded, Frozen, Model
from harness.samples import Prediction, Query


class TaskModel(Model):
    """`decide` and `criterion` use no weights, so that they suit a translator's logits too."""

    outputs: int
    """Logits per sample. A model whose samples differ in that leaves it unset, and can only be an auxiliary."""
    tap_widths: dict[str, int]

    def taps(self, task: str) -> dict[str, Frozen]:
        """The features [tokens, width] of each unit of a benchmark with this task."""
        raise NotImplementedError

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        raise NotImplementedError

    def decide(self, logits: Tensor, queries: Sequence[Query]) -> Sequence[Prediction]:
        raise NotImplementedError

    def criterion(self, logits: Tensor, queries: Sequence[Query], targets: Sequence[Any]) -> Tensor:
        raise NotImplementedError

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> Sequence[Prediction]:
        return self.decide(self.logits(encoded, queries), queries)

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Any]) -> Tensor:
        return self.criterion(self.logits(encoded, queries), queries, targets)
