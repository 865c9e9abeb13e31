"""Intervals and paired tests that count the variation between recordings and between seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.stats.jackknife import Estimate

LEVEL = 0.05
POWER = 0.8
FEW_RECORDINGS = 30


@dataclass(frozen=True)
class Uncertain:
    """A value with its standard error, which follows Student's t. The error is NaN where it cannot be estimated."""

    value: float
    error: float
    freedom: float

    @property
    def interval(self) -> tuple[float, float] | None:
        margin = self._quantile(1 - LEVEL / 2) * self.error
        return (self.value - margin, self.value + margin) if math.isfinite(margin) else None

    def detectable(self, tests: int = 1) -> float | None:
        """The smallest true value that would come out significant 80% of the time, as one of so many tests."""
        size = (self._quantile(1 - LEVEL / 2 / tests) + self._quantile(POWER)) * self.error
        return size if size > 0 else None

    def _quantile(self, probability: float) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(self.freedom, probability))


def uncertain(estimate: Estimate) -> Uncertain:
    return _combine(estimate.value, estimate.swings, [estimate])


def paired_test(a: Estimate, b: Estimate) -> tuple[Uncertain, float | None]:
    """`a` minus `b`, and the two-sided p-value."""
    from scipy.special import stdtr

    gap = _combine(a.value - b.value, a.swings - b.swings, [a, b])
    if math.isnan(gap.error):
        return gap, None
    p = 2 * float(stdtr(gap.freedom, -abs(gap.value) / gap.error)) if gap.error else float(gap.value == 0)
    # A few recordings that happen to agree give a tiny error.
    differing = np.count_nonzero((np.abs(a.sums - b.sums) > 1e-9).any(axis=1))
    return gap, min(1.0, max(p, least_p(int(differing))))


def least_p(recordings: int) -> float:
    """How often so many recordings all lean one way by chance. No claim that rests on them can be surer."""
    return 2.0 ** (1 - recordings)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted so that the chance of any false claim among them is at most the level, however they depend."""
    known = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for smaller, (p, position) in enumerate(known):
        highest = adjusted[position] = min(1.0, max(highest, p * (len(known) - smaller)))
    return adjusted


def _combine(value: float, swings: np.ndarray, methods: Sequence[Estimate]) -> Uncertain:
    """Add the variance between recordings and that of each method's mean over seeds."""
    recordings = float(swings @ swings), methods[0].freedom
    seeds = [(m.spread**2 / len(m.by_seed), len(m.by_seed) - 1) for m in methods if m.spread]
    variance = recordings[0] + sum(part for part, _ in seeds)
    if not variance > 0:
        return Uncertain(value, variance, recordings[1])
    # Satterthwaite's degrees of freedom come out too high when a few seeds happen to agree, which makes 8% of the
    # tests of three seeds against one run false. So seeds weigh more in them, the fewer they are, by a factor
    # that was chosen in simulation.
    weight = 1 + 12 / max(sum(freedom for _, freedom in seeds), 1) ** 2
    parts = [recordings, *((part * weight, freedom) for part, freedom in seeds)]
    total = sum(part for part, _ in parts)
    return Uncertain(value, math.sqrt(variance), 1 / sum((part / total) ** 2 / freedom for part, freedom in parts))
