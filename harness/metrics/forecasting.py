"""Edit distance of anticipated actions (LTA), and accuracy of recognised ones (AR)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from msgspec import Struct
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from harness.metrics.base import Percentage, Ratio

NO_LABEL = -1
"""Matches no verb and no noun."""


class Action(Struct, frozen=True, gc=False):
    verb: int
    noun: int


class Future(Struct, frozen=True, gc=False):
    verb: tuple[int, ...]
    noun: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class EditDistance(Ratio):
    """The Levenshtein distance of the nearest candidate, per step. A step is right if all of `kinds` are."""

    ceiling: float = 1.0
    kinds: tuple[str, ...]

    def measure(self, predictions: Sequence[Mapping[str, list[list[int]]]], targets: Sequence[Future]) -> np.ndarray:
        if not targets:
            return np.empty((0, 2))
        # Each sequence becomes a string with a character per step, which rapidfuzz compares fastest.
        codes = np.zeros(1, dtype=np.int64)
        for kind in self.kinds:
            rows = (
                row
                for prediction, target in zip(predictions, targets, strict=True)
                for row in (getattr(target, kind), *prediction[kind])
            )
            labels = np.fromiter(chain.from_iterable(rows), dtype=np.int64) - NO_LABEL
            codes = codes * (labels.max() + 1) + labels
        steps = len(targets[0].verb)
        texts = (codes + 1).astype(np.uint32).view(f"U{steps}").reshape(len(targets), -1)
        truths, candidates = (part.ravel().tolist() for part in np.broadcast_arrays(texts[:, :1], texts[:, 1:]))
        nearest = cpdist(truths, candidates, scorer=Levenshtein.distance).reshape(len(targets), -1).min(1)
        return np.stack([nearest / steps, np.ones(len(targets))], 1)


def among_first(ranks: int, kinds: Sequence[str], ranking: Mapping[str, list[int]], target: Action) -> bool:
    return all(getattr(target, kind) in ranking[kind][:ranks] for kind in kinds)


EDIT_DISTANCES = tuple(
    EditDistance(name, higher_is_better=False, decimals=3, kinds=kinds)
    for name, kinds in {"ed_action": ("verb", "noun"), "ed_verb": ("verb",), "ed_noun": ("noun",)}.items()
)
ACTION_ACCURACIES = (
    Percentage("accuracy", score=partial(among_first, 1, ["verb", "noun"])),
    *(
        Percentage(f"top{ranks}_{kind}", score=partial(among_first, ranks, [kind]))
        for ranks in (1, 5)
        for kind in ("verb", "noun")
    ),
)
