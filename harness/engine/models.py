"""From a model's name to a model with weights, and a note of where they came from."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from msgspec.structs import asdict

from harness import registry, splits
from harness.engine.checkpoint import Checkpoint, Info, Seen, merge_seen, trained_in
from harness.engine.feed import plain_views
from harness.engine.runtime import placing_weights, seeded
from harness.engine.trust import refuse_unnamed_code
from harness.engine.weights import load_weights, read_weights, tensors_digest
from harness.errors import HarnessError, UsageError
from harness.files import to_builtins
from harness.hashing import code_digest, digest, file_digest
from harness.media.store import view_digest
from harness.model import Model, Setup, Weights
from harness.registry import ModelEntry
from harness.runs.find import differences
from harness.settings import Recipe, Settings, resolve
from harness.workspace import PathLike, Workspace

if TYPE_CHECKING:
    from harness.benchmarks.base import Benchmark


@dataclass
class Loaded:
    model: Model
    weights: str
    """A digest of the weights, of the assets that no checkpoint holds, and of the models that it was built from."""
    start: str | None = None
    seed: int = 0
    seen: Seen = field(default_factory=dict)
    checkpoint: Checkpoint | None = None
    parents: list[str] = field(default_factory=list)
    """Before training, the `lineage` of what it starts from and of the models that it is built on."""

    @property
    def info(self) -> Info | None:
        return self.checkpoint.info if self.checkpoint else None

    @property
    def lineage(self) -> str:
        return self.info.lineage if self.info else self.weights


@dataclass
class ModelSource:
    """One model on one benchmark and split, in a workspace."""

    workspace: Workspace
    entry: ModelEntry
    benchmark_name: str
    split: str
    open_benchmark: Callable[[], Benchmark]
    overrides: Mapping[str, Any] = field(default_factory=dict)
    synthetic: bool | None = None
    """Whether the data is. Unasked, a checkpoint is taken only from training on the same kind; None takes either."""
    consulted: list[Loaded] = field(default_factory=list)
    """The other trained models that this one was built from."""

    @classmethod
    def on(
        cls, workspace: Workspace, entry: ModelEntry, opened: Benchmark, split: str, overrides: Mapping[str, Any] | None
    ) -> ModelSource:
        return cls(workspace, entry, opened.name, split, lambda: opened, overrides or {}, opened.synthetic)

    @property
    def file(self) -> str | None:
        return os.path.relpath(self.entry.file, self.workspace.runs.resolve()) if self.entry.file else None

    def settings(self, stored: Mapping[str, Any] | None = None) -> Settings:
        """With a checkpoint's `stored` settings, harness.toml changes only those that training did not depend on."""
        entry, benchmark, cls = self.entry, self.benchmark_name, self.entry.load()
        configured = self.workspace.model_settings(entry.name, benchmark)
        if stored is None:
            return resolve(
                cls.Settings, entry.settings, entry.benchmarks.get(benchmark, {}), configured, self.overrides
            )
        configured = {key: value for key, value in configured.items() if key in cls.run_settings}
        return resolve(cls.Settings, stored, configured, self.overrides)

    def setup(self, init: str | None = None, official: Weights | None = None) -> Setup:
        return Setup(self.open_benchmark, self.split, cache(self._trained), init, official or {})

    def checkpoints(self, family: str | None, seed: int | None = None, edition: str | None = None) -> list[Checkpoint]:
        """Those trained here, one per seed. `family` is what precedes a split's slash, or None for any."""
        fitting = self._fitting(family, seed, edition)
        _, latest = fitting[-1]
        newest = {info.seed: (checkpoint, info) for checkpoint, info in fitting}
        for part in ("code", "annotations"):
            current = None, getattr(latest, part)
            if older := [str(seed) for seed, (_, info) in newest.items() if getattr(info, part) not in current]:
                raise UsageError(
                    f"The {part} changed between the training of {self.entry.name} under seed {', '.join(older)} and "
                    f"under seed {latest.seed}, so they may not be one method. "
                    "Train them again, or take one with --seed."
                )
        return [newest[seed][0] for seed in sorted(newest)]

    def first_checkpoint(self, family: str | None, edition: str | None = None) -> Checkpoint:
        """The newest of the lowest seed, for a job that takes only one."""
        return min(reversed(self._fitting(family, None, edition)), key=lambda pair: pair[1].seed)[0]

    def _fitting(self, family: str | None, seed: int | None, edition: str | None) -> list[tuple[Checkpoint, Info]]:
        """The trainings that fit, oldest first. Those of several variants are refused."""
        found = [
            (checkpoint, info)
            for checkpoint, info in trained_in(self.workspace.checkpoints, self.entry.name)
            if info.benchmark == self.benchmark_name and family in (None, splits.family(info.split))
            if info.file in (None, self.file)
        ]
        settings = to_builtins(asdict(self.settings()))
        wanted = {key: settings[key] for key in self.overrides if key not in self.entry.load().run_settings}
        fitting = [
            (checkpoint, info)
            for checkpoint, info in found
            if seed in (None, info.seed) and info.settings | wanted == info.settings
            if edition in (None, info.edition) and self.synthetic in (None, info.synthetic)
        ]
        if not fitting:
            raise self._untrained(seed, edition, others=len(found))
        variants = {digest(_variant(info)): (checkpoint, _variant(info)) for checkpoint, info in fitting}
        if len(variants) > 1:
            checkpoints, described = zip(*variants.values(), strict=True)
            rows = zip(checkpoints, differences(list(described)), strict=True)
            raise UsageError(
                f"{self.entry.name} was trained here in several ways. Choose one with --checkpoint or --set:"
                + "".join(f"\n  {checkpoint.path}  {difference}" for checkpoint, difference in rows)
            )
        return fitting

    def _untrained(self, seed: int | None, edition: str | None, others: int) -> HarnessError:
        entry = self.entry
        words = ["harness", "train", "--model", entry.spec, "--split", splits.family(self.split) or "train"]
        if self.benchmark_name != next(iter(entry.benchmarks)):
            words += ["--benchmark", self.benchmark_name]
        words += [word for key, value in self.overrides.items() for word in ("--set", f"{key}={value}")]
        words += ["--seed", str(seed)] if seed else []
        words += ["--edition", edition] if edition and others else []
        close = f" ({others} here have other settings, seeds or data)" if others else ""
        return HarnessError(
            f"No checkpoint of {entry.name} for {self.benchmark_name} {self.split} in {self.workspace.runs}{close}.\n"
            f"Train one:    {shlex.join(words)}\n"
            "Or give one:  --checkpoint FILE (ours or an official file)"
        )

    @placing_weights()
    def load(self, checkpoint: Checkpoint | None, device: torch.device, seed: int | None = None) -> Loaded:
        """A model ready to evaluate. Without a checkpoint, it must be one that has nothing to train."""
        cls = self.entry.load()
        if checkpoint is None:
            assert not cls.trains()
            settings = self.settings()
            assets = to_builtins(cls.prepare(settings, self.setup()))
            with seeded(seed or 0):
                model = cls(settings, assets)
            # Its constructor may have loaded weights from anywhere.
            identity, seen = self._with_consulted((assets, tensors_digest(model.state_dict())), {})
            return Loaded(model.to(device).eval(), identity, assets.get("start"), seed or 0, seen)
        info = checkpoint.info
        if info and info.model != self.entry.name:
            raise HarnessError(
                f"{checkpoint.path} is a checkpoint of {info.model}, not of {self.entry.name}. "
                f"Give --model {info.model}, or start training from it with --init."
            )
        weights = self.weights(checkpoint)
        settings = self.settings(info.settings if info else None)
        refuse_unnamed_code(checkpoint.path, settings, self.settings(), self.workspace.runs)
        if info:
            _refuse_other_recipe(checkpoint.path, info, settings)
        assets = info.assets if info else to_builtins(cls.prepare(settings, self.setup(official=weights)))
        # On a GPU, the random values that are about to be replaced take no time.
        with seeded(0), device:
            model = cls(settings, assets)
        load_weights(model, weights, str(checkpoint.path))
        model.to(device).eval()
        identity = digest(file_digest(checkpoint.path), None if info else assets)
        if info is None:
            _refuse_other_variant(checkpoint.path, self.entry)
            return Loaded(model, identity, f"official file {checkpoint.path.name}", seed or 0, {}, checkpoint)
        return Loaded(model, identity, info.start, info.seed, info.seen, checkpoint)

    def start(self, init: PathLike | None) -> Loaded:
        """The model as it is before the first step of training."""
        cls, settings = self.entry.load(), self.settings()
        start = cls.default_start(settings) if init is None else str(init)
        named = ("random", *cls.starts)
        if start not in named and not Path(start).expanduser().exists():
            raise UsageError(f"--init {start} is not a file. Give a checkpoint, or one of: {', '.join(named)}.")
        setup = self.setup(init=start)
        model = cls(settings, to_builtins(cls.prepare(settings, setup)))
        inherited: Seen = {}
        parents: list[str] = []
        parent = None
        if start in named:
            model.initialise(start, setup)
        else:
            checkpoint = Checkpoint.open(start)
            weights = self.weights(checkpoint)
            load_weights(model, model.fit(weights), str(checkpoint.path), optional=cls.new_tensors)
            model.initialise("checkpoint", setup)
            parent, info = tensors_digest(weights), checkpoint.info
            start = f"{info.model} trained on {info.place}" if info else checkpoint.path.name
            inherited, parents = (info.seen, [info.lineage]) if info else ({}, [parent])
        # Random values may differ in their last bits between machines, so the start is named and not hashed.
        identity, seen = self._with_consulted((start, parent), inherited)
        return Loaded(model, identity, start, seen=seen, parents=parents + [each.lineage for each in self.consulted])

    def _with_consulted(self, own: object, seen: Seen) -> tuple[str, Seen]:
        """A model's identity and training samples, with those of the models that it was built from."""
        others = self.consulted
        return digest(own, [other.weights for other in others]), merge_seen(seen, *(other.seen for other in others))

    def weights(self, checkpoint: Checkpoint) -> Weights:
        weights = read_weights(checkpoint.path)
        return weights if checkpoint.info else self.entry.load().adapt(weights)

    def _trained(self, reference: str) -> Model:
        name, _, path = reference.partition("=")
        entry = registry.model(name)
        benchmark = next(iter(entry.benchmarks))
        own = self.open_benchmark()
        same_download = registry.benchmark(benchmark).dataset == registry.benchmark(own.name).dataset
        data, edition = (own.data, own.edition) if same_download else (None, None)
        open_benchmark = partial(self.workspace.benchmark, benchmark, data, edition=edition)
        source = ModelSource(self.workspace, entry, benchmark, "train", open_benchmark, synthetic=self.synthetic)
        checkpoint = Checkpoint.open(Path(path)) if path else source.first_checkpoint(None, edition)
        self.consulted.append(source.load(checkpoint, torch.device("cpu")))
        return self.consulted[-1].model


def model_code(model: Model) -> str:
    """A digest of the code of every part of a model, and of its views."""
    classes = {type(module) for module in model.modules()}
    return digest(sorted({*map(code_digest, classes), *map(view_digest, plain_views(model))}))


def _refuse_other_recipe(path: Path, info: Info, settings: Settings) -> None:
    """A run's settings label its row, and none can change how its checkpoint was trained."""
    for key in Recipe.__struct_fields__:
        if key in info.settings and getattr(settings, key) != info.settings[key]:
            hint = " To evaluate in other batches, give --batch-size." if key.endswith("batch_size") else ""
            raise UsageError(f"{path} was trained with {key}={info.settings[key]}, which a run cannot change.{hint}")


def _refuse_other_variant(path: Path, entry: ModelEntry) -> None:
    if not entry.official:
        names = [each.name for each in registry.models().values() if each.target == entry.target and each.official]
        raise HarnessError(
            f"{path} fits the tensors of {entry.name}, but the official code trains another variant, so the score "
            f"would be wrong. Give --model {' or '.join(names)}, or start training from it with --init."
        )


def _variant(info: Info) -> dict[str, Any]:
    return {"split": info.split, "edition": info.edition, "start": info.start, "parents": info.parents, **info.settings}


def model_on_benchmark(
    workspace: Workspace,
    model: str,
    benchmark: str | None,
    split: str,
    part: str,
    overrides: Mapping[str, Any] | None,
    data: PathLike | None = None,
    protocol: str = "default",
    edition: str | None = None,
) -> tuple[ModelSource, Benchmark]:
    """`part` completes a split's name such as `direct`."""
    entry = registry.model(model)
    opened = workspace.benchmark_for(entry, benchmark, data, protocol, edition)
    return ModelSource.on(workspace, entry, opened, opened.full_split(split, part), overrides), opened


def edition_for(source: ModelSource, benchmark: Benchmark, checkpoint: Checkpoint, chosen: str | None) -> Benchmark:
    """The benchmark in the edition that the checkpoint's label lists belong to, unless the user has `chosen` one."""
    editions = [chosen] if chosen else benchmark.editions()
    if info := checkpoint.info:
        trained_here = info.benchmark == benchmark.name and info.edition in editions
        return benchmark.in_edition(info.edition) if trained_here else benchmark
    counts = source.entry.load().class_counts(source.weights(checkpoint))
    if not counts:
        return benchmark
    found = []
    for candidate in map(benchmark.in_edition, editions):
        shipped = {kind: len(labels) for kind, labels in candidate.classes(source.split).items()}
        if all(shipped.get(kind) == count for kind, count in counts.items()):
            return candidate
        found.append(f"{candidate.edition} has {_counted(shipped) or 'no list'}")
    raise HarnessError(
        f"{checkpoint.path} chooses among {_counted(counts)}, but for {source.split} in {benchmark.data}, "
        f"{' and '.join(found)}. It was trained for another split or answer list: give the --split and the --data "
        "that it was trained with, including their label lists."
    )


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {kind}s" for kind, count in counts.items())
