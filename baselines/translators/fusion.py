"""Equations 2 to 4 of the paper: projections, task and position embeddings, a transformer and a decoder."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from baselines.positions import sinusoids
from baselines.translators.settings import TranslatorSettings


class Stream(nn.Module):
    """One task model's way into the shared space."""

    def __init__(self, width: int, settings: TranslatorSettings) -> None:
        super().__init__()
        self.projection = nn.Linear(width, settings.dim)
        self.embedding = nn.Parameter(torch.randn(settings.positions, settings.dim))


class PreNormLayer(nn.Module):
    """torch's layer cannot have heads whose widths add up to more than `dim`."""

    HEAD_WIDTH = 128

    def __init__(self, dim: int, heads: int, feedforward: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.qkv = nn.Linear(dim, 3 * heads * self.HEAD_WIDTH, bias=False)
        self.out = nn.Linear(heads * self.HEAD_WIDTH, dim, bias=False)
        self.mlp = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, feedforward), nn.GELU(), nn.Linear(feedforward, dim))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, src_key_padding_mask: Tensor | None) -> Tensor:
        query, key, value = self.qkv(self.norm(x)).unflatten(-1, (3, -1, self.HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        visible = None if src_key_padding_mask is None else ~src_key_padding_mask[:, None, None]
        attended = F.scaled_dot_product_attention(query, key, value, visible)
        x = x + self.dropout(self.out(attended.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.mlp(x))


class Fusion(nn.Module):
    def __init__(self, widths: Mapping[str, int], outputs: int, settings: TranslatorSettings) -> None:
        super().__init__()
        self.settings, dim = settings, settings.dim
        self.streams = nn.ModuleDict({name: Stream(width, settings) for name, width in widths.items()})
        self.norm = nn.Identity() if settings.prenorm else nn.LayerNorm(dim)
        sizes = dim, settings.heads, settings.feedforward, settings.dropout
        self.layers = nn.ModuleList(
            PreNormLayer(*sizes) if settings.prenorm else nn.TransformerEncoderLayer(*sizes, batch_first=True)
            for _ in range(settings.layers)
        )
        self.output_norm = nn.LayerNorm(dim) if settings.output_norm == "own" else nn.Identity()
        self.decoder = nn.Linear(dim, outputs)

    def forward(self, features: Mapping[str, Sequence[Tensor]]) -> Tensor:
        """[sequences, outputs], from each stream's [tokens, width] of each sequence. Their lengths may differ."""
        embedded, paddings = zip(
            *(self._embed(self.streams[name], rows) for name, rows in features.items()), strict=True
        )
        padding = torch.cat(paddings, 1)
        x = self._drop(torch.cat(embedded, 1), self.settings.token_dropout)
        is_ragged, padding = padding.any(), padding.to(x.device, non_blocking=True)
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=padding if is_ragged else None)
        mean = x.float().masked_fill(padding[..., None], 0).sum(1) / (~padding).sum(1, keepdim=True)
        norm = self.norm if self.settings.output_norm == "shared" else self.output_norm
        return self.decoder(self._drop(norm(mean), self.settings.output_dropout))

    def _embed(self, stream: nn.Module, rows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Padded tokens, and on the CPU a mask of the padding."""
        assert isinstance(stream, Stream)
        x = stream.projection(pad_sequence(list(rows), batch_first=True))
        x = self.norm(self._drop(x, self.settings.projection_dropout))
        steps, lengths = torch.arange(x.shape[1]), torch.tensor([[len(row)] for row in rows])
        places = (steps * self.settings.positions // lengths).clamp(max=self.settings.positions - 1)
        x = x + F.embedding(places.to(x.device, non_blocking=True), stream.embedding)
        if self.settings.sinusoid:
            x = x + sinusoids(x.shape[1], x.shape[2], x.device)
        return x, steps >= lengths

    def _drop(self, x: Tensor, share: float) -> Tensor:
        return F.dropout(x, share, self.training)
