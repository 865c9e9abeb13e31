"""What the four task models share, and what a task translator uses of them."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from harness.model import Encoded, Frozen, Model
from harness.samples import Prediction, Query
from harness.settings import Fraction, NonNegative, Positive, Recipe


class TrunkSettings(Recipe, frozen=True):
    width: Positive = 64
    """Channels after the stem. The last stage has 32 times as many."""
    depths: tuple[Positive, Positive, Positive, Positive] = (3, 4, 6, 3)
    dropout: Fraction = 0.5
    learning_rate: NonNegative = 1e-4
    weight_decay: NonNegative = 1e-4


class TaskModel(Model):
    """A video trunk under a head. `decide` and `criterion` use no weights, so a translator can borrow them."""

    trunk: nn.Module
    outputs: int
    """Logits per sample."""
    span: int
    """The frames of video that the trunk was trained to watch at once."""
    tap_widths: dict[str, int]
    batch_size = 16

    def taps(self, task: str) -> dict[str, Frozen]:
        """The trunk's tokens [tokens, width] for each unit of a benchmark with this task."""
        raise NotImplementedError

    def logits(self, encoded: Encoded) -> Tensor:
        """[samples, outputs]"""
        raise NotImplementedError

    def decide(self, logits: Tensor, encoded: Encoded, queries: Sequence[Query]) -> Sequence[Prediction]:
        raise NotImplementedError

    def criterion(self, logits: Tensor, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Any]) -> Tensor:
        raise NotImplementedError

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> Sequence[Prediction]:
        return self.decide(self.logits(encoded), encoded, queries)

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Any]) -> Tensor:
        return self.criterion(self.logits(encoded), encoded, queries, targets)

    def tokens(self, units: Mapping[str, Tensor]) -> Tensor:
        return self.trunk(units["frames"])

    def pooled(self, units: Mapping[str, Tensor]) -> Tensor:
        return self.tokens(units).mean(1, keepdim=True)

    def compile_blocks(self) -> None:
        self.trunk.compile()
