"""The QAEgo4D baselines' ranking loss: the decoder should attend to the annotated moment more than to the rest."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from baselines.moments import NEGATIVES, contrast
from harness.benchmarks.qaego4d_download import FEATURE_STRIDE

TEMPERATURE = 0.1
SHARPNESS = 20


def target_rows(rows: int, evidence: tuple[float, float]) -> np.ndarray:
    """Which rows of features the moment touches: at least one, even if it has no length or lies past the last row."""
    first = min(max(int(evidence[0] // FEATURE_STRIDE), 0), rows - 1)
    stop = max(math.ceil(evidence[1] / FEATURE_STRIDE), first + 1)
    return (first <= np.arange(rows)) & (np.arange(rows) < stop)


def row_scores(attention: Sequence[Tensor], rows: Sequence[int], answer_mask: Tensor) -> Tensor:
    """From -1 to 1 for each row of the video, given each layer's cross-attention [samples, heads, words, context]."""
    is_video = torch.arange(max(rows)) < torch.tensor(rows)[:, None, None, None]
    is_video = is_video.to(answer_mask.device)
    layers = ((weights[..., : max(rows)].float() / TEMPERATURE).where(is_video, -torch.inf) for weights in attention)
    by_word = torch.stack([layer.softmax(-1).amax(1) for layer in layers]).mean(0)
    return 2 * (by_word * answer_mask[..., None]).sum(1) / answer_mask.sum(1, keepdim=True) - 1


def ranking_loss(scores: Tensor, evidence: tuple[float, float] | None, seed: int) -> Tensor:
    """Of one sample: each target row is paired with two others."""
    is_target = target_rows(len(scores), evidence) if evidence else np.ones(len(scores), bool)
    if is_target.all():
        return scores.new_zeros(())
    positive, negative = contrast(is_target, seed)
    pairs = NEGATIVES * len(positive)
    return F.softplus(SHARPNESS * (scores[np.resize(negative, pairs)] - scores[np.resize(positive, pairs)])).mean()
