"""A score's sampling error, from leaving out one recording at a time and computing the whole metric again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.metrics.base import Metric, Summed

MAX_FOLDS = 100
"""A metric that needs every sample for each recomputation leaves recordings out in at most this many groups."""
WEIGHTS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Estimate:
    """One metric of one method. Arrays run over the recordings of the split, so two estimates pair by position."""

    by_seed: np.ndarray
    swings: np.ndarray
    """How far the score moves without each recording, scaled so that the squares add up to its variance."""
    sums: np.ndarray
    """Each recording's measures, added up."""
    freedom: float
    """One less than the number of equally large recordings that would tell as much (Kish's effective number)."""
    recordings: int
    samples: int

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def spread(self) -> float | None:
        """The standard deviation over seeds."""
        return float(self.by_seed.std(ddof=1)) if len(self.by_seed) > 1 else None


def jackknife(metric: Metric, measures: np.ndarray, recording: np.ndarray, count: int) -> Estimate:
    """`recording` numbers each sample's recording, out of `count` in the split. A slice has only some of them."""
    sums = np.stack([np.bincount(recording, column, count) for column in measures.T], axis=1)
    sizes = np.bincount(recording)
    present = np.flatnonzero(sizes)
    if isinstance(metric, Summed):
        total = sums.sum(axis=0)
        value, left_out = metric.of_sums(total), metric.of_sums(total - sums[present])
    else:
        value = metric.total(measures, np.ones(len(measures)))
        left_out = _recompute(metric, measures, np.searchsorted(present, recording) % MAX_FOLDS)
    folds = len(left_out)
    swings = np.zeros(count)
    swings[present[:folds]] = (left_out - value) * np.sqrt((folds - 1) / folds) if folds > 1 else np.nan
    freedom = min(len(recording) ** 2 / float(sizes @ sizes), folds) - 1
    return Estimate(np.array([value]), swings, sums, freedom, len(present), len(measures))


def over_seeds(runs: Sequence[Estimate]) -> Estimate:
    """The mean of runs on the same samples. Seeds are never pooled as if they were more samples."""
    return Estimate(
        np.concatenate([run.by_seed for run in runs]),
        np.mean([run.swings for run in runs], axis=0),
        np.mean([run.sums for run in runs], axis=0),
        runs[0].freedom,
        runs[0].recordings,
        runs[0].samples,
    )


def _recompute(metric: Metric, measures: np.ndarray, fold: np.ndarray) -> np.ndarray:
    folds = np.arange(fold.max() + 1)
    step = max(1, WEIGHTS_AT_ONCE // len(fold))
    return np.concatenate(
        [metric.total(measures, (fold != folds[i : i + step, None]).astype(float)) for i in folds[::step]]
    )
