"""EgoVLP: two towers that never see each other. Its EgoTaskQA head was not released, so this one is ours."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from baselines.mfas import official
from baselines.mfas.base import TwoTowers
from baselines.mfas.settings import TowerSettings
from baselines.mfas.towers import VideoTower
from baselines.text import TextEncoder
from harness.classifier import AnswerClassifier
from harness.model import Assets, Encoded, Weights, stack
from harness.samples import Query
from harness.settings import Positive


class DualSettings(TowerSettings, frozen=True):
    tokenizer: str = "distilbert/distilbert-base-uncased"
    vocabulary: Positive = 30522
    text_depth: Positive = 6
    embedding: Positive = 256


class Dual(nn.Module):
    def __init__(self, s: DualSettings) -> None:
        super().__init__()
        self.video, self.norm = VideoTower(s, 1e-6), nn.LayerNorm(s.width, 1e-6)
        self.text = TextEncoder(s.vocabulary, s.width, s.heads, s.text_depth, 1e-12, s.text_dropout)
        self.video_projection, self.text_projection = nn.Linear(s.width, s.embedding), nn.Linear(s.width, s.embedding)

    def embed_video(self, frames: Tensor) -> Tensor:
        return self.video_projection(self.norm(self.video(frames)[0][:, 0]))

    def embed_text(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.text_projection(self.text(ids, mask)[:, 0].relu())


class EgoVLP(TwoTowers, AnswerClassifier):
    Settings = DualSettings
    pretrained = "egovlp.pth (linked from github.com/showlab/EgoVLP)"
    towers: Dual

    def __init__(self, settings: DualSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.towers = Dual(settings)
        self.head = nn.Sequential(
            nn.Linear(3 * settings.embedding, settings.width),
            nn.ReLU(),
            nn.Dropout(settings.head_dropout),
            nn.Linear(settings.width, len(self.answers)),
        )

    def encode(self, units: Mapping[str, Tensor]) -> Tensor:
        return self.towers.embed_video(units["frames"])

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        video, text = stack(encoded)[:, 0], self.towers.embed_text(*self.question_tokens(queries))
        return self.head(torch.cat([video, text, video * text], -1))

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.dual(weights)

    def compile_blocks(self) -> None:
        self.towers.video.compile_blocks()
