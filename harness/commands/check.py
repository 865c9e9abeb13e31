"""`harness check`: what is missing or damaged in the data, or wrong with a model, before any GPU time is spent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from harness import registry
from harness.benchmarks.base import Benchmark
from harness.console import progress
from harness.errors import HarnessError, MediaError, UsageError, first_few
from harness.hashing import digest
from harness.media.store import MediaStore
from harness.media.view import View
from harness.samples import Unit
from harness.workspace import PathLike, Workspace


@dataclass
class Checked:
    subject: str
    found: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    remedy: str = ""

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        lines = [self.subject, *(f"  {line}" for line in self.found)]
        if self.ok:
            return "\n".join([*lines, "No problems found."])
        count = f"{len(self.problems):,} problem{'s' * (len(self.problems) > 1)}:"
        return "\n".join([*lines, count, "  " + first_few(self.problems, 20, "\n  "), self.remedy]).strip()


def check(
    benchmark: str | None = None,
    *,
    model: str | None = None,
    split: str | None = None,
    data: PathLike | None = None,
    runs: PathLike | None = None,
    edition: str | None = None,
    settings: Mapping[str, Any] | None = None,
    quick: bool = False,
) -> Checked:
    """Check a benchmark's annotations and videos or, with `model`, that the model keeps to the protocol.

    Problems are returned, not raised. `quick` opens each video without decoding it all.
    """
    workspace = Workspace.open(runs)
    if model is not None:
        return _check_model(workspace, model, benchmark, split, data, edition, settings)
    if benchmark is None:
        raise UsageError("Say what to check: --benchmark B for its data, or --model M.")
    return _check_data(workspace, workspace.benchmark(benchmark, data, edition=edition), split, quick)


def _check_data(workspace: Workspace, benchmark: Benchmark, only: str | None, quick: bool) -> Checked:
    kind = "synthetic data" if benchmark.synthetic else "data"
    checked = Checked(f"{benchmark.name} {kind} in {benchmark.data} ({benchmark.edition})", remedy=benchmark.source)
    family = [split for split in benchmark.splits if only is None or split.startswith(f"{only}/")]
    units: dict[Unit, None] = {}
    for split in family or [benchmark.full_split(str(only), "test")]:
        try:
            samples = benchmark.samples(split)
            remarks = benchmark.remarks(split)
        except HarnessError as error:
            checked.problems.append(str(error).removesuffix(benchmark.source).strip())
            continue
        units |= dict.fromkeys(unit for sample in samples for unit in sample.units)
        checked.found.append(f"{split}: {len(samples):,} samples from {len({s.cluster for s in samples}):,} recordings")
        checked.found += [line for remark in remarks if (line := f"  {remark}") not in checked.found]

    checked.problems += _media_faults(MediaStore(workspace), benchmark.probes(quick), units)
    checked.found.append(f"{len({unit.path for unit in units}):,} media files")
    checked.problems = list(dict.fromkeys(checked.problems))
    return checked


def _media_faults(store: MediaStore, views: Sequence[View], units: Iterable[Unit]) -> list[str]:
    by_file = defaultdict(list)
    for unit in units:
        by_file[unit.path].append(unit)
    probes = [(view, of_file) for of_file in by_file.values() for view in views]

    def probe(pair: tuple[View, list[Unit]]) -> list[str]:
        view, of_file = pair
        # That a file has passed is kept, so that a second check reads just what has changed.
        key = f"{digest([store.key(view, unit, None) for unit in of_file])}-ok"
        if store.cache.touch(key):
            return []
        errors = []
        for unit in of_file:
            try:
                store.decode(view, unit, None)
            except MediaError as error:
                errors.append(str(error))
        if not errors:
            store.cache.put(key, np.zeros(1, np.uint8))
        return errors

    faults: list[str] = []
    with progress("Checking the videos", len(probes)) as advance:
        for (found,) in store.ahead(probe, ([pair] for pair in probes)):
            faults += [str(found)] if isinstance(found, MediaError) else found
            advance(1)
    return faults


def _check_model(
    workspace: Workspace,
    model: str,
    benchmark: str | None,
    split: str | None,
    data: PathLike | None,
    edition: str | None,
    settings: Mapping[str, Any] | None,
) -> Checked:
    from harness.engine.conformance import check_model
    from harness.engine.feed import Feed
    from harness.engine.models import model_on_benchmark
    from harness.engine.runtime import Runtime, seeded
    from harness.synthetic.workspace import write_part

    entry = registry.benchmark(benchmark or next(iter(registry.model(model).benchmarks)))
    if not (data or workspace.data_folder(entry)) and entry.demo:
        data = Path(workspace.cache, "samples", entry.dataset)
        write_part(registry.load_object(entry.demo), data, tiny=True)
    split = split or workspace.benchmark(entry.name, data, edition=edition).splits[0]
    source, opened = model_on_benchmark(workspace, model, benchmark, split, "train", settings, data, edition=edition)
    runtime = Runtime.start()
    with seeded(0):
        loaded = source.start("random") if source.entry.load().trains() else source.load(None, runtime.device)
    feed = Feed(loaded.model.to(runtime.device), MediaStore(workspace), runtime)
    findings = check_model(feed, opened, opened.samples(source.split))
    return Checked(
        f"{source.entry.name} on {opened.name} {source.split}{' (synthetic data)' * opened.synthetic}",
        [f"{finding.name}: {'fails' if finding.problem else 'holds'}" for finding in findings],
        [f"{finding.name}: {finding.problem}" for finding in findings if finding.problem],
    )
