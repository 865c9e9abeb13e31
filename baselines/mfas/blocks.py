"""The divided space-time block, and its attention to the question."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from baselines.mfas.attention import divided_attention


class DividedAttention(nn.Module):
    def __init__(self, width: int, heads: int, eps: float, over_time: bool) -> None:
        super().__init__()
        self.heads, self.over_time = heads, over_time
        self.norm, self.qkv, self.out = nn.LayerNorm(width, eps), nn.Linear(width, 3 * width), nn.Linear(width, width)
        if over_time:
            # It adds nothing at first, so a new model begins as a ViT on each frame.
            for tensor in (self.qkv.weight, self.qkv.bias, self.out.bias):
                nn.init.zeros_(tensor)
            nn.init.ones_(self.out.weight)

    def forward(self, tokens: Tensor, frames: int, keep: Tensor | None) -> tuple[Tensor, Tensor]:
        """The update of the tokens, and the queries, keys and values behind it."""
        qkv = self.qkv(self.norm(tokens)).unflatten(-1, (3, self.heads, -1))
        return self.out(divided_attention(qkv, frames, self.over_time, keep)), qkv


class VideoToText(nn.Module):
    """Thousands of video tokens attend to a few words.

    The query and output projections would cost the most on the tokens' side, so both move to the words' side.
    """

    def __init__(self, width: int, heads: int, eps: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.query, self.out = nn.LayerNorm(width, eps), nn.Linear(width, width), nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.gate = nn.Parameter(torch.zeros(1))

    def forward(self, video: Tensor, words: Tensor, mask: Tensor) -> Tensor:
        keys, values = self.key_value(words).unflatten(-1, (2, self.heads, -1)).unbind(2)
        keys = keys * keys.shape[-1] ** -0.5
        probes = torch.einsum("bshd,hdw->bhsw", keys, self.query.weight.unflatten(0, (self.heads, -1)))
        offsets = torch.einsum("bshd,hd->bhs", keys, self.query.bias.unflatten(0, (self.heads, -1)))
        replies = torch.einsum("bshd,whd->bhsw", values, self.out.weight.unflatten(1, (self.heads, -1)))
        scores = (self.norm(video) @ probes.flatten(1, 2).mT).unflatten(-1, (self.heads, -1))
        weights = (scores + offsets.masked_fill(~mask[:, None], -torch.inf)[:, None]).softmax(-1)
        return self.gate * (weights.flatten(2) @ replies.flatten(1, 2) + self.out.bias)


class VideoBlock(nn.Module):
    """In two halves, because `attend` does not depend on the question and `mix` may."""

    def __init__(self, width: int, heads: int, eps: float, fused: bool = False) -> None:
        super().__init__()
        self.time, self.space = (DividedAttention(width, heads, eps, over_time) for over_time in (True, False))
        self.to_text = VideoToText(width, heads, eps) if fused else None
        self.mlp_norm = nn.LayerNorm(width, eps)
        self.expand, self.contract = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def attend(
        self, tokens: Tensor, frames: int, keep_in_time: Tensor | None = None, keep_in_space: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """What space attention gives. Time attention reaches the block's output only through it."""
        return self.space(tokens + self.time(tokens, frames, keep_in_time)[0], frames, keep_in_space)

    def mix(self, tokens: Tensor, attended: Tensor, words: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        if self.to_text is not None:
            attended = attended + self.to_text(attended, words, mask)
        tokens = (tokens + attended).to(tokens.dtype)
        return tokens + self.contract(self._expanded(self.mlp_norm(tokens), tokens.dtype))

    def _expanded(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        if not (tokens.is_cuda and dtype == torch.float16):
            return F.gelu(self.expand(tokens))
        # cuBLAS applies GELU inside the product. Its tanh form is within 5e-4 of the exact one: fp16's own rounding.
        weight, bias = self.expand.weight.half(), self.expand.bias.half()
        expanded = torch._addmm_activation(bias, tokens.half().flatten(0, 1), weight.T, use_gelu=True)
        return expanded.unflatten(0, tokens.shape[:2])
