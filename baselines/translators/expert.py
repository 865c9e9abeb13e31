"""Equation 1 of the paper: a frozen task model as a source of feature streams."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from baselines.translators.sliding import slide
from harness.errors import UsageError
from harness.model import Frozen


class Expert(nn.Module):
    """The parts of a task model that give features, frozen. docs/translators.md lists what the model provides."""

    def __init__(self, name: str, model: Any, task: str, sliding: bool, stride: int) -> None:
        super().__init__()
        self.name, self.model = name, model.requires_grad_(False).eval()
        taps: dict[str, Frozen] = model.taps(task)
        if sliding:
            if not hasattr(model, "span") or hasattr(model, "tap_context"):
                raise UsageError(f"{name} does not watch one span of frames at a time. Take it out of `sliding`.")
            taps = {key: slide(tap, type(model), model.span, stride or model.span) for key, tap in taps.items()}
        if unmeasured := taps.keys() - getattr(model, "tap_widths", {}).keys():
            raise UsageError(f"{name} must give the width of {', '.join(unmeasured)} in `tap_widths`.")
        parts = model.tap_parts(task) if hasattr(model, "tap_parts") else {}
        self.views = {f"{name}/{key}": tap for key, tap in taps.items()}
        self._parts = {f"{name}/{key}": parts.get(key, [model.tap_widths[key]]) for key in taps}
        self.widths = {f"{view}/{i}": width for view, widths in self._parts.items() for i, width in enumerate(widths)}
        self._keep_only([*(tap.module for tap in taps.values()), getattr(model, "tap_context", nn.Module())])

    def _keep_only(self, needed: Sequence[nn.Module]) -> None:
        """Heads and other unused layers would only swell the checkpoint, and the released ones lack them."""
        used = {module for root in needed for module in root.modules()}
        for name, child in list(self.model.named_children()):
            if used.isdisjoint(child.modules()):
                delattr(self.model, name)

    def train(self, mode: bool = True) -> Self:
        """Never: in training mode, batch norms would keep moving and dropout would be on."""
        return super().train(False)

    @torch.no_grad()
    def forward(self, sequences: Sequence[Sequence[Mapping[str, Tensor]]]) -> dict[str, list[Tensor]]:
        """For each stream, each sequence's [tokens, width], from the cached features of its units."""
        streams = {}
        for view, widths in self._parts.items():
            rows = [torch.cat([unit[view] for unit in units]) for units in sequences]
            if hasattr(self.model, "tap_context"):
                rows = list(self.model.tap_context(torch.stack(rows)))
            if rows[0].ndim != 2 or rows[0].shape[1] != sum(widths):
                raise UsageError(
                    f"The tap {view} gives {list(rows[0].shape)} per unit, and `tap_widths` promises "
                    f"[tokens, {sum(widths)}]. Correct one of them."
                )
            for i, part in enumerate(zip(*(row.split(widths, 1) for row in rows), strict=True)):
                streams[f"{view}/{i}"] = list(part)
        return streams
