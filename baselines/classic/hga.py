"""HGA (Jiang and Han, AAAI 2020): words and shots as the nodes of one graph."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm
from torch.nn.utils.rnn import pad_packed_sequence

from baselines.classic import official
from baselines.classic.base import WordModel, WordRecipe, batched, unbatched
from baselines.classic.layers import GroupedLinear, attend, packed
from harness.media.view import Features
from harness.model import Assets, Encoded, Weights
from harness.samples import Query
from harness.settings import Fraction, NonNegative, Positive

GRAPH_LAYERS = 3


class HGASettings(WordRecipe, frozen=True):
    epochs: Positive = 150
    batch_size: Positive = 64
    learning_rate: NonNegative = 1e-4
    dropout: Fraction = 0.3
    blocks: Positive = 20
    block_width: Positive = 80
    rank: Positive = 15


def normalise(rows: Tensor) -> Tensor:
    return F.layer_norm(rows, rows.shape[-1:])


class RandomProjection(nn.Linear):
    """The official weight dropout cuts these layers off from the gradient, so they keep their random start."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__(inputs, outputs, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.requires_grad_(False)

    def forward(self, rows: Tensor) -> Tensor:
        return F.linear(rows, self.dropout(self.weight))


class Side(nn.Module):
    """The question's or the video's half of the co-attention."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.key, self.value, self.output = (RandomProjection(width, width, dropout) for _ in range(3))

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        nodes = normalise(states)
        return nodes, self.key(nodes), self.value(nodes)


class Graph(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        first, second = (weight_norm(nn.Linear(width, width, bias=False)) for _ in range(2))
        self.edges = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
        self.layers = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(GRAPH_LAYERS))
        self.dropout = nn.Dropout(dropout)

    def forward(self, nodes: Tensor) -> Tensor:
        """No layer has a bias, so a node of zeros stays zero and touches no other."""
        # Nothing bounds the adjacency, and float16 would overflow.
        with torch.autocast(nodes.device.type, enabled=False):
            edges = self.edges(nodes)
            adjacency = edges @ edges.mT
            for layer in self.layers:
                nodes = self.dropout(normalise(adjacency @ layer(nodes)).relu())
        # The official attention takes its softmax over a single number, so every node has weight 1.
        return nodes.sum(1)


class BlockFusion(nn.Module):
    """A block-diagonal, low-rank bilinear product of two vectors (Ben-younes et al., AAAI 2019)."""

    def __init__(self, settings: HGASettings, dropout: float) -> None:
        super().__init__()
        self.blocks, self.rank, size = settings.blocks, settings.rank, settings.block_width
        self.inputs = nn.ModuleList(nn.Linear(settings.width, self.blocks * size) for _ in range(2))
        self.factors = nn.ModuleList(GroupedLinear(self.blocks, size, self.rank * size) for _ in range(2))
        self.dropout = nn.Dropout(dropout)

    def forward(self, *pair: Tensor) -> Tensor:
        left, right = (
            factor(self.dropout(layer(vector)).unflatten(-1, (self.blocks, -1)))
            for vector, layer, factor in zip(pair, self.inputs, self.factors, strict=True)
        )
        product = (left * right).unflatten(-1, (self.rank, -1)).sum(-2)
        return F.normalize(product.relu().sqrt() - (-product).relu().sqrt(), dim=-1).flatten(1)


class HGA(WordModel):
    Settings = HGASettings

    def __init__(self, settings: HGASettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        width, dropout, inputs = settings.width, settings.dropout, self.widths["vgg"]
        self.motion = RandomProjection(self.widths["c3d"], inputs, dropout)
        self.merge = RandomProjection(2 * inputs, inputs, dropout)
        self.word_input = nn.Linear(settings.word_width, width, bias=False)
        self.video_input = nn.Linear(inputs, width, bias=False)
        self.question_gru, self.video_gru = (nn.GRU(width, width, batch_first=True) for _ in range(2))
        self.question_side, self.video_side = Side(width, dropout), Side(width, dropout)
        self.graph, self.dropout = Graph(width, dropout), nn.Dropout(dropout)
        self.global_fusion, self.fusion = BlockFusion(settings, dropout), BlockFusion(settings, 0)
        fused = settings.blocks * settings.block_width
        self.summary, self.answer = nn.Linear(fused, width), nn.Linear(fused, len(self.answers))

    @classmethod
    def features(cls, settings: HGASettings) -> Mapping[str, Features]:
        return {"vgg": Features("vgg"), "c3d": Features("c3d")}

    def encode(self, units: Mapping[str, Tensor]) -> list[tuple[Tensor, ...]]:
        merged = self.merge(torch.cat([units["vgg"], self.motion(units["c3d"]).relu()], -1)).relu()
        states, last = self.video_gru(self.dropout(self.video_input(merged).relu()))
        return unbatched(last[0], *self.video_side(states))

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        video, shots, shot_keys, shot_values = batched(encoded)
        vectors, mask, lengths = self.embed(queries)
        states, question = self.question_gru(packed(self.word_input(self.dropout(vectors)).relu(), lengths))
        words, word_keys, word_values = self.question_side(pad_packed_sequence(states, batch_first=True)[0])
        scores = word_keys @ shot_keys.mT * self.settings.width**-0.5
        words = normalise(words + self.question_side.output(attend(scores, shot_values))) * mask[..., None]
        shots = normalise(shots + self.video_side.output(attend(scores.mT, word_values, mask)))
        overall = self.summary(self.global_fusion(question[0], video))
        return self.answer(self.fusion(overall, self.graph(torch.cat([words, shots], 1).float())))

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.adapted(weights, official.HGA)
