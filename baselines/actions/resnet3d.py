"""The two video trunks, I3D ResNet and SlowFast, from one bottleneck block."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Shape = tuple[int, int, int]


class ConvNorm(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: Shape, stride: Shape = (1, 1, 1)) -> None:
        super().__init__()
        padding = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
        self.conv = nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False)
        self.norm = nn.BatchNorm3d(outputs)
        nn.init.kaiming_normal_(self.conv.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


class Stem(ConvNorm):
    def __init__(self, width: int, frames: int) -> None:
        super().__init__(3, width, (frames, 7, 7), (1, 2, 2))

    def forward(self, x: Tensor) -> Tensor:
        """From frames [batch, time, 3, height, width]. Every later layer inherits the channels-last layout."""
        x = super().forward(x.transpose(1, 2).contiguous(memory_format=torch.channels_last_3d))
        return F.max_pool3d(x, (1, 3, 3), (1, 2, 2), (0, 1, 1)).relu()


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, inner: int, frames: int, stride: int) -> None:
        super().__init__()
        outputs, strides = 4 * inner, (1, stride, stride)
        self.temporal = ConvNorm(inputs, inner, (frames, 1, 1))
        self.spatial = ConvNorm(inner, inner, (1, 3, 3), strides)
        self.expand = ConvNorm(inner, outputs, (1, 1, 1))
        same_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same_shape else ConvNorm(inputs, outputs, (1, 1, 1), strides)

    def forward(self, x: Tensor) -> Tensor:
        branch = self.spatial(self.temporal(x).relu_()).relu_()
        return self.expand(branch).add_(self.shortcut(x)).relu_()


class Pathway(nn.Module):
    """A stem and four stages. `kernels` are their lengths in time; `lateral` channels join before each stage."""

    def __init__(
        self, width: int, depths: Sequence[int], kernels: Sequence[int], lateral: Sequence[int] = (0, 0, 0, 0)
    ) -> None:
        super().__init__()
        self.stem = Stem(width, kernels[0])
        self.stages = nn.ModuleList()
        self.widths = [width]
        for number, (depth, frames, joined) in enumerate(zip(depths, kernels[1:], lateral, strict=True)):
            inner = width * 2**number
            first = Bottleneck(self.widths[-1] + joined, inner, frames, stride=2 if number else 1)
            rest = (Bottleneck(4 * inner, inner, frames, stride=1) for _ in range(depth - 1))
            self.stages.append(nn.Sequential(first, *rest))
            self.widths.append(4 * inner)


class I3D(Pathway):
    """Frames of `size` pixels to one token each: [batch, time, width]."""

    def __init__(self, width: int, depths: Sequence[int], size: int) -> None:
        super().__init__(width, depths, kernels=(3, 3, 3, 3, 3))
        side = -(-size // 32)
        # The official 7x7 average over an 8x8 map leaves 2x2 cells.
        self.pool = max(side - 1, 1)
        self.width = self.widths[-1] * (side - self.pool + 1) ** 2

    def forward(self, frames: Tensor) -> Tensor:
        x = self.stem(frames)
        for stage in self.stages:
            x = stage(x)
        cells = F.avg_pool2d(x.transpose(1, 2).flatten(0, 1), self.pool, stride=1)
        return cells.movedim(1, -1).reshape(len(frames), -1, self.width)


class SlowFast(nn.Module):
    """Frames to one token per slow frame, slow channels first: [batch, time / 4, width]."""

    SLOWER = 4
    THINNER = 8

    def __init__(self, width: int, depths: Sequence[int]) -> None:
        super().__init__()
        self.fast = Pathway(width // self.THINNER, depths, kernels=(5, 3, 3, 3, 3))
        joined = self.fast.widths[:-1]
        self.slow = Pathway(width, depths, kernels=(1, 1, 1, 3, 3), lateral=[2 * each for each in joined])
        self.laterals = nn.ModuleList(ConvNorm(each, 2 * each, (5, 1, 1), (self.SLOWER, 1, 1)) for each in joined)
        self.parts = (self.slow.widths[-1], self.fast.widths[-1])
        self.width = sum(self.parts)

    def forward(self, frames: Tensor) -> Tensor:
        # The slow frames run from the first to the last, so they are not every fourth one.
        count = frames.shape[1] // self.SLOWER
        chosen = torch.arange(count, device=frames.device) * (frames.shape[1] - 1) // max(count - 1, 1)
        slow, fast = self.slow.stem(frames[:, chosen]), self.fast.stem(frames)
        for lateral, slow_stage, fast_stage in zip(self.laterals, self.slow.stages, self.fast.stages, strict=True):
            slow, fast = slow_stage(torch.cat([slow, lateral(fast).relu_()], 1)), fast_stage(fast)
        fast = fast.mean((3, 4)).unflatten(2, (count, self.SLOWER)).mean(3)
        return torch.cat([slow.mean((3, 4)), fast], 1).transpose(1, 2)
