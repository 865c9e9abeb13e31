"""Train a model into a checkpoint folder: reuse a finished training, go on with a broken-off one, or start anew."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec.structs import asdict

from harness.benchmarks.base import Benchmark
from harness.console import notice
from harness.engine.checkpoint import FILE, Checkpoint, Info, mark_newest, merge_seen, origin, refuse_if_seen
from harness.engine.feed import Feed, files_of, plain_views
from harness.engine.models import Loaded, ModelSource, model_code
from harness.engine.runtime import Runtime, placing_weights, seeded
from harness.engine.train import STATE, Training, saved_precision
from harness.errors import HarnessError, UsageError
from harness.files import remove_scratch, slug, to_builtins
from harness.hashing import digest, file_stamp
from harness.media.store import MediaStore
from harness.model import Model
from harness.runs.journal import locked, namesakes
from harness.runs.scoring import annotations_digest, is_labelled
from harness.samples import Sample
from harness.settings import Recipe
from harness.splits import with_part
from harness.workspace import CONFIG, PathLike


@dataclass
class Fitting:
    source: ModelSource
    benchmark: Benchmark
    runtime: Runtime
    seed: int
    init: PathLike | None = None
    precision: str | None = None
    """What the user asked for. Without it, a resumed training keeps the precision that it began with."""
    compile: bool | None = None

    def run(self) -> Checkpoint:
        source, benchmark, runtime = self.source, self.benchmark, self.runtime
        if not isinstance(source.settings(), Recipe):
            raise UsageError(f"{source.entry.name} has a loss, so its Settings must extend harness.settings.Recipe.")
        configured = source.workspace.model_settings(source.entry.name, benchmark.name)
        if configured and runtime.leads and not benchmark.synthetic:
            notice(f"Settings from {CONFIG}: {' '.join(f'{key}={value}' for key, value in configured.items())}")
        samples = benchmark.samples(source.split)
        val_split = with_part(source.split, "val")
        val = benchmark.samples(val_split) if val_split in benchmark.splits else []
        val = val if is_labelled(val) else []

        with seeded(self.seed):
            started = source.start(self.init)
            refuse_if_seen(started.seen, f"The start of this training ({started.start})", benchmark, val_split, val)
            info = self._info(started, samples)
            if len(set(runtime.gather(digest(info.assets)))) > 1:
                raise HarnessError(
                    f"The `prepare` of {info.model} gives each rank other assets, so they would train different "
                    "models. Sort whatever comes from a set, and give every machine the same data."
                )
            folder = runtime.from_leader(self._folder(started, info, samples, val))
            with locked(folder) if runtime.leads else nullcontext():
                if runtime.leads:
                    remove_scratch(folder)
                # Only the first rank looks: on a network file system, the others may see a file late.
                if not runtime.from_leader(runtime.leads and self._reuse(folder)):
                    self._train(started.model, info, folder, samples, val)
                if runtime.leads:
                    mark_newest(folder)
                    (folder / STATE).unlink(missing_ok=True)
                return runtime.from_leader(runtime.leads and Checkpoint.open(folder))

    def _info(self, started: Loaded, samples: Sequence[Sample]) -> Info:
        benchmark, split = self.benchmark, self.source.split
        own = {sample.id: sample.content_key() for sample in samples}
        return Info(
            model=self.source.entry.name,
            file=self.source.file,
            code=model_code(started.model),
            annotations=digest(annotations_digest(samples), benchmark.footage(samples)),
            parents=digest(started.parents) if started.parents else None,
            settings=to_builtins(asdict(started.model.settings)),
            assets=started.model.assets,
            seed=self.seed,
            start=str(started.start),
            benchmark=benchmark.name,
            split=split,
            edition=benchmark.edition,
            synthetic=benchmark.synthetic,
            seen=merge_seen(started.seen, {origin(benchmark, split): own}),
            precision=self.runtime.precision,
            ranks=self.runtime.ranks,
        )

    def _folder(self, started: Loaded, info: Info, samples: Sequence[Sample], val: Sequence[Sample]) -> Path:
        units = dict.fromkeys(unit for sample in (*samples, *val) for unit in sample.units)
        stamps = [file_stamp(file) for file in sorted(files_of(plain_views(started.model), units))]
        model = info.model, info.file, info.code, info.settings, info.assets, started.weights
        data = info.benchmark, info.split, info.edition, samples, val, stamps
        title = slug(info.model, Path(info.benchmark).stem, info.split, f"seed{info.seed}")
        return self.source.workspace.checkpoints / f"{title}-{digest(model, data, info.seed, self.precision)[:8]}"

    def _reuse(self, folder: Path) -> bool:
        if finished := (folder / FILE).exists():
            notice(f"Reusing the finished training in {folder}")
        return finished

    def _train(self, model: Model, info: Info, folder: Path, samples: Sequence[Sample], val: Sequence[Sample]) -> None:
        if self.runtime.leads and not (folder / STATE).exists():
            for other in namesakes(folder, STATE):
                notice(f"Not resuming {other}: its settings, code or data differ, or the data was copied.")
        info.precision = saved_precision(folder) or info.precision
        runtime = replace(self.runtime, precision=info.precision)
        with placing_weights():
            runtime.share(model.to(runtime.device))
        runtime.compile(model, len(samples) * model.settings.epochs, self.compile)
        feed = Feed(model, MediaStore(self.source.workspace, runtime.local_ranks), runtime)
        Training(feed, self.benchmark, samples, val, info, folder).run()
