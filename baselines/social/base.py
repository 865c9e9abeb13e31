"""What the three social task models have in common."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import torch
from msgspec import Meta
from torch import Tensor
from torch.nn import functional as F

from baselines.task_model import TaskModel
from harness.errors import UsageError
from harness.model import Assets, Frozen, finite
from harness.settings import Fraction, NonNegative, Optimizer, Positive, Recipe, Schedule

ClassWeight = Annotated[float, Meta(gt=0, lt=1)]
"""Never 0 or 1: a batch of the other class alone would have no loss."""


class SocialRecipe(Recipe, frozen=True):
    epochs: Positive = 40
    optimizer: Optimizer = "adam"
    learning_rate: NonNegative = 5e-4
    weight_decay: NonNegative = 0.0
    schedule: Schedule = "constant"
    warmup: Fraction = 0.0
    positive_weight: ClassWeight = 0.5
    """The weight of a positive sample in the loss; a negative one has the rest."""
    size: Positive = 224
    """The side of a face crop."""
    channels: Positive = 64
    """Of the face network's first stage."""
    width: Positive = 256
    """Of the features that a translator reads."""


class SocialModel(TaskModel):
    """A two-class model whose per-frame features a translator can read."""

    stream: ClassVar[str]
    tapped_tasks: ClassVar[Sequence[str]] = ("ttm", "lam", "asd")
    """The tasks whose units hold what the backbone needs."""

    def __init__(self, settings: SocialRecipe, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.tap_widths = {self.stream: settings.width}

    def taps(self, task: str) -> dict[str, Frozen]:
        if task not in self.tapped_tasks:
            raise UsageError(
                f"The {self.stream} model follows a face, so it can help only with: {', '.join(self.tapped_tasks)}. "
                f"Choose another auxiliary for {task}."
            )
        return {self.stream: self.tap()}

    def tap(self) -> Frozen:
        raise NotImplementedError

    def cross_entropy(self, logits: Tensor, labels: Sequence[bool]) -> Tensor:
        positive = self.settings.positive_weight
        weights = torch.tensor([1 - positive, positive]).to(logits.device, non_blocking=True)
        classes = torch.tensor(labels, dtype=torch.long).to(logits.device, non_blocking=True)
        return F.cross_entropy(logits.float(), classes, weights)


def probabilities(logits: Tensor) -> Tensor:
    """Of the second class, in float64: float32 rounds confident answers to 1, and mAP would see them as ties."""
    return finite(logits).softmax(-1)[..., 1]
