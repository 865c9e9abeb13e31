"""The official checkpoints' tensors under our names. Each function converts whatever part of a model it is given."""

import re
from collections.abc import Mapping, Sequence

import torch

from harness.model import Weights

TAXONOMIES = ({"verb": 115, "noun": 478}, {"verb": 117, "noun": 521})
"""Ego4D v1 and v2."""

_LAYERS = {"branch1": "shortcut", "branch2.a": "temporal", "branch2.b": "spatial", "branch2.c": "expand"}


def i3d(weights: Weights, head: str) -> Weights:
    """`head` is the one to keep: the baseline of the Ego4D paper has both on one trunk."""
    weights = _renamed(weights, {r"^model\.": "", rf"^{head}\.projection": "head"})
    return _trunk(_without(weights, r"(Keyframe_localisation|State_detection)_head\."), ["trunk"])


def recogniser(weights: Weights) -> Weights:
    """The single `head.projection` of a Kinetics checkpoint is left out."""
    weights = _renamed(weights, {r"^model\.": "", r"^head\.projections\.0": "verb", r"^head\.projections\.1": "noun"})
    return _trunk(_without(weights, r"head\.projection\."), ["trunk.slow", "trunk.fast"])


def forecaster(weights: Weights) -> Weights:
    """From a recognition checkpoint, only the trunk is taken."""
    names = {
        r"^model\.": "",
        r"^backbone\.head\.projection": "aggregator.projection",
        r"^backbone\.": "",
        r"^clip_aggregator": "aggregator",
    }
    weights = join_steps(_renamed(weights, names), "decoder.head.projections", "head")
    return _without(recogniser(weights), r"aggregator\.pos_encoder\.|verb\.|noun\.")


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


def _trunk(weights: Weights, pathways: Sequence[str]) -> Weights:
    def rename(key: str) -> str:
        if found := re.fullmatch(r"s1\.pathway(\d)_stem\.(conv|bn)\.(\w+)", key):
            pathway, layer, tensor = found.groups()
            place = f"{names.get(pathway)}.stem"
        elif found := re.fullmatch(r"s(\d)_fuse\.(conv_f2s|bn)\.(\w+)", key):
            stage, layer, tensor = found.groups()
            place = f"trunk.laterals.{int(stage) - 1}"
        elif found := re.fullmatch(r"s(\d)\.pathway(\d)_res(\d+)\.(branch1|branch2\.[abc])(_bn|)\.(\w+)", key):
            stage, pathway, block, branch, layer, tensor = found.groups()
            place = f"{names.get(pathway)}.stages.{int(stage) - 2}.{block}.{_LAYERS[branch]}"
        else:
            return key
        return f"{place}.{'norm' if layer.endswith('bn') else 'conv'}.{tensor}"

    names = {str(number): name for number, name in enumerate(pathways)}
    return {rename(key): tensor for key, tensor in weights.items()}


def _renamed(weights: Weights, names: Mapping[str, str]) -> Weights:
    for pattern, name in names.items():
        weights = {re.sub(pattern, name, key): tensor for key, tensor in weights.items()}
    return weights


def _without(weights: Weights, pattern: str) -> Weights:
    return {key: tensor for key, tensor in weights.items() if not re.match(pattern, key)}
