"""I3D ResNet-50 for the point of no return (PNR) and for object state change classification (OSCC)."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from baselines.actions import official
from baselines.actions.base import TrunkModel, TrunkSettings
from baselines.actions.resnet3d import I3D
from harness.benchmarks.state_change import WINDOW
from harness.media.windows import KeyframeFrames, keyframe_candidates
from harness.metrics.state_change import Change
from harness.model import Assets, Frozen, Weights, classify
from harness.samples import Prediction, Query
from harness.settings import Fraction, Positive, Schedule


class I3DSettings(TrunkSettings, frozen=True):
    frames: Positive = 16
    short_side: Positive = 384
    """Larger pictures are first averaged down to this."""
    size: Positive = 225
    batch_size: Positive = 16
    warmup: Fraction = 0.0


class KeyframeSettings(I3DSettings, frozen=True):
    schedule: Schedule = "constant"


class I3DModel(TrunkModel):
    tap: ClassVar[str]
    official_head: ClassVar[str]
    span = WINDOW
    new_tensors = ("head.*",)
    batch_size, gpu_batch_size = 2, 32

    def __init__(self, settings: I3DSettings, assets: Assets, scores: int) -> None:
        super().__init__(settings, assets)
        self.frames = KeyframeFrames(count=settings.frames, size=settings.size, short_side=settings.short_side)
        self.views = {"frames": self.frames}
        self.trunk = trunk = I3D(settings.width, settings.depths, settings.size)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(trunk.width, scores)
        self.tap_widths = {self.tap: trunk.width}

    def taps(self, task: str) -> dict[str, Frozen]:
        extract = self.pooled if task in ("lta", "ar") else self.tokens
        return {self.tap: Frozen(self.trunk, extract, {"frames": self.frames})}

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.i3d(weights, cls.official_head)


class KeyframeI3D(I3DModel):
    """Scores each frame, and answers the start of the best one's share of the window, as the official code does."""

    Settings = KeyframeSettings
    tap, official_head = "pnr", "Keyframe_localisation_head"

    def __init__(self, settings: KeyframeSettings, assets: Assets) -> None:
        super().__init__(settings, assets, scores=1)
        self.outputs = settings.frames

    def encode(self, units: Mapping[str, Tensor]) -> Tensor:
        return self.head(self.dropout(self.tokens(units)))

    def decide(self, logits: Tensor, queries: Sequence[Query]) -> Sequence[Prediction]:
        return [
            Prediction(best.value * query.frames / self.outputs, best.confidence)
            for best, query in zip(classify(logits, range(self.outputs)), queries, strict=True)
        ]

    def criterion(self, logits: Tensor, queries: Sequence[Query], targets: Sequence[Change]) -> Tensor:
        nearest = [
            np.abs(keyframe_candidates(target.start, query.frames, self.outputs) - target.frame).argmin()
            for query, target in zip(queries, targets, strict=True)
        ]
        wanted = torch.eye(self.outputs)[torch.tensor(nearest)]
        return F.binary_cross_entropy_with_logits(logits.float(), wanted.to(logits.device, non_blocking=True))


class StateChangeI3D(I3DModel):
    Settings = I3DSettings
    tap, official_head = "oscc", "State_detection_head"
    outputs = 2

    def __init__(self, settings: I3DSettings, assets: Assets) -> None:
        super().__init__(settings, assets, scores=self.outputs)

    def encode(self, units: Mapping[str, Tensor]) -> Tensor:
        return self.head(self.dropout(self.pooled(units)))

    def decide(self, logits: Tensor, queries: Sequence[Query]) -> Sequence[Prediction]:
        return classify(logits, [False, True])

    def criterion(self, logits: Tensor, queries: Sequence[Query], targets: Sequence[Change]) -> Tensor:
        labels = torch.tensor([int(target.frame is not None) for target in targets])
        return F.cross_entropy(logits, labels.to(logits.device, non_blocking=True))
