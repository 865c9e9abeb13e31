"""The official checkpoints' tensors under our names. Each function converts whatever part of a model it is given."""

from collections.abc import Mapping

import torch

from baselines.renaming import Rules, renamed
from harness.model import Weights

TAXONOMIES = ({"verb": 115, "noun": 478}, {"verb": 117, "noun": 521})
"""Ego4D v1 and v2."""

_TRUNK: Rules = {
    r"^model\.(backbone\.)?|^backbone\.": "",
    r"^s1\.(pathway\d)_stem": r"trunk.\1.stem",
    **{rf"^s{stage + 2}\.(pathway\d)_res": rf"trunk.\1.stages.{stage}." for stage in range(4)},
    **{rf"^s{stage + 1}_fuse": f"trunk.laterals.{stage}" for stage in range(4)},
    r"\.conv_f2s\.": ".conv.",
    r"(branch1|branch2\.[abc])\.": r"\1.conv.",
    r"[._]bn\.": ".norm.",
    r"branch1": "shortcut",
    r"branch2\.a": "temporal",
    r"branch2\.b": "spatial",
    r"branch2\.c": "expand",
}
_SLOWFAST: Rules = {**_TRUNK, "pathway0": "slow", "pathway1": "fast"}


def i3d(weights: Weights, head: str) -> Weights:
    """`head` is the one to keep: the baseline of the Ego4D paper has both on one trunk."""
    heads = {rf"^{head}\.projection": "head", r"^(Keyframe_localisation|State_detection)_head\.": None}
    return renamed(weights, {**_TRUNK, r"pathway0\.": "", **heads})


def recogniser(weights: Weights) -> Weights:
    """The single `head.projection` of a Kinetics checkpoint is left out."""
    heads = {r"^head\.projections\.0": "verb", r"^head\.projections\.1": "noun", r"^head\.projection\.": None}
    return renamed(weights, {**_SLOWFAST, **heads})


def forecaster(weights: Weights) -> Weights:
    """From a recognition checkpoint, only the trunk is taken."""
    rules = {
        r"^(model\.)?backbone\.head\.projection": "aggregator.projection",
        **_SLOWFAST,
        r"^clip_aggregator\.pos_encoder\.|^head\.": None,
        r"^clip_aggregator": "aggregator",
    }
    return join_steps(renamed(weights, rules), "decoder.head.projections", "head")


def join_steps(weights: Weights, old: str, new: str) -> Weights:
    """The linear layers `old.0`, `old.1`, ..., one for each future step, as the one layer `new`."""
    weights = dict(weights)
    for kind in ("weight", "bias"):
        steps: list[torch.Tensor] = []
        while (key := f"{old}.{len(steps)}.{kind}") in weights:
            steps.append(weights.pop(key))
        if steps:
            weights[f"{new}.{kind}"] = torch.cat(steps)
    return weights


def taxonomy(classes: int) -> Mapping[str, int]:
    """The numbers of verbs and of nouns that add up to `classes`, if a release has them."""
    return next((counts for counts in TAXONOMIES if sum(counts.values()) == classes), {})
