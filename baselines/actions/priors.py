"""Baselines that watch nothing. A model is worth what it gains over them."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice

from harness.benchmarks.forecasting import CANDIDATES, FUTURE, Anticipation
from harness.model import Assets, Encoded, Model, Setup
from harness.samples import Prediction, Query
from harness.settings import Fraction, Settings


class PositionSettings(Settings, frozen=True):
    position: Fraction = 0.5
    """The share of the window that lies before the answer."""


class FixedPosition(Model):
    Settings = PositionSettings
    batch_size = 1024

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> Sequence[Prediction]:
        return [Prediction(self.settings.position * query.frames) for query in queries]


class MostLikely(Model):
    """Candidate k repeats the k-th commonest verb and the k-th commonest noun of the training actions."""

    Settings = Settings
    batch_size = 1024

    @classmethod
    def prepare(cls, settings: object, setup: Setup) -> Assets:
        assert isinstance(setup.benchmark, Anticipation)
        actions = [action for clip in setup.benchmark.clips("train") for action in clip]
        counts = {"verb": Counter(a.verb_label for a in actions), "noun": Counter(a.noun_label for a in actions)}
        return {kind: [label for label, _ in count.most_common(CANDIDATES)] for kind, count in counts.items()}

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> Sequence[Prediction]:
        answer = {
            kind: [[label] * FUTURE for label in islice(cycle(labels), CANDIDATES)]
            for kind, labels in self.assets.items()
        }
        return [Prediction(answer)] * len(queries)
