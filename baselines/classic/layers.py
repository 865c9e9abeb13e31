"""Layers that several of the baselines use."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence


class GroupedLinear(nn.Module):
    """A separate linear layer for each row of [..., groups, inputs]."""

    def __init__(self, groups: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(groups, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(groups, outputs).uniform_(-bound, bound))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.einsum("...gi,goi->...go", rows, self.weight) + self.bias


def attend(scores: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
    """Softmax averages of `values` [batch, keys, width] by `scores` [batch, queries, keys], where `mask` holds."""
    if mask is not None:
        scores = scores.masked_fill(~mask[:, None], -torch.inf)
    return scores.softmax(-1) @ values


def packed(words: Tensor, lengths: Tensor) -> PackedSequence:
    return pack_padded_sequence(words, lengths, batch_first=True, enforce_sorted=False)
