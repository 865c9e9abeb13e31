"""PSAC (Li et al., AAAI 2019): positional self-attention over frames and over words, then co-attention."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from baselines.classic import official
from baselines.classic.base import PADDING, WordModel, WordRecipe, official_list, padded, split_words
from baselines.classic.layers import attend
from baselines.positions import sinusoids
from harness.media.view import Features
from harness.model import Assets, Encoded, Setup, Weights, stack
from harness.samples import Query
from harness.settings import NonNegative, Optimizer, Positive

WORDS, LETTERS = 50, 17
HEADS, CONVOLUTIONS, KERNEL = 8, 4, 7
DROPOUT = 0.1


class PSACSettings(WordRecipe, frozen=True):
    epochs: Positive = 70
    optimizer: Optimizer = "adamax"
    learning_rate: NonNegative = 2e-3
    clip_norm: NonNegative = 0.25
    letter_width: Positive = 64
    video_head_width: Positive = 256

    def __post_init__(self) -> None:
        if self.width % HEADS:
            raise ValueError(f"width must be a multiple of {HEADS}")


def xavier_linear(inputs: int, outputs: int, bias: bool = False) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.xavier_uniform_(layer.weight)
    return layer


def self_attention(
    parts: Sequence[Tensor], training: bool, mask: Tensor | None = None, scale: float | None = None
) -> Tensor:
    query, key, value = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
    mixed = F.scaled_dot_product_attention(query, key, value, mask, DROPOUT * training, scale=scale)
    return mixed.transpose(1, 2).flatten(2)


class DeviationNorm(nn.LayerNorm):
    """Divides by the sample deviation plus 0.001, which differs measurably from a layer norm."""

    def forward(self, rows: Tensor) -> Tensor:
        deviation, mean = torch.std_mean(rows, -1, keepdim=True)
        return (rows - mean) / (deviation + 1e-3) * self.weight + self.bias


class VideoEncoder(nn.Module):
    def __init__(self, inputs: int, settings: PSACSettings) -> None:
        super().__init__()
        self.positions = nn.Parameter(sinusoids(36, 300, torch.device("cpu")))
        self.positions.data[0] = 0
        self.place, inner = nn.Linear(300, inputs), HEADS * settings.video_head_width
        self.query, self.key, self.value = (nn.Linear(inputs, inner, bias=False) for _ in range(3))
        self.output = nn.Linear(inner, inputs)
        nn.init.xavier_normal_(self.output.weight)
        for layer in (self.query, self.key, self.value):
            nn.init.normal_(layer.weight, std=(2 / ((inputs + HEADS) * settings.video_head_width)) ** 0.5)
        self.mlp = nn.Sequential(nn.Linear(inputs, settings.width), nn.ReLU(), nn.Linear(settings.width, inputs))
        self.attention_norm, self.mlp_norm = DeviationNorm(inputs), DeviationNorm(inputs)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, frames: Tensor) -> Tensor:
        rows = frames + self.place(self.positions[: frames.shape[1]])
        parts = self.query(rows), self.key(rows), self.value(rows)
        mixed = self_attention(parts, self.training, scale=frames.shape[-1] ** -0.5)
        rows = self.attention_norm(rows + self.dropout(self.output(mixed)))
        return frames + self.mlp_norm(rows + self.dropout(self.mlp(rows)))


class Spelling(nn.Module):
    """Joins a word's vector with a convolution over its letters, through two highway layers."""

    def __init__(self, letters: int, settings: PSACSettings) -> None:
        super().__init__()
        width = settings.width
        self.letters = nn.Embedding(letters, settings.letter_width)
        self.convolution = nn.Conv1d(settings.letter_width, width, 5)
        nn.init.kaiming_normal_(self.convolution.weight)
        self.merge = xavier_linear(width + settings.word_width, width)
        self.transforms, self.gates = (
            nn.ModuleList(xavier_linear(width, width, True) for _ in range(2)) for _ in range(2)
        )
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, vectors: Tensor, letters: Tensor, places: Tensor) -> Tensor:
        """`vectors` and `letters` describe the batch's distinct words, and `places` says where each stands."""
        spelt = self.convolution(F.dropout(self.letters(letters), 0.01, self.training).mT).amax(-1).relu()
        if self.training:  # Each occurrence of a word has its own dropout.
            return self._highway(torch.cat([F.embedding(places, spelt), self.dropout(vectors[places])], -1))
        return self._highway(torch.cat([spelt, vectors], -1))[places]

    def _highway(self, words: Tensor) -> Tensor:
        words = self.merge(words)
        for transform, gate in zip(self.transforms, self.gates, strict=True):
            words = words + gate(words).sigmoid() * (self.dropout(transform(words)) - words)
        return words


class QuestionEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        layers = range(CONVOLUTIONS)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in layers)
        self.depthwise = nn.ModuleList(
            nn.Conv1d(width, width, KERNEL, padding="same", groups=width, bias=False) for _ in layers
        )
        self.pointwise = nn.ModuleList(nn.Linear(width, width) for _ in layers)
        self.query, self.key_value = xavier_linear(width, width), xavier_linear(width, 2 * width)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.ReLU(), xavier_linear(width, width, True))
        nn.init.kaiming_normal_(self.mlp.get_parameter("0.weight"))
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        """`words` runs on into the padding that the convolutions reach; the result is as long as `mask`."""
        length, half = words.shape[1], words.shape[2] // 2
        rates = 10_000 ** -torch.linspace(0, 1, half, device=words.device)
        angles = torch.arange(length, device=words.device)[:, None] * rates
        words = words + torch.cat([angles.sin(), angles.cos()], -1)
        for i, (norm, depthwise, pointwise) in enumerate(zip(self.norms, self.depthwise, self.pointwise, strict=True)):
            rows = norm(words) if i % 2 else self.dropout(norm(words))
            words = words + self._thin(pointwise(depthwise(rows.mT).mT).relu(), i + 1)
        words = words[:, : mask.shape[1]]
        rows = self.dropout(self.attention_norm(words))
        parts = self.query(rows), *self.key_value(rows).chunk(2, -1)
        words = words + self._thin(self_attention(parts, self.training, mask[:, None, None]), CONVOLUTIONS + 1)
        return words + self._thin(self.mlp(self.dropout(self.mlp_norm(words))), CONVOLUTIONS + 2)

    def _thin(self, branch: Tensor, depth: int) -> Tensor:
        """In training, drop some numbers of a branch and now and then all of it; the deeper, the more."""
        rate = DROPOUT * depth / (CONVOLUTIONS + 1)
        return F.dropout(branch, rate) * float(torch.rand(()) >= rate) if self.training else branch


class CoAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        bounds = (6 / (width + 1)) ** 0.5, (6 / (width + 1)) ** 0.5, (3 / width) ** 0.5
        self.frame, self.word, self.pair = (nn.Parameter(torch.empty(width).uniform_(-b, b)) for b in bounds)
        self.output, self.dropout = xavier_linear(4 * width, width), nn.Dropout(DROPOUT)

    def forward(self, frames: Tensor, words: Tensor, mask: Tensor) -> Tensor:
        left, right = self.dropout(frames), self.dropout(words)
        scores = (left * self.pair + self.word) @ right.mT + left @ self.frame[:, None]
        asked, recalled = attend(scores, words, mask), attend(scores, attend(scores.mT, frames), mask)
        return self.output(torch.cat([frames, asked, frames * asked, frames * recalled], -1).mean(1))


class PSAC(WordModel):
    Settings = PSACSettings

    def __init__(self, settings: PSACSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        width, inputs = settings.width, self.widths["frames"]
        self.alphabet = {letter: row for row, letter in enumerate(assets["letters"])}
        self.embedding.requires_grad_(False)
        self.video, self.narrow = VideoEncoder(inputs, settings), weight_norm(nn.Linear(inputs, width))
        # The official table has 40 rows, however few letters there are.
        self.spelling = Spelling(max(len(self.alphabet), 40), settings)
        self.question, self.co_attention = QuestionEncoder(width), CoAttention(width)
        self.hidden = weight_norm(nn.Linear(width, 2 * width), dim=-1)
        self.answer = weight_norm(nn.Linear(2 * width, len(self.answers)), dim=-1)

    @classmethod
    def features(cls, settings: PSACSettings) -> Mapping[str, Features]:
        return {"frames": Features("frames")}

    @classmethod
    def prepare(cls, settings: PSACSettings, setup: Setup) -> Assets:
        assets = super().prepare(settings, setup)
        seen = ["|", *sorted(set("".join(assets["words"][2:])) - {"|"})]
        return {**assets, "letters": official_list(setup, "char_vocab.txt") if setup.official else seen}

    def encode(self, units: Mapping[str, Tensor]) -> Tensor:
        return self.narrow(self.video(units["frames"]))

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        numbers = {"": PADDING}
        questions = [split_words(query.text)[:WORDS] for query in queries]
        rows = [[numbers.setdefault(word, len(numbers)) for word in question] for question in questions]
        # The official code pads to 50 words. Padding beyond the reach of the convolutions changes nothing.
        longest = max(map(len, rows))
        places = padded(rows, min(longest + CONVOLUTIONS * (KERNEL // 2), WORDS), self.device)
        letters = padded([[self.alphabet.get(c, PADDING) for c in word] for word in numbers], LETTERS, self.device)
        ids = torch.tensor([PADDING, *self.rows(list(numbers)[1:])]).to(self.device, non_blocking=True)
        mask = places[:, :longest] != PADDING
        words = self.question(self.spelling(self.embedding(ids), letters, places), mask)
        fused = self.co_attention(stack(encoded)[:, 0], words, mask)
        return self.answer(F.dropout(self.hidden(fused).relu(), 0.5, self.training))

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.psac(weights)
