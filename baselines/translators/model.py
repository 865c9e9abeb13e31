"""EgoTask Translation (arXiv:2302.01891): frozen task models, whose features a transformer turns into one answer."""

from collections.abc import Mapping, Sequence
from itertools import chain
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
from harness.errors import HarnessError, UsageError
from harness.files import slug, to_builtins
from harness.model import Assets, Encoded, Model, Setup, Weights
from harness.registry import ModelEntry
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
        models = [expert.model for expert in self._experts]
        self.batch_size = min(model.batch_size for model in models)
        self.gpu_batch_size = min(model.gpu_batch_size or model.batch_size for model in models)
        if not all(hasattr(self.primary, name) for name in ("outputs", "decide", "criterion")):
            raise UsageError(f"{settings.primary} cannot be the primary: it needs `outputs`, `decide` and `criterion`.")
        widths = {name: width for expert in self._experts for name, width in expert.widths.items()}
        self.fusion = Fusion(widths, self.primary.outputs, settings)

    def _expert(self, name: str) -> Expert:
        settings, known = self.settings, self.assets["task_models"]
        entry = _task_model(name)
        if entry.name not in known:
            raise UsageError(f"This checkpoint was trained with {', '.join(known)}. To add {name}, train it afresh.")
        cls, stored = entry.load(), known[entry.name]["settings"]
        if "allow_silence" in stored:
            stored = stored | {"allow_silence": settings.allow_silence}
        model = cls(resolve(cls.Settings, stored), known[entry.name]["assets"])
        return Expert(slug(entry.name), model, self.assets["task"], name in settings.sliding, settings.stride)

    @property
    def primary(self) -> Any:
        return self._experts[0].model

    @classmethod
    def prepare(cls, settings: TranslatorSettings, setup: Setup) -> Assets:
        primary, *_ = map(_task_model, settings.sources)
        benchmark = setup.benchmark
        if benchmark.task not in {registry.benchmark(name).load().task for name in primary.benchmarks}:
            raise UsageError(f"{primary.name} is not a model for {benchmark.name}. Make it an auxiliary instead.")
        task_models = _describe(settings, setup)
        if own := task_models.get(primary.name):
            # The primary's assets, such as its numbers of verbs and nouns, shape the translator's answers.
            fresh = primary.load().prepare(resolve(primary.load().Settings, own["settings"]), setup)
            if to_builtins(fresh) != to_builtins(own["assets"]):
                raise UsageError(
                    f"{primary.name} was trained for other classes than {benchmark.name} has in {benchmark.edition}. "
                    "Give the --edition that it was trained on, or train it on this one."
                )
        return {"task": benchmark.task, "task_models": task_models}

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
        return self.primary.decide(self.logits(encoded), queries)

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Any]) -> Tensor:
        return self.primary.criterion(self.logits(encoded), queries, targets)

    def compile_blocks(self) -> None:
        for expert in self._experts:
            expert.model.compile_blocks()

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.translator(weights)

    @classmethod
    def class_counts(cls, weights: Weights) -> Mapping[str, int]:
        return official.class_counts(weights)


def _task_model(name: str) -> ModelEntry:
    entry = registry.model(name)
    if not hasattr(entry.load(), "taps"):
        raise UsageError(f"{name} cannot be a task model: it has no `taps`. See docs/translators.md.")
    return entry


def _describe(settings: TranslatorSettings, setup: Setup) -> dict[str, Assets]:
    """The settings and assets of each task model, under a name that stays when its file moves."""
    start = None if setup.init is None or setup.init == "random" else Checkpoint.open(setup.init)
    if start and start.info:
        if "task_models" not in start.info.assets:
            raise UsageError(f"{start.path} is no translator. Give it as --set primary={start.info.model}=FILE.")
        return start.info.assets["task_models"]
    described = {}
    for name, source in settings.sources.items():
        if start or setup.official:
            own, assets = official.task_model(name, setup)
        else:
            try:
                model = setup.trained(source)
            except HarnessError as error:
                hint = f"A translator takes a checkpoint of this task model as {name}=FILE, in primary or auxiliaries."
                raise type(error)(f"{error}\n{hint}") from None
            own, assets = model.settings, model.assets
        described[registry.model(name).name] = {"settings": asdict(own), "assets": assets}
    return described
