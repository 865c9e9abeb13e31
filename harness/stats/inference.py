"""Intervals and paired tests that count the variation between recordings and between seeds."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.stats.jackknife import Estimate

LEVEL = 0.05
POWER = 0.8
FEW_RECORDINGS = 30
SEED_CONFIDENCE = 0.85
ROUNDING = 1e-9
"""A difference or an error below this comes from floating point."""

Interval = tuple[float, float]


@dataclass(frozen=True)
class Error:
    """A standard error and its degrees of freedom. Its size is NaN where it cannot be estimated."""

    size: float
    freedom: float

    def quantile(self, probability: float = 1 - LEVEL / 2) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(self.freedom, probability))


@dataclass(frozen=True)
class Gap:
    """One score minus another. The interval and the two-sided p-value are None where they cannot be estimated."""

    value: float
    error: Error
    interval: Interval | None
    p_value: float | None

    def detectable(self, tests: int = 1) -> float | None:
        """The smallest true gap that would come out significant 80% of the time, as one of so many tests."""
        size = (self.error.quantile(1 - LEVEL / 2 / tests) + self.error.quantile(POWER)) * self.error.size
        return size if size > 0 else None


def score_interval(score: Estimate) -> Interval | None:
    """Wilson's interval on the effective sample size, which holds near 0% and 100%. Student's without a ceiling."""
    error = _error(score.swings, [score])
    t, (lowest, highest) = error.quantile(), score.limits
    if math.isnan(error.size):
        return None
    if not math.isfinite(highest):
        return (max(lowest, score.value - t * error.size), score.value + t * error.size) if error.size else None
    share = score.value / highest
    variance = max(0, share * (1 - share))
    pull = t**2 / (variance / (error.size / highest) ** 2 if variance and error.size else score.samples)
    middle, margin = share + pull / 2, math.sqrt(pull * variance + pull**2 / 4)
    return max(0, highest * (middle - margin) / (1 + pull)), min(highest, highest * (middle + margin) / (1 + pull))


def paired_test(a: Estimate, b: Estimate) -> Gap:
    """`a` minus `b`."""
    from scipy.special import stdtr

    value, error = a.value - b.value, _error(a.swings - b.swings, [a, b])
    if math.isnan(error.size):
        return Gap(value, error, None, None)
    if abs(value) < ROUNDING:
        value, p = 0.0, 1.0
    else:
        p = 2 * float(stdtr(error.freedom, -abs(value) / error.size)) if error.size else 0.0
    # A few recordings that happen to agree give a tiny error.
    floor = least_p(_differing(a, b))
    interval = _gap_interval(value, error, a)
    if interval and floor >= LEVEL:
        interval = min(interval[0], 0), max(interval[1], 0)
    return Gap(value, error, interval, max(p, floor))


def least_p(recordings: int) -> float:
    """How often so many recordings all lean one way by chance. No claim that rests on them can be surer."""
    return min(1.0, max(2.0 ** (1 - recordings), sys.float_info.min))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted so that the chance of any false claim among them is at most the level, however they depend."""
    known = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for smaller, (p, position) in enumerate(known):
        highest = adjusted[position] = min(1.0, max(highest, p * (len(known) - smaller)))
    return adjusted


def _differing(a: Estimate, b: Estimate) -> int:
    if a.sums is None or b.sums is None:
        return a.recordings
    return int(np.count_nonzero((np.abs(a.sums - b.sums) > ROUNDING).any(axis=1)))


def _gap_interval(value: float, error: Error, score: Estimate) -> Interval | None:
    t, widest = error.quantile(), score.limits[1]
    if error.size:
        return max(-widest, value - t * error.size), min(widest, value + t * error.size)
    # Every recording shows the same gap. By Wilson's bound, this share of all samples could still show any other.
    unseen = t**2 / (score.samples + t**2)
    return (value - unseen * (widest + value), value + unseen * (widest - value)) if math.isfinite(widest) else None


def _error(swings: np.ndarray, methods: Sequence[Estimate]) -> Error:
    """Recordings and seeds are crossed random effects: their variances add, and what both hold counts once."""
    from scipy.special import chdtri

    variance = float(swings @ swings)
    parts = [(variance, methods[0].freedom)]
    for method in methods:
        if method.spread:
            of_mean, freedom = method.spread**2 / len(method.by_seed), len(method.by_seed) - 1
            variance += max(0.0, of_mean - method.noise)
            # Satterthwaite's degrees of freedom come out too high when a few seeds happen to agree, which makes up
            # to 13% of tests false. So the seeds' variance enters them at its upper confidence limit.
            at_most = of_mean * freedom / float(chdtri(freedom, SEED_CONFIDENCE))
            parts.append((max(0.0, at_most - method.noise), freedom))
    if variance < ROUNDING**2:
        return Error(0.0, methods[0].freedom)
    total = sum(part for part, _ in parts)
    return Error(math.sqrt(variance), 1 / sum((part / total) ** 2 / freedom for part, freedom in parts))
