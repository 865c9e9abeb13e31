"""The metrics of Ego4D's social tasks, whose predictions are probabilities of the positive class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.metrics.base import Metric, Percentage, Ratio

SLAB = 2**17
"""Weights handled at a time, so that the working arrays stay in the processor's cache."""


@dataclass(frozen=True)
class MeanAveragePrecision(Metric):
    """The mean over both classes of all-point interpolated average precision, in percent."""

    ceiling: float = 100.0
    group_ties: bool = True
    """Otherwise equal scores rank in sample order, which can give a constant predictor far more than 50."""

    def measure(self, predictions: Sequence[float], targets: Sequence[bool]) -> np.ndarray:
        return np.column_stack([predictions, targets]).astype(np.float64)

    def total(self, measures: np.ndarray, weights: np.ndarray) -> np.ndarray:
        scores, positive = measures[:, 0], measures[:, 1] == 1
        if positive.all() or not positive.any():
            return np.full(weights.shape[:-1], np.nan)
        # The official 1 - score rounds scores under 1e-16 into one tie.
        opposite = -scores if self.group_ties else 1 - scores
        rankings = _Ranking(scores, positive, self.group_ties), _Ranking(opposite, ~positive, self.group_ties)
        rows = weights.reshape(-1, len(scores))
        slabs = np.array_split(rows, rows.size // SLAB + 1)
        totals = [sum(ranking.average_precision(slab) for ranking in rankings) for slab in slabs]
        return 50 * np.concatenate(totals).reshape(weights.shape[:-1])


class _Ranking:
    """The samples by falling score, cut where precision can peak: after a hit, before the next miss."""

    def __init__(self, scores: np.ndarray, relevant: np.ndarray, group_ties: bool) -> None:
        order = np.argsort(-scores, kind="stable")
        ranks = np.unique(-scores[order], return_inverse=True)[1] if group_ties else np.arange(len(order))
        hit = relevant[order]
        self.hits, self.misses = order[hit], order[~hit]
        misses_so_far = np.searchsorted(ranks[~hit], ranks[hit], "right")
        self.misses_at_cut, self.first_hits = np.unique(misses_so_far, return_index=True)

    def average_precision(self, weights: np.ndarray) -> np.ndarray:
        gains = np.add.reduceat(weights.take(self.hits, 1), self.first_hits, 1, np.float64)
        found = gains.cumsum(1)
        missed = np.zeros((len(weights), len(self.misses) + 1))
        weights.take(self.misses, 1).cumsum(1, np.float64, out=missed[:, 1:])
        with np.errstate(invalid="ignore"):
            precision = found / (found + missed.take(self.misses_at_cut, 1))
            best_from_here = np.fmax.accumulate(precision[:, ::-1], 1)[:, ::-1]
            return np.vecdot(gains, best_from_here) / found[:, -1]


@dataclass(frozen=True)
class FrameAccuracy(Ratio):
    """The percentage of all frames that are right. Exactly 0.5 counts as negative."""

    ceiling: float = 100.0

    def measure(self, predictions: Sequence[Sequence[float]], targets: Sequence[Sequence[bool]]) -> np.ndarray:
        right = (np.greater(scores, 0.5) == labels for scores, labels in zip(predictions, targets, strict=True))
        return np.array([(100 * frames.sum(), len(frames)) for frames in right], np.float64).reshape(-1, 2)


def decides_rightly(probability: float, label: bool) -> bool:
    return (probability >= 0.5) == label


ACCURACY = Percentage("accuracy", score=decides_rightly)
