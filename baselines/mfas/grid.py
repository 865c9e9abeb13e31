"""Tokens [batch, 1 + frames * side * side, ...] as square grids: pooling, upsampling and MFAS's patch selection."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def side_of(tokens: Tensor, frames: int) -> int:
    return math.isqrt((tokens.shape[1] - 1) // frames)


def pooled(tokens: Tensor, frames: int, side: int, window: int = 2, span: int = 1) -> Tensor:
    """The maximum over `window` x `window` cells of `span` frames. CLS stays as it is."""
    cells = tokens[:, 1:].unflatten(1, (frames // span, span, side // window, window, side // window, window))
    return torch.cat([tokens[:, :1], cells.amax((2, 4, 6)).flatten(1, 3)], 1)


def doubled(cells: Tensor, frames: int, side: int) -> Tensor:
    """Each cell of [batch, frames * side * side, ...] repeated 2 x 2."""
    grid = cells.unflatten(1, (frames * side, 1, side, 1))
    return grid.expand(-1, -1, 2, -1, 2, *cells.shape[2:]).flatten(1, 4)


def prior(side: int, device: torch.device | None = None) -> Tensor:
    """Eq. 4: every cell that overlaps the lower two thirds of the middle two thirds."""
    cells = torch.zeros(side, side, dtype=torch.bool, device=device)
    cells[side // 3 :, side // 6 : side - side // 6] = True
    return cells


def merged_scores(fine: Tensor, coarse: Tensor | None = None) -> Tensor:
    """Eq. 5, on [batch, frames, cells]: each stream's scores as a distribution over a frame's fine cells, added."""
    scores = fine.float().softmax(-1)
    if coarse is None:
        return scores
    spread = doubled(coarse.flatten(1), coarse.shape[1], math.isqrt(coarse.shape[2]))
    return scores + spread.view_as(fine).float().softmax(-1)


def select(scores: Tensor, k: int) -> Tensor:
    """Eq. 6: from the prior, each frame adds those of its k best cells that touch the previous frame's selection."""
    side = math.isqrt(scores.shape[-1])
    best = torch.zeros_like(scores, dtype=torch.bool).scatter_(-1, scores.topk(k).indices, True)
    selected = prior(side, scores.device).expand(len(scores), -1, -1)
    masks = []
    for candidates in best.unflatten(-1, (side, side)).unbind(1):
        around = F.pad(selected, (1, 1, 1, 1))
        touching = around[:, :-2, 1:-1] | around[:, 2:, 1:-1] | around[:, 1:-1, :-2] | around[:, 1:-1, 2:]
        selected = selected | (candidates & touching)
        masks.append(selected)
    return torch.stack(masks, 1)
