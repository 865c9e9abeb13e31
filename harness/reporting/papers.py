"""Where the papers' tables depart from the plain layout of one column per metric."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

COLUMNS = {
    "egotaskqa": [("accuracy", "open"), ("accuracy", "binary"), ("accuracy", "")],
    "ttm": [("accuracy", ""), ("map", "")],
    "lta": [("ed_verb", ""), ("ed_noun", ""), ("ed_action", "")],
}

SECTIONS = {
    "qaego4d": {
        "generative": ["mfas-generative", "blindvqa", "simplevqa", "longformer", "hf:*"],
        "discriminative": ["mfas*", "egovlp*", "hcrn*", "justask", "cmcir", "bert", "most-likely"],
    }
}

# Whether a model reads features of the whole clip or a few sampled frames.
VIDEO = {"qaego4d": {"Full": ["simplevqa", "longformer", "hcrn"], "Sample": ["mfas*", "egovlp*", "hf:*"]}}

MODULES = ("ppm", "ps", "ha")
"""The settings that turn MFAS's modules on."""
ABLATIONS = {"mfas-no-ha": "ha", "mfas-no-ppm": "ppm", "mfas-no-ps": "ps", "mfas": None}
"""The module that each variant leaves out."""
MODULES_NOTE = "PPM: patch partition and merging. PS: prior-guided patch selection. HA: hierarchical aggregation."

DAGGER = "†"
DAGGER_NOTE = f"{DAGGER} Trained with the ranking loss."


def mark(settings: Mapping[str, Any]) -> str:
    return DAGGER if settings.get("ranking_weight") else ""


def kind_of(model: str, kinds: Mapping[str, list[str]]) -> str:
    """The first kind with a pattern that the model's name fits."""
    return next((kind for kind, patterns in kinds.items() if any(fnmatchcase(model, p) for p in patterns)), "")
