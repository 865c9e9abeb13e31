"""The positions of a clip that a ranking loss sets against each other."""

import numpy as np

NEGATIVES = 2
"""Per target position."""


def contrast(is_target: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The target positions, and two distinct others for each, at random; all the others, if there are too few."""
    targets = np.flatnonzero(is_target)
    others = np.random.default_rng(seed).permutation(np.flatnonzero(~is_target))
    return targets, others[: NEGATIVES * len(targets)]
