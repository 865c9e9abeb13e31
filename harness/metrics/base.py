"""The shape of a metric.

A metric has two steps. `measure` turns each sample into a few numbers, which the run stores. `total` turns
weighted samples into the score, so a slice is a 0/1 weight and a bootstrap resample is a count.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.errors import HarnessError


class UnavailableError(HarnessError):
    """A metric cannot be computed on this machine. The others still are; the message gives the remedy."""


@dataclass(frozen=True)
class Metric:
    name: str
    higher_is_better: bool = True
    decimals: int = 2
    ceiling: float | None = None
    """The highest score, perhaps infinite, of a metric that starts at 0. Intervals then keep to that range."""

    def measure(self, predictions: Sequence[Any], targets: Sequence[Any]) -> np.ndarray:
        """One row of float64 per sample: [samples, k]."""
        raise NotImplementedError

    def total(self, measures: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The score under each row of weights [..., samples]; NaN where it is undefined."""
        raise NotImplementedError


@dataclass(frozen=True)
class Summed(Metric):
    """A metric that depends only on the column sums, so that a cluster's rows can be added up first."""

    def of_sums(self, sums: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def total(self, measures: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.of_sums(weights @ measures)


@dataclass(frozen=True)
class Ratio(Summed):
    """A mean over items. Each sample measures as (sum of its items' scores, number of items)."""

    def of_sums(self, sums: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return sums[..., 0] / sums[..., 1]


@dataclass(frozen=True, kw_only=True)
class Mean(Ratio):
    """The mean of a score per sample. A sample that scores None does not count."""

    score: Callable[[Any, Any], float | None]

    def measure(self, predictions: Sequence[Any], targets: Sequence[Any]) -> np.ndarray:
        scores = (self.score(prediction, target) for prediction, target in zip(predictions, targets, strict=True))
        rows = [(0, 0) if score is None else (score, 1) for score in scores]
        return np.array(rows, dtype=np.float64).reshape(-1, 2)


@dataclass(frozen=True, kw_only=True)
class Percentage(Mean):
    """The mean of scores from 0 to 1, such as right or wrong, in percent."""

    ceiling: float = 100.0

    def measure(self, predictions: Sequence[Any], targets: Sequence[Any]) -> np.ndarray:
        return super().measure(predictions, targets) * (100, 1)
