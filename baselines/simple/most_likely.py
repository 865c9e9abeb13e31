"""The constant that the training labels suggest."""

from collections import Counter
from collections.abc import Sequence

from harness.classifier import answer_list
from harness.model import Assets, Encoded, Model, Setup
from harness.samples import Prediction, Query
from harness.settings import Settings


class MostLikely(Model):
    Settings = Settings
    batch_size = 4096

    @classmethod
    def prepare(cls, settings: object, setup: Setup) -> Assets:
        if setup.benchmark.task != "choice":
            return {"answer": answer_list(setup.train)[0]}
        # Without a training split there is nothing to learn from, and the answer is the first choice.
        positions = (
            Counter(sample.target for sample in setup.train) if "train" in setup.benchmark.splits else Counter([0])
        )
        return {"answer": positions.most_common(1)[0][0]}

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> list[Prediction]:
        answer = self.assets["answer"]
        return [Prediction(min(answer, len(query.choices) - 1) if query.choices else answer) for query in queries]
