"""SlowFast for action recognition (AR), and SlowFast-Transformer for long-term anticipation (LTA)."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from baselines.actions import official
from baselines.actions.base import TrunkModel, TrunkSettings
from baselines.actions.resnet3d import SlowFast
from baselines.positions import sinusoids
from baselines.renaming import renamed
from harness.benchmarks.forecasting import CANDIDATES, FUTURE, OBSERVED, RANKED
from harness.errors import UsageError
from harness.media.windows import ActionFrames
from harness.metrics.forecasting import Action, Future
from harness.model import Assets, Encoded, Frozen, Setup, Weights, finite, stack
from harness.samples import Prediction, Query
from harness.settings import Fraction, Optimizer, Positive

KINDS = ("verb", "noun")
RESNET_101 = (3, 4, 23, 3)


class SlowFastSettings(TrunkSettings, frozen=True):
    width: Annotated[int, Meta(gt=0, multiple_of=SlowFast.THINNER)] = 64
    depths: tuple[Positive, Positive, Positive, Positive] = RESNET_101
    frames: Annotated[int, Meta(gt=0, multiple_of=SlowFast.SLOWER)] = 32
    span: Positive = 64
    """The stretch of an action, in frames, that `frames` are taken from."""
    short_side: Positive = 256
    size: Positive = 224
    epochs: Positive = 30
    batch_size: Positive = 64
    optimizer: Optimizer = "sgd"

    def __post_init__(self) -> None:
        if self.size > self.short_side:
            raise ValueError("size is cut from short_side, so it cannot be larger")


class AnticipationSettings(SlowFastSettings, frozen=True):
    trunk: Literal["ar-slowfast", "random"] = "ar-slowfast"
    """Where the frozen trunk comes from, unless `--init` gives a checkpoint."""
    observed: Annotated[int, Meta(gt=0, le=OBSERVED)] = 4
    """How many of the observed actions are watched, the latest ones."""
    dim: Annotated[int, Meta(gt=0, multiple_of=2)] = 2048
    layers: Positive = 6
    heads: Positive = 8
    feedforward: Positive = 2048
    position_dropout: Fraction = 0.2
    epochs: Positive = 50
    micro_batch_size: Positive = 64
    optimizer: Optimizer = "adam"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim % self.heads:
            raise ValueError("dim must be a multiple of heads")


class SlowFastModel(TrunkModel):
    trunk: SlowFast

    def __init__(self, settings: SlowFastSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.frames = ActionFrames(
            count=settings.frames, size=settings.size, short_side=settings.short_side, span=settings.span
        )
        self.span = settings.span
        self.counts = [assets[kind] for kind in KINDS]
        self.trunk = SlowFast(settings.width, settings.depths)
        self.dropout = nn.Dropout(settings.dropout)

    @classmethod
    def prepare(cls, settings: SlowFastSettings, setup: Setup) -> Assets:
        # On a benchmark without a taxonomy, a translator uses only the trunk.
        classes = setup.classes
        return {kind: len(classes[kind]) if kind in classes else 1 for kind in KINDS}

    def criterion(self, logits: Tensor, queries: Sequence[Query], targets: Sequence[Action | Future]) -> Tensor:
        """The sum of the cross-entropies of the verb and the noun at each step."""
        labels = torch.tensor([[target.verb for target in targets], [target.noun for target in targets]])
        parts = logits.reshape(-1, sum(self.counts)).split(self.counts, -1)
        verb, noun = (
            F.cross_entropy(part, wanted.flatten(), reduction="sum")
            for part, wanted in zip(parts, labels.to(logits.device, non_blocking=True), strict=True)
        )
        return (verb + noun) / len(targets)


class Recogniser(SlowFastModel):
    Settings = SlowFastSettings
    new_tensors = ("verb.*", "noun.*")

    def __init__(self, settings: SlowFastSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.views = {"frames": self.frames}
        self.verb, self.noun = (nn.Linear(self.trunk.width, count) for count in self.counts)
        self.outputs = sum(self.counts)
        self.tap_widths = {"ar": self.trunk.width}

    def taps(self, task: str) -> dict[str, Frozen]:
        return {"ar": Frozen(self.trunk, self.tokens if self.tap_parts(task) else self.pooled, {"frames": self.frames})}

    def tap_parts(self, task: str) -> dict[str, tuple[int, ...]]:
        """The widths of the slow and the fast stream, where a tap holds the two side by side."""
        return {"ar": self.trunk.parts} if task in ("pnr", "oscc") else {}

    def encode(self, units: Mapping[str, Tensor]) -> Tensor:
        features = self.dropout(self.pooled(units))
        return torch.cat([self.verb(features), self.noun(features)], -1)

    def decide(self, logits: Tensor, queries: Sequence[Query]) -> Sequence[Prediction]:
        verbs, nouns = (
            part.argsort(dim=-1, descending=True, stable=True)[:, :RANKED].tolist()
            for part in finite(logits).split(self.counts, -1)
        )
        return [Prediction({"verb": verb, "noun": noun}) for verb, noun in zip(verbs, nouns, strict=True)]

    @classmethod
    def default_start(cls, settings: SlowFastSettings) -> str:
        if settings.depths == RESNET_101:
            raise UsageError(
                "This recipe fine-tunes Kinetics weights. Give --init lta_models/kinetics_slowfast8x8.ckpt "
                "from the Ego4D download, or --init random to train from scratch."
            )
        return "random"

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.recogniser(weights)

    @classmethod
    def class_counts(cls, weights: Weights) -> Mapping[str, int]:
        return {kind: len(weights[f"{kind}.bias"]) for kind in KINDS if f"{kind}.bias" in weights}


class Aggregator(nn.Module):
    """Relates the observed actions to each other: [samples, actions, width] to [samples, actions, dim]."""

    def __init__(self, width: int, settings: AnticipationSettings) -> None:
        super().__init__()
        dim = settings.dim
        self.projection = nn.Linear(width, dim)
        self.dropout = nn.Dropout(settings.position_dropout)
        layer = nn.TransformerEncoderLayer(dim, settings.heads, settings.feedforward, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, settings.layers, nn.LayerNorm(dim), enable_nested_tensor=False)

    def forward(self, features: Tensor) -> Tensor:
        x = self.projection(features)
        return self.encoder(self.dropout(x + sinusoids(x.shape[1], x.shape[2], x.device)))


class Forecaster(SlowFastModel):
    """The trunk is frozen, so each action's features are computed once and cached."""

    Settings = AnticipationSettings
    starts = ("ar-slowfast",)
    new_tensors = ("aggregator.*", "head.*")

    def __init__(self, settings: AnticipationSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.trunk.requires_grad_(False)
        self.aggregator = Aggregator(self.trunk.width, settings)
        self.outputs = FUTURE * sum(self.counts)
        self.head = nn.Linear(settings.dim, self.outputs)
        self.views = {**self.taps("lta")}
        self.tap_widths = {"lta": settings.dim}

    def taps(self, task: str) -> dict[str, Frozen]:
        return {"lta": Frozen(self.trunk, self.pooled, {"frames": self.frames})}

    @property
    def tap_context(self) -> nn.Module:
        """Turns the taps of consecutive actions into the tokens that a translator takes."""
        return self.aggregator

    def encode(self, units: Mapping[str, Tensor]) -> Tensor:
        return units["lta"]

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        features = stack([units[-self.settings.observed :] for units in encoded]).flatten(1, 2)
        return self.head(self.dropout(self.aggregator(self.dropout(features))[:, -1]))

    def decide(self, logits: Tensor, queries: Sequence[Query]) -> Sequence[Prediction]:
        steps = finite(logits).reshape(len(queries), FUTURE, -1)
        odds = torch.cat([part.softmax(-1) for part in steps.split(self.counts, -1)], -1).float().numpy()
        return [Prediction(self._draw(row, query.seed)) for row, query in zip(odds, queries, strict=True)]

    def _draw(self, odds: np.ndarray, seed: int) -> dict[str, list[list[int]]]:
        # Each class runs a race of its own. Unlike a cumulative sum, this lets rounding change only a near tie.
        waits = np.random.default_rng(seed).standard_exponential((CANDIDATES, *odds.shape), dtype=np.float32)
        parts = np.split(odds / (waits + 1e-30), self.counts[:1], axis=-1)
        return {kind: part.argmax(-1).tolist() for kind, part in zip(KINDS, parts, strict=True)}

    @classmethod
    def default_start(cls, settings: AnticipationSettings) -> str:
        return settings.trunk

    def initialise(self, start: str, setup: Setup) -> None:
        if start in self.starts:
            recogniser = setup.trained(start)
            for name in ("width", "depths"):
                if getattr(recogniser.settings, name) != getattr(self.settings, name):
                    raise UsageError(
                        f"{start} was trained with {name}={getattr(recogniser.settings, name)}. "
                        "Give this model the same, since it takes over the trunk."
                    )
            self.trunk.load_state_dict(recogniser.get_submodule("trunk").state_dict())

    def fit(self, weights: Weights) -> Weights:
        """A recogniser's checkpoint gives its trunk."""
        return renamed(weights, {r"^(verb|noun)\.": None})

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.forecaster(weights)

    @classmethod
    def class_counts(cls, weights: Weights) -> Mapping[str, int]:
        return official.taxonomy(len(weights.get("head.bias", ())) // FUTURE)
