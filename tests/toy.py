"""Models for testing the engine. Environment variables inject faults, so that they reach other processes too."""

import os
import signal
import time
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from harness.classifier import AnswerClassifier
from harness.media.frames import Frames
from harness.model import stack
from harness.settings import Recipe


class ToySettings(Recipe, frozen=True):
    epochs: int = 3
    batch_size: int = 12
    micro_batch_size: int = 3
    learning_rate: float = 0.02
    draws: int = 2
    frames: int = 2
    sign: int = 1


class Toy(AnswerClassifier):
    """It has dropout and random frames, so training it depends on every source of randomness."""

    Settings = ToySettings
    batch_size = 5
    new_tensors = ("head.*",)

    def __init__(self, settings, assets):
        super().__init__(settings, assets)
        self.views = {"frames": Frames(settings.frames, size=4, short_side=4)}
        self.video = nn.Linear(settings.frames * 48, 16)
        self.letters = nn.EmbeddingBag(128, 16)
        self.head = nn.Sequential(nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, len(self.answers)))

    def encode(self, units):
        return self.video(units["frames"].flatten(1))

    def logits(self, encoded, queries):
        time.sleep(float(os.environ.get("TOY_SLEEP", 0)))
        self.calls = getattr(self, "calls", 0) + 1
        if os.environ.get("TOY_DIE") == f"{os.environ.get('RANK')}:{self.calls}":
            os.kill(os.getpid(), signal.SIGKILL)
        text = torch.cat([self.letters(torch.tensor([list(query.text.encode())])) for query in queries])
        return self.head(stack(encoded)[:, 0] + self.settings.sign * text)


class Normed(Toy):
    """Its start depends on the process, and its running statistics on what each rank has seen."""

    def __init__(self, settings, assets):
        super().__init__(settings, assets)
        self.norm = nn.BatchNorm1d(48)
        nn.init.constant_(self.norm.bias, int(os.environ.get("RANK", 0)))

    def encode(self, units):
        return self.video(self.norm(units["frames"].flatten(0, 1).flatten(1)).view(len(units["frames"]), -1))

    def predict(self, encoded, queries):
        with Path(f"validated-{os.environ.get('RANK')}").open("w") as file:
            print(self.norm.state_dict(), file=file)
        return super().predict(encoded, queries)


class Troubled(Frames, frozen=True):
    """A decoder that hangs or crashes on the first clip of one recording."""

    random: ClassVar[bool] = False
    trouble: str = "hang"

    def load(self, unit, draw):
        if unit.path.name.startswith("demo-002|P1|0|"):
            time.sleep(600) if self.trouble == "hang" else os.kill(os.getpid(), signal.SIGKILL)
        return np.zeros((2, 4, 4, 3), np.uint16)
