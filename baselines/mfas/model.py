"""MFAS, its ablations and EgoVLPv2: one class."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from baselines.mfas import grid, official
from baselines.mfas.base import TwoTowers
from baselines.mfas.ranking import FrameRanking
from baselines.mfas.settings import FusionSettings
from baselines.mfas.towers import Clip, Fused, Fusion
from harness.classifier import AnswerClassifier
from harness.media.frames import FrameNumbers
from harness.model import Assets, Encoded, Weights
from harness.samples import Answer, Query

Encoding = tuple[Clip, Tensor | None]
"""A clip, and the numbers of its frames where the ranking loss needs them."""


class FusionModel(TwoTowers):
    """Everything up to the decoder."""

    Settings = FusionSettings
    pretrained = "EgoVLPv2.pth (linked from github.com/facebookresearch/EgoVLPv2)"
    towers: Fusion

    def __init__(self, settings: FusionSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.towers = Fusion(settings)
        if settings.ranking_weight:
            self.views["numbers"] = FrameNumbers(self.frames)
            self.ranking = FrameRanking(settings.width)

    def encode(self, units: Mapping[str, Tensor]) -> list[Encoding]:
        clips = self.towers.encode(units["frames"])
        return list(zip(clips, units.get("numbers", [None] * len(clips)), strict=True))

    def fuse(self, encoded: Encoded, queries: Sequence[Query], last_text_layer: bool = False) -> tuple[Fused, Tensor]:
        """The towers' outputs, and the questions' padding mask."""
        ids, mask = self.question_tokens(queries)
        return self.towers([clip for ((clip, _),) in encoded], ids, mask, last_text_layer), mask

    def ranking_loss(
        self, fused: Fused, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Answer]
    ) -> Tensor | float:
        if not self.settings.ranking_weight:
            return 0.0
        numbers = torch.stack([numbers for ((_, numbers),) in encoded])
        return self.settings.ranking_weight * self.ranking(fused.frames.amax(2), numbers, queries, targets)

    def selection(self, encoding: Encoding) -> Tensor | None:
        if not self.settings.ps:
            return None
        keep, frames = encoding[0].keep, self.settings.frames
        return keep[1:].view(frames, grid.side_of(keep[None], frames), -1)

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.fusion(weights)

    def fit(self, weights: Weights) -> Weights:
        copies = {name.replace(".blocks.", ".coarse_blocks."): tensor for name, tensor in weights.items()}
        return super().fit(copies | weights if self.settings.copy_blocks else weights)

    def compile_blocks(self) -> None:
        self.towers.compile_blocks()


class MFAS(FusionModel, AnswerClassifier):
    """With the discriminative decoder of eq. 9."""

    def __init__(self, settings: FusionSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.head = answer_head(settings.width, len(self.answers), settings.head_dropout)

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        return self.head(self.fuse(encoded, queries)[0].cls)

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Answer]) -> Tensor:
        fused, _ = self.fuse(encoded, queries)
        return self.cross_entropy(self.head(fused.cls), targets) + self.ranking_loss(fused, encoded, queries, targets)

    @classmethod
    def class_counts(cls, weights: Weights) -> Mapping[str, int]:
        return {"answer": len(weights["head.3.bias"])} if "head.3.bias" in weights else {}


def answer_head(width: int, answers: int, dropout: float) -> nn.Module:
    return nn.Sequential(nn.Linear(width, answers), nn.ReLU(), nn.Dropout(dropout), nn.Linear(answers, answers))
