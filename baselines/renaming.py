"""Give an official checkpoint's tensors our names."""

import re
from collections.abc import Mapping

from harness.model import Weights

Rules = Mapping[str, str | None]
"""Regular expressions with their replacements, applied in order. None drops the tensor."""


def renamed(weights: Weights, rules: Rules) -> Weights:
    for pattern, replacement in rules.items():
        if replacement is None:
            weights = {name: tensor for name, tensor in weights.items() if not re.search(pattern, name)}
        else:
            weights = {re.sub(pattern, replacement, name): tensor for name, tensor in weights.items()}
    return weights
