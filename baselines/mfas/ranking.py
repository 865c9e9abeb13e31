"""Eq. 12: frames of the moment that a question is about should score higher than the clip's other frames."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from baselines.moments import contrast
from harness.samples import Answer, Query


def target_frames(numbers: np.ndarray, evidence: tuple[float, float]) -> np.ndarray:
    """Which sampled frames lie in the moment. Most moments fall between two of them, and get the nearer one."""
    distance = np.maximum(evidence[0] - numbers, numbers - evidence[1]).clip(min=0)
    return distance == distance.min()


def log_sum_exp_loss(scores: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """log(1 + the sum of exp(negative's score - positive's score) over all pairs), for each row of frames."""
    return ((scores.exp() * negative).sum(-1) * ((-scores).exp() * positive).sum(-1)).log1p()


class FrameRanking(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        # A bias in the last layer would cancel in the softmax.
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1, bias=False)
        )

    def scores(self, frames: Tensor) -> Tensor:
        """From one token per frame [samples, frames, width] to a distribution over the frames."""
        return self.mlp(frames).squeeze(-1).float().softmax(-1)

    def forward(self, frames: Tensor, numbers: Tensor, queries: Sequence[Query], targets: Sequence[Answer]) -> Tensor:
        """The mean loss. `numbers` say which frames these are; a sample with no annotated moment adds nothing."""
        chosen = np.zeros((2, *numbers.shape), bool)
        for row, (taken, query, target) in enumerate(zip(numbers.cpu().numpy(), queries, targets, strict=True)):
            if target.evidence:
                positive, negative = contrast(target_frames(taken, target.evidence), query.seed)
                chosen[0, row, positive] = chosen[1, row, negative] = True
        return log_sum_exp_loss(self.scores(frames), *torch.from_numpy(chosen).to(frames.device)).mean()
