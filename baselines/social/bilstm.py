"""The ResNet-18 Bi-LSTM baselines of talking to me and looking at me."""

from collections.abc import Mapping, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence
from torchvision.models.resnet import BasicBlock

from baselines.social import official
from baselines.social.base import ClassWeight, SocialModel, SocialRecipe, probabilities
from baselines.social.hearing import VoiceEncoder, shortcut
from baselines.social.ragged import per_picture
from harness.benchmarks.lam import Window
from harness.media.audio import LogMel
from harness.media.faces import MEAN, STD, Faces
from harness.model import Assets, Encoded, Frozen, Weights
from harness.samples import Prediction, Query
from harness.settings import Positive


class FaceEncoder(nn.Module):
    """A ResNet with two linear layers, applied to each face by itself."""

    black: Tensor

    def __init__(self, channels: int, depth: int, width: int) -> None:
        super().__init__()
        stem = nn.Conv2d(3, channels, 7, 2, 3, bias=False), nn.BatchNorm2d(channels), nn.MaxPool2d(3, 2, 1), nn.ReLU()
        stages = []
        for stage, stride in enumerate((1, 2, 2, 2)):
            inputs, outputs = channels << max(stage - 1, 0), channels << stage
            first = BasicBlock(inputs, outputs, stride, shortcut(inputs, outputs, stride))
            stages.append(nn.Sequential(first, *(BasicBlock(outputs, outputs) for _ in range(depth - 1))))
        self.trunk = nn.Sequential(nn.Sequential(*stem), *stages, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.trunk.to(memory_format=torch.channels_last)
        hidden = 1000 * channels // 64
        self.output = nn.Sequential(nn.Linear(8 * channels, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.register_buffer("black", torch.from_numpy(-MEAN / STD), persistent=False)

    def forward(self, faces: Tensor) -> Tensor:
        """[..., 3, size, size] as [..., width]."""
        flat = faces.flatten(0, -4)
        pooled = self.trunk(flat) if self.training else self._evaluate(flat)
        return self.output(pooled).unflatten(0, faces.shape[:-3])

    def _evaluate(self, faces: Tensor) -> Tensor:
        """Speakers are often out of view. Their frames are all the same black, so one stands for the rest."""
        black = (faces.movedim(1, -1).amax(1).amax(1) < self.black + 1e-4).all(1)
        stand_ins = torch.where(black, black.int().argmax(), torch.arange(len(faces), device=faces.device))
        kept, source = stand_ins.unique(return_inverse=True)
        return per_picture(self.trunk, faces[kept] if len(kept) < len(faces) else faces)[source]

    def features(self, units: Mapping[str, Tensor]) -> Tensor:
        return self(units["faces"])


class BiLstmSettings(SocialRecipe, frozen=True):
    depth: Positive = 2
    """Blocks in each stage of a ResNet."""


class BiLstm(SocialModel):
    """Face features, a bidirectional LSTM over them, and two linear layers."""

    outputs = 2

    def __init__(self, settings: BiLstmSettings, assets: Assets, summary_width: int) -> None:
        super().__init__(settings, assets)
        self.views = {"faces": Faces(settings.size)}
        self.faces = FaceEncoder(settings.channels, settings.depth, settings.width)
        self.lstm = nn.LSTM(settings.width, settings.width, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Sequential(nn.Linear(summary_width, 128), nn.Linear(128, self.outputs))

    def decide(self, logits: Tensor, queries: Sequence[Query]) -> list[Prediction]:
        return [Prediction(value) for value in probabilities(logits).tolist()]

    def criterion(self, logits: Tensor, queries: Sequence[Query], targets: Sequence[bool]) -> Tensor:
        return self.cross_entropy(logits, targets)

    def tap(self) -> Frozen:
        return Frozen(self.faces, self.faces.features, {"faces": Faces(self.settings.size)})

    def compile_blocks(self) -> None:
        self.faces.trunk.compile()

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.bilstm(weights)


class LamSettings(BiLstmSettings, frozen=True):
    batch_size: Positive = 64
    micro_batch_size: Positive = 64
    positive_weight: ClassWeight = 0.864


class LamBiLstm(BiLstm):
    Settings = LamSettings
    stream = "lam"
    batch_size, gpu_batch_size = 256, 1024

    def __init__(self, settings: LamSettings, assets: Assets) -> None:
        super().__init__(settings, assets, summary_width=2 * settings.width)

    def encode(self, units: Mapping[str, Tensor]) -> Tensor:
        return self.faces.features(units)

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        features = torch.cat([unit for sample in encoded for unit in sample])
        sizes = torch.tensor([sum(map(len, sample)) for sample in encoded])
        places = torch.tensor([cast(Window, query).places for query in queries]) + (sizes.cumsum(0) - sizes)[:, None]
        steps, _ = self.lstm(features[places.to(features.device, non_blocking=True)])
        return self.head(steps[:, places.shape[1] // 2])


class TtmSettings(BiLstmSettings, frozen=True):
    batch_size: Positive = 6
    micro_batch_size: Positive = 6
    positive_weight: ClassWeight = 0.734
    allow_silence: bool = False
    """Whether a video without sound counts as silent, rather than as an error."""


class TtmBiLstm(BiLstm):
    """No two segments share a chunk and few chunks share a length, so the networks run in `logits`, on all at once."""

    Settings = TtmSettings
    stream = "ttm"
    run_settings = ("allow_silence",)
    batch_size, gpu_batch_size = 4, 32

    def __init__(self, settings: TtmSettings, assets: Assets) -> None:
        super().__init__(settings, assets, summary_width=4 * settings.width)
        self.views["mel"] = LogMel(settings.allow_silence, released=True)
        self.voice = VoiceEncoder(max(settings.channels // 2, 1), settings.depth, 2 * settings.width)

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        chunks = [chunk for sample in encoded for chunk in sample]
        lengths = [len(chunk["faces"]) for chunk in chunks]
        features = self.faces(torch.cat([chunk["faces"] for chunk in chunks]))
        steps, _ = pad_packed_sequence(self.lstm(pack_sequence(features.split(lengths), enforce_sorted=False))[0])
        seen = torch.stack([steps[length - 1, chunk] for chunk, length in enumerate(lengths)])
        logits = self.head(torch.cat([seen, self.voice([chunk["mel"] for chunk in chunks])], 1)).float()
        return torch.stack([segment.mean(0) for segment in logits.split([len(sample) for sample in encoded])])

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[bool]) -> Tensor:
        # One chunk stands for a long segment, whose frames together would not fit in memory.
        drawn = [[sample[int(torch.randint(len(sample), ()))]] for sample in encoded]
        return super().loss(drawn, queries, targets)
