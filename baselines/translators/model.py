"""EgoTask Translation (arXiv:2302.01891): frozen task models, whose features a transformer turns into one answer."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from msgspec.structs import asdict
from torch import Tensor, nn

from baselines.translators import official
from baselines.translators.expert import Expert
from baselines.translators.fusion import Fusion
from baselines.translators.settings import TranslatorSettings
from harness import registry
from harness.engine.checkpoint import Checkpoint
from harness.engine.weights import load_weights
from harness.errors import UsageError
from harness.files import slug
from harness.model import Assets, Encoded, Model, Setup, Weights
from harness.samples import Prediction, Query
from harness.settings import resolve


class Translator(Model):
    """The primary task model lends its features, its loss and its way from logits to a prediction."""

    Settings = TranslatorSettings
    settings: TranslatorSettings
    run_settings = ("allow_silence",)

    def __init__(self, settings: TranslatorSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self._experts = [self._expert(name) for name in settings.sources]
        self.experts = nn.ModuleDict({expert.name: expert for expert in self._experts})
        self.views = {name: view for expert in self._experts for name, view in expert.views.items()}
        self.batch_size = min(expert.model.batch_size for expert in self._experts)
        if not all(hasattr(self.primary, name) for name in ("outputs", "decide", "criterion")):
            raise UsageError(f"{settings.primary} cannot be the primary: it needs `outputs`, `decide` and `criterion`.")
        widths = {name: width for expert in self._experts for name, width in expert.widths.items()}
        self.fusion = Fusion(widths, self.primary.outputs, settings)

    def _expert(self, name: str) -> Expert:
        settings, known = self.settings, self.assets["task_models"]
        if name not in known:
            raise UsageError(f"This checkpoint was trained with {', '.join(known)}. To add {name}, train it afresh.")
        entry = registry.model(name)
        cls, stored = entry.load(), known[name]["settings"]
        if "allow_silence" in stored:
            stored = stored | {"allow_silence": settings.allow_silence}
        model = cls(resolve(cls.Settings, stored), known[name]["assets"])
        return Expert(slug(entry.name), model, self.assets["task"], name in settings.sliding, settings.stride)

    @property
    def primary(self) -> Any:
        return self._experts[0].model

    @classmethod
    def prepare(cls, settings: TranslatorSettings, setup: Setup) -> Assets:
        for name in settings.sources:
            if not hasattr(registry.model(name).load(), "taps"):
                raise UsageError(f"{name} cannot be a task model: it has no `taps`. See docs/translators.md.")
        primary, benchmark = next(iter(settings.sources)), setup.benchmark
        tasks = {registry.benchmark(name).load().task for name in registry.model(primary).benchmarks}
        if benchmark.task not in tasks:
            raise UsageError(f"{primary} is not a model for {benchmark.name}. Make it an auxiliary, not the primary.")
        # A translator's checkpoint carries its own task models.
        start = None if setup.init in (None, "random") else Checkpoint.open(Path(str(setup.init)).expanduser())
        if start and start.info:
            if "task_models" not in start.info.assets:
                raise UsageError(f"{start.path} is no translator. Give it as --set primary={start.info.model}=FILE.")
            return start.info.assets
        if start or setup.official:
            described = {name: official.task_model(name, setup) for name in settings.sources}
        else:
            trained = {name: setup.trained(source) for name, source in settings.sources.items()}
            described = {name: (model.settings, model.assets) for name, model in trained.items()}
        return {
            "task": benchmark.task,
            "task_models": {
                name: {"settings": asdict(own), "assets": assets} for name, (own, assets) in described.items()
            },
        }

    def initialise(self, start: str, setup: Setup) -> None:
        if start == "checkpoint":
            return
        for expert, source in zip(self._experts, self.settings.sources.values(), strict=True):
            kept, weights = expert.model.state_dict(), setup.trained(source).state_dict()
            load_weights(expert.model, {name: tensor for name, tensor in weights.items() if name in kept}, source)

    def logits(self, encoded: Encoded) -> Tensor:
        observed = self.settings.observed
        groups = [[units[-observed:]] if observed else [[unit] for unit in units] for units in encoded]
        sequences = list(chain.from_iterable(groups))
        logits = self.fusion({name: rows for expert in self._experts for name, rows in expert(sequences).items()})
        if len(sequences) == len(groups):
            return logits.float()
        return torch.stack([own.mean(0) for own in logits.float().split([len(group) for group in groups])])

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> Sequence[Prediction]:
        return self.primary.decide(self.logits(encoded), encoded, queries)

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Any]) -> Tensor:
        return self.primary.criterion(self.logits(encoded), encoded, queries, targets)

    def compile_blocks(self) -> None:
        for expert in self._experts:
            expert.model.compile_blocks()

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.translator(weights)

    @classmethod
    def class_counts(cls, weights: Weights) -> Mapping[str, int]:
        return official.class_counts(weights)
