"""Squeeze-and-excitation ResNets over spectra: the audio encoders of the TTM model and of TalkNet."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from baselines.social.ragged import Timeline


class Projection(nn.Conv2d):
    """A strided 1x1 convolution. It slices first: with a stride, oneDNN's backward pass crashes under 16 channels."""

    def __init__(self, inputs: int, width: int, step: int) -> None:
        super().__init__(inputs, width, 1, bias=False)
        self.step = step

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x[..., :: self.step, :: self.step])


def shortcut(inputs: int, width: int, stride: int) -> nn.Module:
    if stride == 1 and inputs == width:
        return nn.Identity()
    return nn.Sequential(Projection(inputs, width, stride), nn.BatchNorm2d(width))


class GatedBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        narrow = max(width // 8, 1)
        self.gate = nn.Sequential(nn.Linear(width, narrow), nn.ReLU(), nn.Linear(narrow, width), nn.Sigmoid())
        self.shortcut = shortcut(inputs, width, stride)

    def forward(self, x: Tensor, time: Timeline) -> Tensor:
        """`time` is the timeline of the output. The gaps of input and output are zero."""
        y = self.bn2(self.conv2(time.clear(self.bn1(F.relu(self.conv1(x))))))
        gate = time.spread(self.gate(time.mean(y.mean(2))))
        return time.clear(F.relu(y * gate[:, :, None] + self.shortcut(x)))


class GatedResNet(nn.Module):
    """Four stages, each twice as wide as the last, on [1, width, bands, time]."""

    def __init__(self, stem: nn.Module, width: int, depths: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__()
        self.stem, self.stages, self.strides = stem, nn.ModuleList(), strides
        for stage, (depth, stride) in enumerate(zip(depths, strides, strict=True)):
            inputs, outputs = width << max(stage - 1, 0), width << stage
            rest = (GatedBlock(outputs, outputs, 1) for _ in range(depth - 1))
            self.stages.append(nn.ModuleList([GatedBlock(inputs, outputs, stride), *rest]))

    def forward(self, spectra: Sequence[Tensor]) -> tuple[Tensor, Timeline]:
        """From spectra [windows, bands] of any lengths."""
        time = Timeline.of(spectra)
        x = time.clear(self.stem(time.pack(torch.cat(list(spectra)))[:, None]))
        x = x.contiguous(memory_format=torch.channels_last)
        for stage, stride in zip(self.stages, self.strides, strict=True):
            time = time.strided(stride)
            for block in stage.children():
                x = block(x, time)
        return x, time


class VoiceEncoder(nn.Module):
    """One vector per log mel spectrum: the attention-weighted mean and deviation of a ResNet's columns."""

    def __init__(self, width: int, depth: int, outputs: int) -> None:
        super().__init__()
        stem = nn.Sequential(nn.Conv2d(1, width, 3, padding=1), nn.ReLU(), nn.BatchNorm2d(width))
        self.trunk = GatedResNet(stem, width, [depth] * 4, (1, 2, 2, 2))
        column, narrow = 8 * width * 8, 4 * width
        self.attention = nn.Sequential(
            nn.Conv1d(column, narrow, 1), nn.ReLU(), nn.BatchNorm1d(narrow), nn.Conv1d(narrow, column, 1)
        )
        self.output = nn.Linear(2 * column, outputs)

    def forward(self, spectra: Sequence[Tensor]) -> Tensor:
        x, time = self.trunk(spectra)
        x = x.flatten(1, 2)
        weights = time.unpack(self.attention(x)).float().masked_fill(~time.real[..., None], -torch.inf).softmax(1)
        columns = time.unpack(x).float()
        mean = (weights * columns).sum(1)
        variance = (weights * (columns - mean[:, None]).square()).sum(1)
        return self.output(torch.cat([mean, variance.clamp(min=1e-5).sqrt()], 1))
