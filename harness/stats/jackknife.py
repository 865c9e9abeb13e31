"""A score's sampling error, from leaving out one recording at a time and computing the whole metric again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.metrics.base import Metric, Ratio, Summed

MAX_FOLDS = 100
"""A metric that needs every sample for each recomputation leaves recordings out in at most this many groups."""
WEIGHTS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Estimate:
    """One metric of one method. Arrays run over the recordings of the split, so two estimates pair by position."""

    by_seed: np.ndarray
    swings: np.ndarray
    """How far the score moves without each recording, scaled so that the squares add up to its variance."""
    sums: np.ndarray | None
    """Each recording's measures, added up, for a metric that depends on nothing else."""
    freedom: float
    """One less than the number of equally large recordings that would tell as much (Kish's effective number)."""
    recordings: int
    samples: int
    limits: tuple[float, float]
    """The lowest and highest score there can be."""
    noise: float = 0.0
    """The part of the variance between recordings that each seed draws anew, and that their spread holds too."""

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def spread(self) -> float | None:
        """The standard deviation over seeds."""
        return float(self.by_seed.std(ddof=1)) if len(self.by_seed) > 1 else None


def jackknife(metric: Metric, measures: np.ndarray, recording: np.ndarray, count: int) -> Estimate:
    """`recording` numbers each sample's recording, out of `count` in the split. A slice has only some of them."""
    sums, sizes = None, np.bincount(recording)
    if isinstance(metric, Ratio):
        # A sample may hold many items, as a face track holds frames, or none.
        sizes = np.bincount(recording, measures[:, 1])
    present = np.flatnonzero(sizes)
    if isinstance(metric, Summed):
        sums = np.stack([np.bincount(recording, column, count) for column in measures.T], axis=1)
        total = sums.sum(axis=0)
        value, left_out = metric.of_sums(total), metric.of_sums(total - sums[present])
    else:
        value = metric.total(measures, np.ones(len(measures)))
        left_out = _recompute(metric, measures, np.searchsorted(present, recording) % MAX_FOLDS)
    folds = len(left_out)
    swings, freedom = np.full(count, np.nan), 1.0
    if folds > 1:
        swings[:] = 0
        swings[present[:folds]] = (left_out - value) * np.sqrt((folds - 1) / folds)
        freedom = max(1.0, min(float(sizes.sum() ** 2 / (sizes @ sizes)), folds) - 1)
    limits = (0.0, metric.ceiling) if metric.ceiling else (-math.inf, math.inf)
    return Estimate(np.array([value]), swings, sums, freedom, len(present), len(measures), limits)


def over_seeds(runs: Sequence[Estimate]) -> Estimate:
    """The mean of runs on the same samples. Seeds are never pooled as if they were more samples."""
    sums = [run.sums for run in runs if run.sums is not None]
    swings = np.stack([run.swings for run in runs])
    return replace(
        runs[0],
        by_seed=np.concatenate([run.by_seed for run in runs]),
        swings=swings.mean(axis=0),
        noise=float(swings.var(axis=0, ddof=1).sum()) / len(runs) if len(runs) > 1 else 0.0,
        sums=np.mean(sums, axis=0) if sums else None,
    )


def _recompute(metric: Metric, measures: np.ndarray, fold: np.ndarray) -> np.ndarray:
    folds = np.arange(fold.max() + 1)
    step = max(1, WEIGHTS_AT_ONCE // len(fold))
    return np.concatenate(
        [metric.total(measures, (fold != folds[i : i + step, None]).astype(float)) for i in folds[::step]]
    )
