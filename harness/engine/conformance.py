"""Try a model on a few samples, to find the faults that would spoil a training or a score."""

import math
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from harness.benchmarks.base import Benchmark
from harness.engine.evaluate import Evaluator, seeded_query, sharing_groups
from harness.engine.feed import Feed, all_read
from harness.engine.runtime import seeded
from harness.errors import HarnessError, MediaError, first_few
from harness.files import to_builtins
from harness.model import Model
from harness.samples import Sample

GROUPS = 3
"""Enough for a batch that holds several units, shared units and queries of several lengths."""
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Finding:
    name: str
    problem: str | None = None
    """What is wrong and what to do about it; None if the check holds."""


def check_model(feed: Feed, benchmark: Benchmark, samples: Sequence[Sample]) -> list[Finding]:
    """Check `feed.model` in float32 on a few of `samples`, which are training samples if it trains.

    Unreadable media raises: it is no fault of the model.
    """
    trial = _Trial(Feed(feed.model, feed.store, replace(feed.runtime, precision="fp32")), benchmark, _few(samples))
    first = _attempt("shapes", trial.shapes)
    if first.problem:
        return [first]
    checks = {"repeatability": trial.repeatability, "batch independence": trial.batch_independence}
    if feed.model.trains():
        checks |= {"checkpoint": trial.checkpoint, "gradients": trial.gradients}
    return [first, *(_attempt(name, check) for name, check in checks.items())]


def _few(samples: Sequence[Sample]) -> list[Sample]:
    """From the first groups, the shortest and the longest query: padding shows only between different lengths."""
    chosen = []
    for group in sharing_groups(samples)[:GROUPS]:
        by_length = sorted(group, key=lambda sample: len(sample.query.text))
        chosen += [by_length[0], by_length[-1]][: len(group)]
    return chosen


def _attempt(name: str, check: Callable[[], str | None]) -> Finding:
    try:
        return Finding(name, check())
    except MediaError:
        raise
    except HarnessError as error:
        return Finding(name, str(error))
    except Exception as error:  # The model is anyone's code, and its failure is the finding.
        frames = traceback.extract_tb(error.__traceback__)
        libraries = (Path(torch.__file__).parents[1], Path(__file__).parents[1])
        own = [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, libraries))]
        place = (own or frames)[-1]
        return Finding(name, f"{place.filename}, line {place.lineno}, in {place.name}: {type(error).__name__}: {error}")


class _Trial:
    """Each check returns its problem, or None."""

    def __init__(self, feed: Feed, benchmark: Benchmark, samples: list[Sample]) -> None:
        self.feed, self.benchmark, self.samples = feed, benchmark, samples
        self.expected: list[Any] = []

    def shapes(self) -> str | None:
        self.expected = self._outputs(self.feed.model, len(self.samples), seed=0)
        for sample, (value, confidence) in zip(self.samples, self.expected, strict=True):
            try:
                self.benchmark.parse(value, sample)
            except ValueError as error:
                return f"The prediction for {sample.id} is {value!r:.60}, and {self.benchmark.name} {error}."
            if confidence is not None and not (isinstance(confidence, int | float) and 0 <= confidence <= 1):
                return f"The confidence for {sample.id} is {confidence!r:.60}. Give one probability, or None."
        return None

    def repeatability(self) -> str | None:
        if change := self._change(self.feed.model, len(self.samples), seed=1):
            return (
                f"On a second run {change}. Pass training=self.training to functional dropout, draw at random "
                "only from query.seed, and keep no state between batches."
            )
        return None

    def batch_independence(self) -> str | None:
        if change := self._change(self.feed.model, 1, seed=0):
            return (
                f"Alone in its batch, {change}. Mask the padding, take no statistic over the batch, "
                "and do not change an encoding in place."
            )
        return None

    def checkpoint(self) -> str | None:
        model = self.feed.model
        with seeded(1):
            rebuilt = type(model)(model.settings, to_builtins(model.assets))
        rebuilt.load_state_dict(model.state_dict())
        if change := self._change(rebuilt.to(self.feed.runtime.device), len(self.samples), seed=0):
            return (
                f"Rebuilt from its settings, assets and weights, {change}. Keep layers in an nn.ModuleList "
                "and not a list, and register random tensors as buffers."
            )
        return None

    def gradients(self) -> str | None:
        model = self.feed.model
        units = list(dict.fromkeys(unit for sample in self.samples for unit in sample.units))
        (inputs,) = map(all_read, self.feed.batches([[(unit, None) for unit in units]]))
        trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        with seeded(0), torch.enable_grad(), self.feed.runtime.computing():
            model.train()
            encodings = dict(zip(units, self.feed.encode(inputs, len(units)), strict=True))
            loss = model.loss(
                [[encodings[unit] for unit in sample.units] for sample in self.samples],
                [seeded_query(sample, 0) for sample in self.samples],
                [sample.target for sample in self.samples],
            )
            if not isinstance(loss, torch.Tensor) or loss.ndim:
                return "`loss` must return a tensor with a single value: the mean over the samples."
            if not loss.isfinite():
                return f"The loss is {loss.item()}. Look for a division by zero, or a row that is wholly masked."
            if not loss.requires_grad or not trainable:
                return "The loss depends on no parameter. Look for detach, no_grad or an argmax on the way to it."
            gradients = torch.autograd.grad(loss, list(trainable.values()), allow_unused=True)
        reached = {name: gradient for name, gradient in zip(trainable, gradients, strict=True) if gradient is not None}
        if broken := [name for name, gradient in reached.items() if not gradient.isfinite().all()]:
            return f"The gradient is not finite for {first_few(broken, 3)}. Look for a root or a logarithm of zero."
        if not any(gradient.any() for gradient in reached.values()):
            return "Every gradient is zero, so training would change nothing. Check the loss."
        return None

    def _outputs(self, model: Model, batch_size: int, seed: int) -> list[Any]:
        """Each prediction and its confidence, with torch's global generator started from `seed`."""
        feed = self.feed if model is self.feed.model else Feed(model, self.feed.store, self.feed.runtime)
        with seeded(seed):
            predictions = Evaluator(feed, batch_size).predict_all(self.samples)
        return [to_builtins((prediction.value, prediction.confidence)) for prediction in predictions]

    def _change(self, model: Model, batch_size: int, seed: int) -> str | None:
        outputs = self._outputs(model, batch_size, seed)
        for sample, before, after in zip(self.samples, self.expected, outputs, strict=True):
            for kind, old, new in zip(("prediction", "confidence"), before, after, strict=True):
                if not _same(old, new):
                    return f"the {kind} for {sample.id} changes from {old!r:.40} to {new!r:.40}"
        return None


def _same(a: Any, b: Any) -> bool:
    """Equal, but for the rounding that differs between batch sizes."""
    if isinstance(a, dict) and isinstance(b, dict):
        return _same(sorted(a.items()), sorted(b.items()))
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=1e-6)
    return bool(a == b)
