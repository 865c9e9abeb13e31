"""The text encoder that BERT, DistilBERT and RoBERTa share, with room for EgoVLPv2's attention to the video."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from baselines.renaming import Rules, renamed
from harness.model import Weights

POSITIONS = 512


class TextToVideo(nn.Module):
    """A few words attend to thousands of video tokens.

    Projecting every token to a key and a value would cost the most, so both projections move to the words' side.
    """

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        self.query, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        # A key's bias would shift all of a word's scores alike.
        self.key = nn.Linear(width, width, bias=False)
        self.gate = nn.Parameter(torch.zeros(1))

    def forward(self, words: Tensor, video: Tensor) -> Tensor:
        queries = self.query(words).unflatten(-1, (self.heads, -1))
        to_keys, to_values = (layer.weight.unflatten(0, (self.heads, -1)) for layer in (self.key, self.value))
        probes = torch.einsum("bshd,hdw->bshw", queries * queries.shape[-1] ** -0.5, to_keys).flatten(1, 2)
        weights = self.dropout((video @ probes.mT).softmax(1))
        gathered = (weights.mT @ video).unflatten(1, (-1, self.heads))
        values = torch.einsum("bshw,hdw->bshd", gathered, to_values).flatten(2) + self.value.bias
        return self.gate * self.dropout(self.out(values))


class TextLayer(nn.Module):
    def __init__(self, width: int, heads: int, eps: float, dropout: float, fused: bool) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.to_video = TextToVideo(width, heads, dropout) if fused else None
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.expand, self.contract = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, words: Tensor, mask: Tensor, video: Tensor | None = None) -> Tensor:
        query, key, value = (
            layer(words).unflatten(-1, (self.heads, -1)).transpose(1, 2) for layer in (self.query, self.key, self.value)
        )
        dropout = self.dropout.p if self.training else 0.0
        attended = F.scaled_dot_product_attention(query, key, value, mask[:, None, None], dropout)
        attended = self.dropout(self.out(attended.transpose(1, 2).flatten(2)))
        if self.to_video is not None:
            attended = attended + self.to_video(attended, video)
        words = self.attention_norm(words + attended)
        return self.mlp_norm(words + self.dropout(self.contract(F.gelu(self.expand(words)))))


class TextEncoder(nn.Module):
    """`forward` runs the plain layers. The last `fused` ones need the video, so their owner runs them."""

    def __init__(
        self, vocabulary: int, width: int, heads: int, depth: int, eps: float, dropout: float, fused: int = 0
    ) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(POSITIONS, width)
        self.norm, self.dropout = nn.LayerNorm(width, eps), nn.Dropout(dropout)
        self.plain = depth - fused
        self.layers = nn.ModuleList(TextLayer(width, heads, eps, dropout, i >= self.plain) for i in range(depth))
        for table in (self.words, self.positions):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        words = self.dropout(self.norm(self.words(ids) + self.positions.weight[: ids.shape[1]]))
        for layer in self.layers[: self.plain]:
            words = layer(words, mask)
        return words


_NAMES: Rules = {
    r"^text\.(pooler\.|embeddings\.position_ids)|crossattention_t2i\.self\.key\.bias": None,
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"^text\.embeddings\.(word|position|token_type)_embeddings": r"text.\1s",
    r"^text\.embeddings\.LayerNorm": "text.norm",
    r"^text\.(encoder|transformer)\.layer\.": "text.layers.",
    r"crossattention_t2i\.self\.": "to_video.",
    r"crossattention_t2i\.output\.dense": "to_video.out",
    r"alpha_t2i": "to_video.gate",
    r"attention\.self\.": "",
    r"attention\.q_lin": "query",
    r"attention\.k_lin": "key",
    r"attention\.v_lin": "value",
    r"attention\.(output\.dense|out_lin)": "out",
    r"attention\.output\.LayerNorm|sa_layer_norm": "attention_norm",
    r"intermediate\.dense|ffn\.lin1": "expand",
    r"output\.dense|ffn\.lin2": "contract",
    r"output\.LayerNorm|output_layer_norm": "mlp_norm",
}


def adapt_text(weights: Weights, prefix: str) -> Weights:
    """The transformers model stored under `prefix` (a pattern), as a TextEncoder named `text`."""
    weights = renamed(weights, {rf"^({prefix})\.": "text.", **_NAMES})
    if (positions := weights.get("text.positions.weight")) is not None:
        # RoBERTa's table starts with two unused rows. All text is of token type 0, so that row joins the positions.
        types = weights.pop("text.token_types.weight", None)
        weights["text.positions.weight"] = positions[-POSITIONS:] + (0 if types is None else types[0])
    return weights


def pretrained_text(weights: Weights) -> Weights:
    """A hub checkpoint's encoder, without its pre-training heads."""
    return renamed(adapt_text(weights, "roberta|bert|distilbert"), {r"^(?!text\.)": None})
