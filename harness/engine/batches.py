"""What each training step holds. It is a function of the seed and the step, so a resumed run needs no saved state."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from harness.benchmarks.base import Benchmark
from harness.engine.evaluate import seeded_query
from harness.engine.feed import Request
from harness.hashing import seed_from
from harness.samples import Sample, Unit
from harness.settings import Recipe


@dataclass
class Example:
    sample: Sample
    requests: list[Request]


class Curriculum:
    def __init__(self, benchmark: Benchmark, samples: Sequence[Sample], recipe: Recipe, seed: int) -> None:
        self.benchmark, self.samples, self.recipe, self.seed = benchmark, samples, recipe, seed
        self.steps_per_epoch = math.ceil(len(samples) / recipe.batch_size)
        self.draws = min(recipe.draws, recipe.epochs)
        self._phases: dict[Unit, int] = {}

    def batches(self, epoch: int) -> list[list[Example]]:
        rng = np.random.default_rng(seed_from(self.seed, epoch))
        order = [self.samples[i] for i in rng.permutation(len(self.samples))]
        if (size := self.recipe.group) > 1:
            by_media = defaultdict(list)
            for sample in order:
                by_media[sample.units].append(sample)
            groups = [same[i : i + size] for same in by_media.values() for i in range(0, len(same), size)]
            order = [sample for i in rng.permutation(len(groups)) for sample in groups[i]]
        examples = [self._example(sample, epoch) for sample in order]
        size = self.recipe.batch_size
        return [examples[i : i + size] for i in range(0, len(examples), size)]

    def pool(self) -> list[Request]:
        """Everything that any epoch will ask for, in the order of the media."""
        epochs = range(max(self.draws, 1))
        examples = (self._example(sample, epoch) for sample in self.samples for epoch in epochs)
        requests = dict.fromkeys(request for example in examples for request in example.requests)
        return sorted(requests, key=lambda request: (str(request[0].path), request[0].start))

    def _example(self, sample: Sample, epoch: int) -> Example:
        if self.draws and sample.units:
            sample = self.benchmark.augment(sample, self._draw(sample.units[0], epoch))
        requests = [(unit, self._draw(unit, epoch) if self.draws else None) for unit in sample.units]
        return Example(replace(sample, query=seeded_query(sample, self.seed, epoch)), requests)

    def _draw(self, unit: Unit, epoch: int) -> int:
        """Each unit cycles through its augmentations, from a point of its own."""
        if unit not in self._phases:
            self._phases[unit] = seed_from(self.seed, unit.path.name, unit.start)
        return (self._phases[unit] + epoch) % self.draws


def micro_batches(batch: Sequence[Example], size: int, rank: int, ranks: int) -> dict[int, Sequence[Example]]:
    """One rank's parts of a global batch, by their offset in it. The parts are the same on any number of ranks,
    unless there are too few to go round."""
    size = min(size, math.ceil(len(batch) / ranks)) if len(batch) <= size * (ranks - 1) else size
    return {start: batch[start : start + size] for start in range(rank * size, len(batch), ranks * size)}
