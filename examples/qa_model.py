"""A small video question answerer: harness train --model examples/qa_model.py:WordsAndFrames --split direct"""

import zlib

import torch
from torch import nn

from harness.classifier import AnswerClassifier
from harness.media.frames import Frames
from harness.model import stack
from harness.settings import Recipe

BUCKETS = 4096


class WordsAndFrames(AnswerClassifier):
    benchmarks = ("egotaskqa", "qaego4d")

    class Settings(Recipe, frozen=True):
        frames: int = 4
        width: int = 64
        learning_rate: float = 3e-3

    def __init__(self, settings, assets):
        super().__init__(settings, assets)
        width = settings.width
        self.views = {"frames": Frames(count=settings.frames, size=32, short_side=32)}
        self.picture = nn.Sequential(nn.Conv2d(3, width, 4, 4), nn.GELU(), nn.AdaptiveMaxPool2d(1), nn.Flatten())
        self.video = nn.Sequential(nn.Linear(settings.frames * width, width), nn.LayerNorm(width))
        self.words = nn.EmbeddingBag(BUCKETS, width)
        self.head = nn.Sequential(nn.Linear(3 * width, 4 * width), nn.GELU(), nn.Linear(4 * width, len(self.answers)))

    def encode(self, units):
        """Once per clip, however many questions it has."""
        frames = units["frames"]  # [clips, frames, 3, 32, 32]
        return self.video(self.picture(frames.flatten(0, 1)).reshape(len(frames), -1))

    def logits(self, encoded, queries):
        """One row per question, one column per answer."""
        video = stack(encoded)[:, 0]
        question = torch.cat([self.words(self.word_ids(query.text)) for query in queries])
        return self.head(torch.cat([video, question, video * question], dim=1))

    def word_ids(self, text):
        ids = [zlib.crc32(word.encode()) % BUCKETS for word in text.lower().rstrip("?").split()]
        return torch.tensor([ids or [0]], device=self.device)
