"""Divided attention over tokens [batch, 1 + frames * patches, width], the first of which is CLS.

A patch attends to CLS and to its own frame (space) or its own position in every frame (time). CLS attends to all.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from harness.engine.runtime import triton_works

_HAS_KERNEL = triton_works()
if _HAS_KERNEL:
    from baselines.mfas import kernel


def divided_attention(qkv: Tensor, frames: int, over_time: bool, keep: Tensor | None) -> Tensor:
    """`qkv` is [batch, tokens, 3, heads, head width]. Only tokens that are True in `keep` serve as keys."""
    if _HAS_KERNEL and qkv.is_cuda and qkv.dtype == torch.float16 and qkv.shape[-1] in (16, 32, 64):
        return kernel.attend(qkv, frames, over_time, keep)[0].flatten(2)

    def grouped(tokens: Tensor) -> Tensor:
        """[batch * groups, 1 + members, ...], with a copy of CLS leading each group."""
        patches = tokens[:, 1:].unflatten(1, (frames, -1))
        patches = patches.transpose(1, 2) if over_time else patches
        cls = tokens[:, None, :1].expand_as(patches[:, :, :1])
        return torch.cat([cls, patches], 2).flatten(0, 1)

    def attend(tokens: Tensor, queries: slice, keep: Tensor | None) -> Tensor:
        query, key, value = tokens.transpose(1, 3).unbind(2)
        mask = None if keep is None else keep[:, None, None]
        return F.scaled_dot_product_attention(query[:, :, queries], key, value, mask).transpose(1, 2).flatten(2)

    patches = attend(grouped(qkv), slice(1, None), None if keep is None else grouped(keep)).unflatten(0, (len(qkv), -1))
    patches = patches.transpose(1, 2) if over_time else patches
    return torch.cat([attend(qkv, slice(1), keep), patches.flatten(1, 2)], 1)
