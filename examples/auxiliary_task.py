"""A new auxiliary task for the PNR translator: does the change come in the first half of the window?

harness train --model auxiliary_task.py:EarlyNet --data EGO4D
harness train --model translator-pnr --set auxiliaries=oscc-i3d,auxiliary_task.py:EarlyNet
"""

import torch
from msgspec.structs import replace
from torch import nn
from torch.nn import functional as F

from harness.benchmarks.state_change import PointOfNoReturn
from harness.media.frames import Frames
from harness.metrics.base import Percentage
from harness.model import Frozen, Model, classify, stack


class EarlyChange(PointOfNoReturn):
    """The task: PNR's windows, with another label."""

    task = "early"
    splits = ("train", "val")

    @classmethod
    def metrics(cls, protocol):
        return [Percentage("accuracy", score=lambda prediction, target: prediction == target)]

    def read(self, split):
        return [replace(s, target=s.target.frame - s.target.start < s.query.frames / 2) for s in super().read(split)]

    def augment(self, sample, draw):
        return sample

    def parse(self, value, sample):
        return bool(value)

    def wrong(self, sample):
        return not sample.target


class EarlyNet(Model):
    """Its model. `taps` and `tap_widths` are all that a translator needs of it."""

    benchmarks = (f"{__file__}:EarlyChange",)
    tap_widths = {"early": 16}

    def __init__(self, settings, assets):
        super().__init__(settings, assets)
        self.views = {"frames": Frames(count=16, size=32, short_side=32)}
        self.trunk = nn.Sequential(nn.Conv3d(3, 16, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool3d((None, 1, 1)))
        self.head = nn.Linear(16 * 16, 2)

    def encode(self, units):
        """[units, frames, 16]: one token per frame."""
        return self.trunk(units["frames"].transpose(1, 2)).flatten(2).transpose(1, 2)

    def taps(self, task):
        return {"early": Frozen(self.trunk, self.encode, self.views)}

    def predict(self, encoded, queries):
        return classify(self.head(stack(encoded).flatten(1)), [False, True])

    def loss(self, encoded, queries, targets):
        return F.cross_entropy(self.head(stack(encoded).flatten(1)), torch.tensor(targets, device=self.device).long())
