"""TalkNet, the active speaker baseline. Unlike the released code, it lets no frame reach another sample."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from baselines.social import official
from baselines.social.base import ClassWeight, SocialModel, SocialRecipe, probabilities
from baselines.social.hearing import GatedResNet, Projection
from baselines.social.ragged import Timeline, per_picture
from harness.media.audio import Mfcc
from harness.media.faces import LowerFaces
from harness.media.view import View
from harness.model import Assets, Encoded, Frozen, Weights
from harness.samples import Prediction, Query
from harness.settings import NonNegative, Positive, Schedule

HEADS = 8
CONTEXT = 5
"""Frames that the first convolution sees."""

lip_norm = partial(nn.BatchNorm2d, eps=1e-3)


class TalkNetSettings(SocialRecipe, frozen=True):
    epochs: Positive = 25
    batch_size: Positive = 8
    micro_batch_size: Positive = 8
    learning_rate: NonNegative = 1e-4
    schedule: Schedule = "exponential"
    positive_weight: ClassWeight = 0.8
    size: Positive = 112
    temporal_blocks: Positive = 5
    audio_depths: tuple[Positive, Positive, Positive, Positive] = (3, 4, 6, 3)
    allow_silence: bool = False
    """Whether a video without sound counts as silent, rather than as an error."""
    released: bool = False
    """Give a translator the inputs of the released ones, in which a gap in a track puts the sound out of step."""

    def __post_init__(self) -> None:
        if self.width % (2 * HEADS):
            raise ValueError(f"width must be a multiple of {2 * HEADS}")


class LipStage(nn.Module):
    """Two residual steps, the second of which adds to the first one's sum before it is normalised."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()

        def branch(inputs: int, stride: int) -> nn.Module:
            first, second = (
                nn.Conv2d(inputs, width, 3, stride, 1, bias=False),
                nn.Conv2d(width, width, 3, 1, 1, bias=False),
            )
            return nn.Sequential(first, lip_norm(width), nn.ReLU(), second)

        self.shortcut = nn.Identity() if stride == 1 else Projection(inputs, width, stride)
        self.first, self.first_norm = branch(inputs, stride), lip_norm(width)
        self.second, self.second_norm = branch(width, 1), lip_norm(width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x) + self.shortcut(x)
        return F.relu(self.second_norm(self.second(F.relu(self.first_norm(x))) + x))


class TemporalBlock(nn.Module):
    """A depthwise convolution in time, a norm over all of one sequence, and a pointwise convolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width)
        self.depthwise = nn.Conv1d(width, width, 3, padding=1, groups=width, bias=False)
        self.activation = nn.PReLU()
        self.scale, self.shift = nn.Parameter(torch.ones(1, width, 1)), nn.Parameter(torch.zeros(1, width, 1))
        self.pointwise = nn.Conv1d(width, width, 1, bias=False)

    def forward(self, x: Tensor, time: Timeline) -> Tensor:
        y = self.activation(self.depthwise(time.clear(self.norm(F.relu(x))))).float()
        y = y - time.spread(time.mean(y.mean(1, keepdim=True)))
        y = y * time.spread(time.mean(y.square().mean(1, keepdim=True)) + 1e-8).rsqrt()
        return time.clear(x + self.pointwise(y * self.scale + self.shift))


class Attention(nn.TransformerEncoderLayer):
    """An encoder layer whose queries may come from another stream."""

    def __init__(self, width: int) -> None:
        super().__init__(width, HEADS, 4 * width, batch_first=True)

    def attend(self, x: Tensor, queries: Tensor, padding: Tensor) -> Tensor:
        x = self.norm1(x + self.dropout1(self.self_attn(queries, x, x, padding, need_weights=False)[0]))
        return self.norm2(x + self._ff_block(x))


class TalkNetBackbone(nn.Module):
    def __init__(self, settings: TalkNetSettings) -> None:
        super().__init__()
        channels, width, half = settings.channels, settings.width, settings.width // 2
        # A 3D convolution of grey frames is a 2D one with neighbouring frames as its channels.
        stem = nn.Conv2d(CONTEXT, channels, 7, 2, 3, bias=False), lip_norm(channels), nn.MaxPool2d(3, 2, 1), nn.ReLU()
        stages = (LipStage(channels << max(i - 1, 0), channels << i, stride) for i, stride in enumerate((1, 2, 2, 2)))
        self.lips = nn.Sequential(nn.Sequential(*stem), *stages, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.lips.to(memory_format=torch.channels_last)
        self.temporal = nn.ModuleList(TemporalBlock(8 * channels) for _ in range(settings.temporal_blocks))
        self.narrow = nn.Sequential(
            nn.Conv1d(8 * channels, width, 5, padding=2), nn.BatchNorm1d(width), nn.ReLU(), nn.Conv1d(width, half, 1)
        )
        first = half // 8
        ear = nn.Sequential(nn.Conv2d(1, first, 7, (2, 1), 3, bias=False), nn.BatchNorm2d(first), nn.ReLU())
        self.voice = GatedResNet(ear, first, settings.audio_depths, (1, 2, 2, 1))
        self.hear, self.see, self.fuse = Attention(half), Attention(half), Attention(width)

    def forward(self, faces: Sequence[Tensor], cepstra: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Joint, audio and visual features [samples, longest, width] from grey faces and four MFCC rows per face."""
        sound, time = self.voice(cepstra)
        sight = time.pack(per_picture(self.lips, torch.cat([self._with_neighbours(track) for track in faces])))
        for block in self.temporal:
            sight = block(sight, time)
        sound, sight, padding = time.unpack(sound.mean(2)), time.unpack(self.narrow(sight)), ~time.real
        sound, sight = self.hear.attend(sound, sight, padding), self.see.attend(sight, sound, padding)
        both = torch.cat([sound, sight], -1)
        return self.fuse.attend(both, both, padding), sound, sight

    @staticmethod
    def _with_neighbours(track: Tensor) -> Tensor:
        padded = F.pad((track / 255 - 0.4161) / 0.1688, (0, 0, 0, 0, CONTEXT // 2, CONTEXT // 2))
        return padded.unfold(0, CONTEXT, 1).movedim(-1, 1)

    def features(self, units: Mapping[str, Tensor]) -> Tensor:
        return self(units["faces"].unbind(), units["mfcc"].unbind())[0]


class TalkNet(SocialModel):
    """Tracks differ in length and share nothing, so the network runs in `logits`, on all at once."""

    Settings = TalkNetSettings
    stream = "asd"
    tapped_tasks = ("ttm", "asd")
    run_settings = ("allow_silence",)
    batch_size, gpu_batch_size = 4, 16

    def __init__(self, settings: TalkNetSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.views = {**self._views(released=False)}
        self.backbone = TalkNetBackbone(settings)
        half = settings.width // 2
        self.heads = nn.ModuleList(nn.Linear(width, 2) for width in (settings.width, half, half))

    def _views(self, released: bool) -> dict[str, View]:
        return {"faces": LowerFaces(self.settings.size, released), "mfcc": Mfcc(self.settings.allow_silence, released)}

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        """[3, frames of all samples, 2]: from both senses, from sound alone and from sight alone."""
        faces, cepstra = ([sample[0][name] for sample in encoded] for name in ("faces", "mfcc"))
        senses = zip(self.heads, self.backbone(faces, cepstra), strict=True)
        padded = torch.stack([head(features) for head, features in senses])
        return torch.cat([padded[:, sample, : len(track)] for sample, track in enumerate(faces)], 1)

    def decide(self, logits: Tensor, queries: Sequence[Query]) -> list[Prediction]:
        speaking = probabilities(logits[0])
        return [Prediction(track.tolist()) for track in speaking.split([query.frames for query in queries])]

    def criterion(self, logits: Tensor, queries: Sequence[Query], targets: Sequence[Sequence[bool]]) -> Tensor:
        labels = [label for target in targets for label in target]
        both, sound, sight = (self.cross_entropy(sense, labels) for sense in logits)
        return both + 0.4 * (sound + sight)

    def tap(self) -> Frozen:
        return Frozen(self.backbone, self.backbone.features, self._views(self.settings.released))

    def compile_blocks(self) -> None:
        self.backbone.lips.compile()

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.talknet(weights)
