"""The model protocol. The engine owns the loop; a model declares its views and computes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn

from harness.errors import UsageError
from harness.media.view import View
from harness.samples import Prediction, Query, Sample
from harness.settings import Recipe, Settings

if TYPE_CHECKING:
    from harness.benchmarks.base import Benchmark

Weights = dict[str, Tensor]
Assets = dict[str, Any]
Encoded = Sequence[Sequence[Any]]
"""For each sample, the encodings of its units. Samples that share a unit hold the same object."""


@dataclass(frozen=True, eq=False)
class Frozen:
    """A view whose array is the output of a frozen network. The engine computes it once and caches it.

    `extract` runs in evaluation mode without gradients. It takes a batch of `views` and gives one row per unit.
    The cache key covers `views`, `extract`'s name and code, `variant` and every tensor of `module`.
    """

    module: nn.Module
    extract: Callable[[Mapping[str, Tensor]], Tensor]
    views: Mapping[str, View]
    variant: object = None
    """Anything else that changes the output, as JSON data."""


@dataclass
class Setup:
    """What a model may consult before it has weights."""

    open_benchmark: Callable[[], Benchmark]
    split: str
    trained: Callable[[str], Model]
    """Loads another model, by name or as `name=checkpoint`, as it was trained in this workspace."""
    init: str | None = None
    """What training starts from: a checkpoint's path, or one of the model's `starts`."""
    official: Weights = field(default_factory=dict)
    """The adapted tensors of the official checkpoint that is about to be evaluated, if one is."""

    @cached_property
    def benchmark(self) -> Benchmark:
        return self.open_benchmark()

    @cached_property
    def train(self) -> list[Sample]:
        return self.benchmark.samples(self.benchmark.sibling(self.split, "train"))

    @property
    def classes(self) -> Mapping[str, Sequence[str]]:
        return self.benchmark.classes(self.split)


class Model(nn.Module):
    """`encode` sees each unit once, `predict` answers queries from the encodings, and `loss` makes it trainable.

    The constructor builds the network from its two arguments alone, with no download: a checkpoint stores both.
    """

    Settings: ClassVar[type[Settings]] = Recipe
    benchmarks: ClassVar[Sequence[str]] = ("egotaskqa",)
    """Where a model that is given as a file runs, the default first."""
    starts: ClassVar[Sequence[str]] = ()
    """The names that `--init` takes besides a checkpoint and `random`; `initialise` loads them."""
    new_tensors: ClassVar[Sequence[str]] = ()
    """Glob patterns of the tensors that an `--init` checkpoint may lack or hold in another shape."""
    run_settings: ClassVar[Sequence[str]] = ()
    """Settings that training does not depend on. With any other, `run --set` picks among trained checkpoints."""
    batch_size: int = 32
    """Samples per batch in evaluation, unless the user sets it or memory runs out."""
    gpu_batch_size: int | None = None
    """The same on a GPU, where it differs."""
    compile_from: ClassVar[int | None] = None
    """The samples per GPU from which `compile_blocks` is called unasked. With None, only `--compile` calls it."""

    def __init__(self, settings: Any, assets: Assets) -> None:
        super().__init__()
        self.settings, self.assets = settings, assets
        self.views: dict[str, View | Frozen] = {}

    @classmethod
    def prepare(cls, settings: Any, setup: Setup) -> Assets:
        """JSON data that the constructor needs and a checkpoint carries, such as an answer list or a tokenizer.

        A model that does not train here may say under `start` where its weights come from; tables show it.
        """
        return {}

    def encode(self, units: Mapping[str, Tensor]) -> Sequence[Any] | Tensor:
        """One encoding per unit, from a batch of each view. Only units of equal shapes share a batch.

        It is not called for a model without views, whose encodings are None.
        """
        return [dict(zip(units, row, strict=True)) for row in zip(*units.values(), strict=True)]

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> Sequence[Prediction]:
        """One prediction per query. A NaN in one, or FloatingPointError, has the engine redo the batch in float32."""
        raise NotImplementedError

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Any]) -> Tensor:
        """The mean over the samples. A model that does not define it runs without a checkpoint."""
        raise NotImplementedError

    @classmethod
    def trains(cls) -> bool:
        return cls.loss is not Model.loss

    @classmethod
    def default_start(cls, settings: Any) -> str:
        """What training starts from without `--init`. Raise UsageError to make the user choose."""
        return "random"

    def initialise(self, start: str, setup: Setup) -> None:
        """Load what training starts from. `start` is one of `starts`, `random`, or `checkpoint` once one is loaded."""

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        """An official checkpoint's tensors under this class's names, without those that it never uses."""
        raise UsageError(f"{cls.__name__} has no official checkpoints. Give one written by `harness train`.")

    @classmethod
    def class_counts(cls, weights: Weights) -> Mapping[str, int]:
        """The length of each label list that adapted tensors index. It picks the dataset's edition."""
        return {}

    def fit(self, weights: Weights) -> Weights:
        """Resize or copy the tensors of an `--init` checkpoint to suit this model."""
        return weights

    def compile_blocks(self) -> None:
        """Apply `torch.compile` to the repeated parts."""

    def selection(self, encoding: Any) -> Tensor | None:
        """Which cells of a unit's frames the model attends to, as booleans [frames, rows, columns]."""
        return None

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device


def stack(encoded: Encoded) -> Tensor:
    """Tensor encodings as [samples, units, ...], where every sample has as many units, of one shape."""
    return torch.stack([unit for sample in encoded for unit in sample]).unflatten(0, (len(encoded), -1))


def finite(values: Tensor) -> Tensor:
    """`values` in float64 on the CPU. Raises FloatingPointError rather than let an overflow become an answer."""
    values = values.detach().cpu().double()
    if not values.isfinite().all():
        raise FloatingPointError
    return values


def classify(logits: Tensor, labels: Sequence[Any]) -> list[Prediction]:
    """The likeliest label of each row, with its probability."""
    confidence, best = finite(logits).softmax(-1).max(-1)
    return [Prediction(labels[i], p) for i, p in zip(best.tolist(), confidence.tolist(), strict=True)]
