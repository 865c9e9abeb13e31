"""The floor of the talking-to-me leaderboard."""

import random
from collections.abc import Sequence

from harness.model import Encoded, Model
from harness.samples import Prediction, Query
from harness.settings import Settings


class RandomGuess(Model):
    """A uniform score for each sample, drawn from the sample's own seed."""

    Settings = Settings
    batch_size = 1024

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> Sequence[Prediction]:
        return [Prediction(random.Random(query.seed).random()) for query in queries]
