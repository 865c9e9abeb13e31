"""What the I3D and SlowFast models have in common."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from baselines.task_model import TaskModel
from harness.model import Encoded, stack
from harness.samples import Query
from harness.settings import Fraction, NonNegative, Positive, Recipe


class TrunkSettings(Recipe, frozen=True):
    width: Positive = 64
    """Channels after the stem. The last stage has 32 times as many."""
    depths: tuple[Positive, Positive, Positive, Positive] = (3, 4, 6, 3)
    dropout: Fraction = 0.5
    learning_rate: NonNegative = 1e-4
    weight_decay: NonNegative = 1e-4


class TrunkModel(TaskModel):
    """A video trunk under a head. Unless a subclass says otherwise, `encode` gives a unit's logits."""

    trunk: nn.Module
    span: int
    """The frames of video that the trunk was trained to watch at once."""
    batch_size = 16

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        return stack(encoded).flatten(1)

    def tokens(self, units: Mapping[str, Tensor]) -> Tensor:
        return self.trunk(units["frames"])

    def pooled(self, units: Mapping[str, Tensor]) -> Tensor:
        return self.tokens(units).mean(1, keepdim=True)

    def compile_blocks(self) -> None:
        self.trunk.compile()
