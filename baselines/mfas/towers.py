"""The video tower, and its fusion with the text tower."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from baselines.mfas import grid
from baselines.mfas.blocks import VideoBlock
from baselines.mfas.compiling import compile_methods
from baselines.mfas.settings import FusionSettings, TowerSettings
from baselines.text import TextEncoder


class VideoTower(nn.Module):
    """A ViT with time attention. With `coarse`, the plain blocks have twins that work on patches twice as large."""

    def __init__(self, settings: TowerSettings, eps: float, fused: int = 0, coarse: bool = False) -> None:
        super().__init__()
        width, heads, plain = settings.width, settings.heads, settings.depth - fused
        self.frames, self.side, self.coarse = settings.frames, settings.size // settings.patch, coarse
        self.patches = nn.Conv2d(3, width, settings.patch, settings.patch)
        self.cls = nn.Parameter(torch.zeros(1, 1, width))
        self.space_position = nn.Parameter(nn.init.trunc_normal_(torch.empty(1, 1 + self.side**2, width), std=0.02))
        self.time_position = nn.Parameter(torch.zeros(1, self.frames, width))
        blocks = nn.ModuleList(VideoBlock(width, heads, eps, fused=i >= plain) for i in range(settings.depth))
        twins = nn.ModuleList(VideoBlock(width, heads, eps) for _ in range(plain if coarse else 0))
        self.blocks, self.coarse_blocks = cast(list[VideoBlock], blocks), cast(list[VideoBlock], twins)
        self.plain = plain
        if coarse:
            self.coarse_position = nn.Parameter(
                nn.init.trunc_normal_(torch.empty(1, self.side**2 // 4, width), std=0.02)
            )
            self.coarse_to_fine, self.coarse_from_fine = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))

    def embed(self, frames: Tensor) -> Tensor:
        # The convolution as the matrix product that it is: cuDNN is slow on three channels.
        pixels = frames.unflatten(-1, (self.side, -1)).unflatten(-3, (self.side, -1)).permute(0, 1, 3, 5, 2, 4, 6)
        patches = F.linear(pixels.flatten(4).flatten(2, 3), self.patches.weight.flatten(1), self.patches.bias)
        position = self.space_position[:, 1:]
        if self.coarse:
            position = position + grid.doubled(self.coarse_position, 1, self.side // 2)
        cls = (self.cls + self.space_position[:, :1]).expand(len(frames), -1, -1)
        tokens = torch.cat([cls, (patches + (position + self.time_position[0, :, None])).flatten(1, 2)], 1)
        # Training keeps the residual stream in float32. Evaluation need not: the engine redoes an overflow.
        return tokens if torch.is_grad_enabled() else tokens.to(patches.dtype)

    def exchange(self, fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 3."""
        spread = torch.cat([coarse[:, :1], grid.doubled(coarse[:, 1:], self.frames, self.side // 2)], 1)
        pooled = grid.pooled(fine, self.frames, self.side)
        gained = fine + self.coarse_to_fine * spread, coarse + self.coarse_from_fine * pooled
        return gained[0].to(fine.dtype), gained[1].to(fine.dtype)

    def forward(self, frames: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The tokens after the plain blocks, and how CLS scored every token in the last of them, per stream."""
        streams = [self.embed(frames)]
        if self.coarse:
            streams.append(grid.pooled(streams[0], self.frames, self.side))
        scores = []
        for depth in range(self.plain):
            for stream, blocks in enumerate((self.blocks, self.coarse_blocks)[: len(streams)]):
                attended, qkv = blocks[depth].attend(streams[stream], self.frames)
                streams[stream] = blocks[depth].mix(streams[stream], attended)
                if depth == self.plain - 1:
                    scores.append(_cls_scores(qkv.detach()))
            if self.coarse:
                streams = list(self.exchange(*streams))
        return streams[0], scores

    def open_gates(self) -> None:
        """For training from scratch, where there is no pre-trained function for closed paths to protect."""
        for table in (self.space_position, self.time_position):
            nn.init.normal_(table, std=0.5)
        for block in (*self.blocks, *self.coarse_blocks):
            block.time.qkv.reset_parameters()
            block.time.out.reset_parameters()
            if block.to_text is not None:
                nn.init.ones_(block.to_text.gate)

    def compile_blocks(self) -> None:
        compile_methods(self, "embed", "exchange")
        for block in (*self.blocks, *self.coarse_blocks):
            compile_methods(block, "attend", "mix", any_length=True)


def _cls_scores(qkv: Tensor) -> Tensor:
    """[batch, tokens]: before the softmax, averaged over heads."""
    heads, width = qkv.shape[-2:]
    query, keys = qkv[:, :1, 0].flatten(2), qkv[:, :, 1].flatten(2)
    return ((query / (heads * width**0.5)) @ keys.mT)[:, 0]


class Clip(NamedTuple):
    """Everything that no question changes: the input of the first fused block, and its space attention."""

    tokens: Tensor
    attended: Tensor
    keep: Tensor
    """True for CLS and the selected cells."""


class Fused(NamedTuple):
    cls: Tensor
    """[questions, width]: the video's final CLS."""
    words: Tensor
    """[questions, tokens and padding, width]: the question after the last text layer that ran."""
    frames: Tensor
    """[questions, frames, cells, width]: the output of the next-to-last block."""


class Fusion(nn.Module):
    """EgoVLPv2, and with its three switches MFAS."""

    def __init__(self, settings: FusionSettings) -> None:
        super().__init__()
        self.settings = s = settings
        self.video = VideoTower(s, 1e-5, s.fused, coarse=s.ppm)
        self.text = TextEncoder(s.vocabulary, s.width, s.heads, s.depth, 1e-5, s.text_dropout, s.fused)
        self.norm = nn.LayerNorm(s.width, 1e-6)

    def encode(self, frames: Tensor) -> list[Clip]:
        s = self.settings
        tokens, scores = self.video(frames)
        keep = torch.ones(tokens.shape[:2], dtype=torch.bool, device=tokens.device)
        if s.ps:
            cells = slice(None, -1) if s.shift_scores else slice(1, None)
            per_frame = (stream[:, cells].unflatten(1, (s.frames, -1)) for stream in scores)
            keep[:, 1:] = grid.select(grid.merged_scores(*per_frame), s.k).flatten(1)
        tokens, keep, count = self._aggregate(self.video.plain, tokens, keep, s.frames)
        attended = self._attend(self.video.plain, tokens, keep, count)
        return [Clip(*parts) for parts in zip(tokens, attended, keep, strict=True)]

    def forward(self, clips: Sequence[Clip], ids: Tensor, mask: Tensor, last_text_layer: bool = False) -> Fused:
        """One clip per question. The last text layer has no effect on CLS, so it runs only on request."""
        s = self.settings
        # GPU kernels are much faster on rows of 32 words than of 30.
        ids, mask = (F.pad(each, (0, -each.shape[1] % 8)) for each in (ids, mask))
        words = self.text(ids, mask)
        tokens, attended, keep = map(torch.stack, zip(*clips, strict=True))
        for depth in range(self.video.plain, s.depth):
            last = depth == s.depth - 1
            if last:
                frames = tokens[:, 1:].unflatten(1, (s.frames, -1))
            if depth > self.video.plain:
                tokens, keep, count = self._aggregate(depth, tokens, keep, s.frames)
                attended = self._attend(depth, tokens, keep, count)
            needed = (tokens[:, :1], attended[:, :1]) if last else (tokens, attended)
            mixed = self.video.blocks[depth].mix(*needed, words, mask)
            if last_text_layer or not last:
                words = self.text.layers[depth](words, mask, tokens)
            tokens = mixed
        return Fused(self.norm(tokens[:, 0]), words, frames)

    def _attend(self, depth: int, tokens: Tensor, keep: Tensor, frames: int) -> Tensor:
        in_space = keep if self.settings.ps else None
        in_time = in_space if self.settings.mask_time else None
        return self.video.blocks[depth].attend(tokens, frames, in_time, in_space)[0]

    def _aggregate(self, depth: int, tokens: Tensor, keep: Tensor, frames: int) -> tuple[Tensor, Tensor, int]:
        """Eq. 8: the last three blocks see patches, then frames, then the whole video. Also gives the frames left."""
        remaining = self.settings.depth - depth
        if not self.settings.ha or remaining > 3:
            return tokens, keep, frames
        side = grid.side_of(tokens, frames)
        window, span = {3: (2, 1), 2: (side, 1), 1: (1, frames)}[remaining]
        tokens, keep = (grid.pooled(each, frames, side, window, span) for each in (tokens, keep))
        return tokens, keep, frames // span

    def compile_blocks(self) -> None:
        self.video.compile_blocks()
        for layer in self.text.layers:
            compile_methods(layer, "forward")
