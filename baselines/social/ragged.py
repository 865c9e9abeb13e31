"""Batches of sequences of unequal length, computed as if each ran alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

GAP = 8
"""Empty columns after a sequence, and what its start is aligned to. No layer here strides or reaches further."""


def rounded(count: int, device: torch.device) -> int:
    """cuDNN plans every new shape afresh, so evaluation on a GPU keeps to four sizes per doubling."""
    if device.type != "cuda" or torch.is_grad_enabled():
        return count
    step = max(2 ** count.bit_length() // 8, GAP)
    return count + -count % step


def per_picture(network: nn.Module, pictures: Tensor) -> Tensor:
    """Apply a network to [pictures, channels, height, width]. Evaluation goes in slabs that suit the device."""
    pictures = pictures.contiguous(memory_format=torch.channels_last)
    if network.training:
        return network(pictures)
    outputs = []
    for slab in pictures.split(512 if pictures.is_cuda else 8):
        extra = rounded(len(slab), slab.device) - len(slab)
        outputs.append(network(F.pad(slab, (0, 0, 0, 0, 0, 0, 0, extra)) if extra else slab)[: len(slab)])
    return torch.cat(outputs)


class Timeline:
    """Sequences laid end to end along the last axis, with gaps between them.

    A convolution that sees zeros in the gaps gives each sequence what it would give it alone. Unlike padding to the
    longest, this wastes little work and adds few empty columns to BatchNorm's statistics.
    """

    def __init__(self, starts: np.ndarray, lengths: np.ndarray, width: int, device: torch.device) -> None:
        self.starts, self.lengths, self.width, self.device = starts, lengths, width, device
        steps = np.arange(lengths.max())
        real = steps < lengths[:, None]
        columns = np.where(real, starts[:, None] + steps, starts[:, None])
        owners = np.searchsorted(starts, np.arange(width), "right") - 1
        filled = np.zeros(width, bool)
        filled[columns] = True
        self.real, self._columns, self._owners, self._filled, self._packed = (
            torch.from_numpy(array).to(device, non_blocking=True)
            for array in (real, columns, owners, filled, columns[real])
        )

    @classmethod
    def of(cls, sequences: Sequence[Tensor]) -> Timeline:
        lengths, device = np.array([len(sequence) for sequence in sequences]), sequences[0].device
        slots = lengths + -lengths % GAP + GAP
        return cls(slots.cumsum() - slots, lengths, rounded(int(slots.sum()), device), device)

    def strided(self, stride: int) -> Timeline:
        """The timeline after a convolution of this stride."""
        if stride == 1:
            return self
        return Timeline(self.starts // stride, -(-self.lengths // stride), self.width // stride, self.device)

    def pack(self, rows: Tensor) -> Tensor:
        """The joined sequences [rows, channels] as [1, channels, width]."""
        return rows.new_zeros(self.width, rows.shape[1]).index_copy(0, self._packed, rows).T[None]

    def unpack(self, x: Tensor) -> Tensor:
        """[1, channels, width] as [sequences, longest, channels], where `real` marks the steps that exist."""
        return x[0].T[self._columns]

    def clear(self, x: Tensor) -> Tensor:
        """Zero the gaps."""
        return x * self._filled

    def mean(self, x: Tensor) -> Tensor:
        """[1, channels, width] as [sequences, channels]."""
        return (self.unpack(x).float() * self.real[..., None]).sum(1) / self.real.sum(1, keepdim=True)

    def spread(self, values: Tensor) -> Tensor:
        """[sequences, channels] as [1, channels, width]."""
        return values[self._owners].T[None]
