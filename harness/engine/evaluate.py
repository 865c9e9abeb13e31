"""The evaluation loop: every unit encoded once, every sample answered once."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch
from msgspec.structs import replace

from harness.benchmarks.base import Benchmark
from harness.engine.feed import Feed, Inputs, all_read, halved
from harness.errors import HarnessError, MediaError, first_few
from harness.files import to_builtins
from harness.hashing import seed_from
from harness.samples import Prediction, Query, Sample, Unit

Job = list[Sample]
"""Samples that share no unit with any outside. Jobs are what ranks divide and what a resumed run repeats."""
Outcome = tuple[Sample, Prediction | MediaError]


def sharing_groups(samples: Sequence[Sample]) -> list[list[Sample]]:
    """The samples, grouped so that those linked by shared units stay together, in the order of their media."""
    parent: dict[Unit, Unit] = {}

    def root(unit: Unit) -> Unit:
        while (above := parent.setdefault(unit, unit)) != unit:
            parent[unit] = unit = parent[above]
        return unit

    for sample in samples:
        for unit in sample.units[1:]:
            parent[root(unit)] = root(sample.units[0])
    groups: defaultdict[Unit | str, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[root(sample.units[0]) if sample.units else sample.id].append(sample)
    return sorted(groups.values(), key=lambda group: [(str(unit.path), unit.start) for unit in group[0].units[:1]])


def plan_jobs(samples: Sequence[Sample], batch_size: int) -> list[Job]:
    """Batches depend on the samples alone, so results are the same to the last bit on any number of ranks."""
    jobs: list[Job] = []
    for group in sharing_groups(samples):
        if jobs and len(jobs[-1]) + len(group) <= batch_size:
            jobs[-1] += group
        else:
            jobs.append(group)
    return jobs


def share_of(jobs: Sequence[Job], rank: int, ranks: int) -> list[Job]:
    """One rank's jobs. The costliest go first to whoever has least; a unit costs about two samples."""
    if ranks == 1:
        return list(jobs)
    costs = [len(job) + 2 * len({unit for sample in job for unit in sample.units}) for job in jobs]
    loads, mine = [0] * ranks, []
    for position in sorted(range(len(jobs)), key=lambda position: -costs[position]):
        idlest = loads.index(min(loads))
        loads[idlest] += costs[position]
        if idlest == rank:
            mine.append(position)
    return [jobs[position] for position in sorted(mine)]


def seeded_query(sample: Sample, *seeds: int) -> Query:
    return replace(sample.query, seed=seed_from(sample.id, *seeds))


def stored_form(benchmark: Benchmark, sample: Sample, prediction: Prediction) -> Any:
    try:
        return to_builtins(benchmark.parse(to_builtins(prediction.value), sample))
    except (ValueError, TypeError) as error:
        raise HarnessError(
            f"The model predicted {prediction.value!r:.60} for sample {sample.id}: {error}. Correct its `predict`."
        ) from None


class Evaluator:
    def __init__(self, feed: Feed, batch_size: int | None = None, seed: int = 0) -> None:
        self.feed, self.model, self.seed = feed, feed.model, seed
        self.batch_size = batch_size or feed.batch_size
        self._limit = self.batch_size
        self._inputs: dict[Unit, Inputs | MediaError] = {}
        self._encodings: dict[Unit, Any] = {}

    def predict_all(self, samples: Sequence[Sample], stop: Callable[[], bool] = lambda: False) -> list[Prediction]:
        """Predictions in the order of `samples`, with the work divided among the ranks. Unreadable media raises.

        Once `stop` holds, it returns early with only some of them.
        """
        runtime = self.feed.runtime
        jobs = share_of(plan_jobs(samples, self.batch_size), runtime.rank, runtime.ranks)
        batches = takewhile(lambda _: not stop(), self.outcomes(jobs))
        mine = {sample.id: outcome for batch in batches for sample, outcome in batch}
        outcomes = {id: outcome for share in runtime.gather(mine) for id, outcome in share.items()}
        return all_read([outcomes[sample.id] for sample in samples if sample.id in outcomes])

    def outcomes(self, jobs: Sequence[Job]) -> Iterator[list[Outcome]]:
        """Each sample with its prediction, or with the reason why its media cannot be read, a batch at a time."""
        size = self.batch_size
        batches = [job[start : start + size] for job in jobs for start in range(0, len(job), size)]
        uses: Counter[Unit] = Counter()
        first_needed = []
        for batch in batches:
            units = [unit for sample in batch for unit in sample.units]
            first_needed.append([unit for unit in dict.fromkeys(units) if unit not in uses])
            uses.update(units)

        fetched = self.feed.batches([(unit, None) for unit in units] for units in first_needed)
        for batch, units, inputs in zip(batches, first_needed, fetched, strict=True):
            self._inputs.update(zip(units, inputs, strict=True))
            while batch:
                piece = batch[: self._limit]
                try:
                    outcomes = self._answer(piece)
                except torch.OutOfMemoryError as error:
                    self._limit = halved(self._limit, error)
                    self._encodings.clear()
                    continue
                batch = batch[len(piece) :]
                for unit in (unit for sample in piece for unit in sample.units):
                    uses[unit] -= 1
                    if not uses[unit]:
                        del self._inputs[unit]
                        self._encodings.pop(unit, None)
                yield outcomes

    def _answer(self, samples: Sequence[Sample]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        readable = []
        for sample in samples:
            faults = [inputs for unit in sample.units if isinstance(inputs := self._inputs[unit], MediaError)]
            if faults:
                outcomes.append((sample, faults[0]))
            else:
                readable.append(sample)
        if not readable:
            return outcomes
        predictions = self._predict(readable, self._encodings, exact=False)
        if predictions is None and self.feed.runtime.precision != "fp32":
            predictions = self._predict(readable, {}, exact=True)
        if predictions is None:
            raise HarnessError(
                "The model's output is NaN or infinite in float32, so nothing is scored. Check its checkpoint, "
                f"and the inputs of samples {first_few([sample.id for sample in readable])}."
            )
        return [*outcomes, *zip(readable, predictions, strict=True)]

    def _predict(
        self, samples: Sequence[Sample], encodings: dict[Unit, Any], exact: bool
    ) -> Sequence[Prediction] | None:
        """None if the output is not finite."""
        if self.model.training:
            self.model.eval()
        new = list(dict.fromkeys(unit for sample in samples for unit in sample.units if unit not in encodings))
        inputs: list[Any] = [self._inputs[unit] for unit in new]
        try:
            with torch.no_grad(), self.feed.runtime.computing(exact):
                encodings.update(zip(new, self.feed.encode(inputs, self._limit), strict=True))
                encoded = [[encodings[unit] for unit in sample.units] for sample in samples]
                predictions = self.model.predict(encoded, [seeded_query(sample, self.seed) for sample in samples])
        except FloatingPointError:
            return None
        if len(predictions) != len(samples) or not all(isinstance(each, Prediction) for each in predictions):
            raise HarnessError(f"The model's `predict` must return one Prediction for each of {len(samples)} queries.")
        return predictions if all(_is_finite([each.value, each.confidence]) for each in predictions) else None


def _is_finite(value: Any) -> bool:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return all(type(item) is int or _is_finite(item) for item in value)
    return not isinstance(value, float) or math.isfinite(value)
