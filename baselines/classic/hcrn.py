"""HCRN (Le et al., CVPR 2020): relations among frames, then among clips, conditioned on motion and the question."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from baselines.classic import official
from baselines.classic.base import WordModel, WordRecipe, batched, unbatched
from baselines.classic.layers import GroupedLinear, attend, packed
from harness.media.view import Features
from harness.model import Assets, Encoded, Weights
from harness.samples import Query, Unit
from harness.settings import NonNegative, Positive

CLIPS, FRAMES = 8, 16
NOISE_CLIPS = 16


class HCRNSettings(WordRecipe, frozen=True):
    epochs: Positive = 60
    learning_rate: NonNegative = 1e-4
    clip_norm: NonNegative = 12.0
    features: str = ""
    """Features with one row per time step, to use in place of EgoTaskQA's appearance and motion."""

    def __post_init__(self) -> None:
        if self.width % 2:
            raise ValueError("width must be even")


class Clips(Features, frozen=True):
    """Any number of rows, averaged into 8 clips of 16."""

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        rows = super().load(unit, draw).astype(np.float32)
        edges = np.arange(CLIPS * FRAMES + 1) * len(rows) // (CLIPS * FRAMES)
        means = np.add.reduceat(rows, edges[:-1]) / np.diff(edges).clip(1)[:, None].astype(np.float32)
        return means.reshape(CLIPS, FRAMES, -1)


class Relations(nn.Module):
    """For each size from all objects but one down to two, the mean of a random subset, joined with a condition."""

    def __init__(self, objects: int, width: int, gated: bool) -> None:
        super().__init__()
        self.value = GroupedLinear(objects - 2, 2 * width, width)
        self.gate = GroupedLinear(objects - 2, 2 * width, width) if gated else None

    def forward(self, objects: Tensor, condition: Tensor, orders: Tensor) -> Tensor:
        """[batch, sets, n, width] to [batch, sets, n - 2, width]. `orders` holds a permutation for each size."""
        sizes = torch.arange(objects.shape[2] - 1, 1, -1, device=objects.device)[:, None]
        means = ((orders < sizes) / sizes) @ objects
        relations = F.elu(self._join(self.value, means, condition))
        return relations * self._join(self.gate, means, condition).sigmoid() if self.gate else relations

    @staticmethod
    def _join(layer: GroupedLinear, means: Tensor, condition: Tensor) -> Tensor:
        # The layer reads [mean, condition]. Split, it projects a condition once for all the sets that share it.
        for_mean, for_condition = layer.weight.chunk(2, -1)
        conditioned = F.linear(condition, for_condition.flatten(0, 1), layer.bias.flatten())
        return torch.einsum("bsgi,goi->bsgo", means, for_mean) + conditioned.unflatten(-1, layer.bias.shape)


class QuestionPool(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.question, self.video = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.joint, self.score = nn.Linear(2 * width, width), nn.Linear(width, 1)

    def forward(self, relations: Tensor, question: Tensor) -> Tensor:
        relations = F.dropout(relations, 0.15, self.training)
        video = self.video(relations)
        joint = F.elu(self.joint(torch.cat([video, video * self.question(question)[:, None]], -1)))
        return attend(self.score(joint).mT, relations)[:, 0]


class BatchNorm(nn.BatchNorm1d):
    def forward(self, rows: Tensor) -> Tensor:
        # The last batch of an epoch may hold one question, which has no variance.
        if len(rows) == 1:
            return F.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias)
        return super().forward(rows)


class HCRN(WordModel):
    Settings = HCRNSettings

    def __init__(self, settings: HCRNSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        width, (appearance, motion) = settings.width, self.input_widths()
        self.question_lstm = nn.LSTM(settings.word_width, width // 2, batch_first=True, bidirectional=True)
        self.appearance, self.clip_motion = nn.Linear(appearance, width), nn.Linear(motion, width)
        self.motion_lstm, self.video_motion = nn.LSTM(motion, width, batch_first=True), nn.Linear(width, width)
        self.condition, self.summary = nn.Linear(width, width), nn.Linear(width, width)
        self.clip_by_motion = Relations(FRAMES, width, gated=False)
        self.clip_by_question = Relations(FRAMES - 2, width, gated=True)
        self.video_by_motion = Relations(CLIPS, width, gated=False)
        self.video_by_question = Relations(CLIPS - 2, width, gated=True)
        self.pool = QuestionPool(width)
        self.hidden = nn.Sequential(
            nn.Dropout(0.15), nn.Linear(2 * width, width), nn.ELU(), BatchNorm(width), nn.Dropout(0.15)
        )
        self.answer = nn.Linear(width, len(self.answers))
        for name, parameter in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(parameter)
            elif parameter.ndim > 1:
                bound = 1 if parameter is self.embedding.weight else (6 / sum(parameter.shape[-2:])) ** 0.5
                nn.init.uniform_(parameter, -bound, bound)

    @classmethod
    def features(cls, settings: HCRNSettings) -> Mapping[str, Features]:
        if settings.features:
            return {"appearance": Clips(settings.features)}
        return {"appearance": Features("appearance"), "motion": Features("motion")}

    def input_widths(self) -> tuple[int, int]:
        return self.widths["appearance"], self.widths.get("motion", self.widths["appearance"])

    def encode(self, units: Mapping[str, Tensor]) -> list[tuple[Tensor, ...]]:
        motion = units["motion"] if "motion" in units else units["appearance"].mean(2)
        overall = self.video_motion(self.motion_lstm(motion)[0][:, -1:])
        return unbatched(self.appearance(units["appearance"]), self.clip_motion(motion), overall)

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        frames, clip_motion, video_motion = batched(encoded)
        words, _, lengths = self.embed(queries)
        _, (last, _) = self.question_lstm(packed(F.dropout(words, 0.15, self.training).tanh(), lengths))
        question = F.dropout(torch.cat([last[0], last[1]], -1), 0.18, self.training)
        condition, orders = self.condition(question)[:, None], self.orders(queries)
        clips = self.clip_by_question(self.clip_by_motion(frames, clip_motion, orders[0]), condition, orders[1])
        video = self.video_by_motion(clips.transpose(1, 2), video_motion, orders[2])
        video = self.video_by_question(video, condition, orders[3])
        return self.answer(
            self.hidden(torch.cat([self.pool(video.flatten(1, 2), question), self.summary(question)], -1))
        )

    def orders(self, queries: Sequence[Query]) -> list[Tensor]:
        """The permutations that choose each unit's subsets, set by each question's seed."""
        shapes = [(sets, n - 2, n) for sets, n in ((CLIPS, FRAMES), (CLIPS, FRAMES - 2), (1, CLIPS), (1, CLIPS - 2))]
        counts = [sets * sizes * n for sets, sizes, n in shapes]
        seeds = torch.tensor([query.seed for query in queries])
        keys = random_integers(seeds.to(self.device, non_blocking=True), sum(counts)).split(counts, 1)
        return [part.unflatten(1, shape).argsort() for part, shape in zip(keys, shapes, strict=True)]

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.adapted(weights, official.HCRN)


class BlindSettings(HCRNSettings, frozen=True):
    noise_width: Positive = 2048


class BlindHCRN(HCRN):
    """Sees noise in place of the video: fresh in training, and otherwise one of a few fixed clips, set by the seed."""

    Settings = BlindSettings
    noise: Tensor

    def __init__(self, settings: BlindSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        noise = np.random.RandomState(0).standard_normal((NOISE_CLIPS, CLIPS, FRAMES + 1, settings.noise_width))
        self.register_buffer("noise", torch.from_numpy(noise).float(), persistent=False)

    @classmethod
    def features(cls, settings: HCRNSettings) -> Mapping[str, Features]:
        return {}

    def input_widths(self) -> tuple[int, int]:
        return self.settings.noise_width, self.settings.noise_width

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        if self.training:
            noise, picks = torch.randn(len(queries), *self.noise.shape[1:], device=self.device), np.arange(len(queries))
        else:
            used, picks = np.unique([query.seed % NOISE_CLIPS for query in queries], return_inverse=True)
            noise = self.noise[used.tolist()]
        clips = self.encode({"appearance": noise[:, :, :FRAMES], "motion": noise[:, :, FRAMES]})
        return super().logits([[clips[pick]] for pick in picks], queries)


def random_integers(seeds: Tensor, count: int) -> Tensor:
    """SplitMix64: `count` numbers for each seed, in one pass and the same on every device."""
    state = seeds[:, None] + torch.arange(1, count + 1, device=seeds.device) * (0x9E3779B97F4A7C15 - 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1)):
        state = (state ^ ((state >> shift) & (2 ** (64 - shift) - 1))) * factor
    return state
