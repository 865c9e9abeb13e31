"""Fixed position embeddings."""

import torch
from torch import Tensor


def sinusoids(length: int, dim: int, device: torch.device) -> Tensor:
    """[length, dim]: sines on the even channels and cosines on the odd ones."""
    rates = 10000 ** (-torch.arange(0, dim, 2, device=device) / dim)
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
