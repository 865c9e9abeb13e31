"""The checkpoints of EgoT2-s, the released code of the task translators, under our names."""

from collections.abc import Mapping

import torch

from baselines.actions.official import join_steps, taxonomy
from baselines.renaming import Rules, renamed
from harness import registry
from harness.benchmarks.forecasting import FUTURE
from harness.model import Assets, Setup, Weights
from harness.settings import Settings, resolve

TASK_MODELS = {
    "ttm_model": "ttm-bilstm",
    "lam_model": "lam-bilstm",
    "asd_model": "asd-talknet",
    "pnr_model": "pnr-i3d",
    "oscc_model": "oscc-i3d",
    "recognition_model": "ar-slowfast",
    "action_model": "ar-slowfast",
    "lta_model": "lta-slowfast",
}
TASK_SETTINGS = {"asd-talknet": {"released": True}}
"""How the released translators fed a task model, where that is not our default."""

STREAMS = (
    ("proj_ttm", "ttm-bilstm/ttm/0", 1),
    ("proj_lam", "lam-bilstm/lam/0", 1),
    ("proj_asd", "asd-talknet/asd/0", 1),
    ("proj1", "pnr-i3d/pnr/0", 2),
    ("proj2", "oscc-i3d/oscc/0", 2),
    ("proj3_slow", "ar-slowfast/ar/0", 1),
    ("proj3_fast", "ar-slowfast/ar/1", 1),
    ("proj_pnr", "pnr-i3d/pnr/0", 1),
    ("proj_oscc", "oscc-i3d/oscc/0", 1),
    ("action_model.head.projection", "ar-slowfast/ar/0", 1),
    ("proj_lta", "lta-slowfast/lta/0", 1),
)
"""Each projection, its stream, and its share of the one table of embeddings, in the order of that table."""

USED: Rules = {
    r"^model\.": "",
    r"^(criterion|pos_embed)\.": None,
    r"^\w+_model\.(lstm|audio_encoder|last_layer\d|decoder|\w+_head)\.": None,
}
NAMES: Rules = {
    r"^transformer(_encoder)?\.layers": "fusion.layers",
    r"(layers\.\d+)\.0\.(to_)?": r"\1.",
    r"(layers\.\d+)\.1\.net": r"\1.mlp",
    r"^ln\.": "fusion.norm.",
    r"^linear_head\.0": "fusion.output_norm",
    r"^linear_head(\.1)?": "fusion.decoder",
}


def task_model(name: str, setup: Setup) -> tuple[Settings, Assets]:
    """The settings and assets of a task model inside an official translator."""
    entry = registry.model(name)
    settings = resolve(entry.load().Settings, entry.settings, TASK_SETTINGS.get(name, {}))
    return settings, entry.load().prepare(settings, setup)


def translator(weights: Weights) -> Weights:
    weights = renamed(weights, USED)
    if "proj3_slow.weight" in weights:
        # The three-task class saves its one norm under two names.
        weights = renamed(weights, {r"^linear_head\.0": None})
    if "action_model.head.projection.bias" in weights and "proj_lta.bias" not in weights:
        # Where the widths agree, the two-task class has no projection.
        dim = len(weights["action_model.head.projection.bias"])
        weights |= {"proj_lta.weight": torch.eye(dim), "proj_lta.bias": torch.zeros(dim)}
    adapted = _take_streams(weights)
    for prefix, name in TASK_MODELS.items():
        if own := _take(weights, prefix):
            adapted |= renamed(registry.model(name).load().adapt(own), {"^": f"experts.{name}.model."})
    return adapted | renamed(join_steps(weights, "head.projections", "fusion.decoder"), NAMES)


def class_counts(weights: Weights) -> Mapping[str, int]:
    return taxonomy(len(weights.get("fusion.decoder.bias", ())) // FUTURE)


def _take_streams(weights: Weights) -> Weights:
    streams = [(old, new, share) for old, new, share in STREAMS if f"{old}.weight" in weights]
    table = weights.pop("pe", weights.pop("task_embed", None))
    if table is None or not streams:
        return {}
    shares = [share for _, _, share in streams]
    blocks = list(table[0].tensor_split(sum(shares)))
    adapted: Weights = {}
    for old, new, share in streams:
        adapted |= renamed(_take(weights, old), {"^": f"fusion.streams.{new}.projection."})
        # All our streams have equally many embeddings; one with half the tokens reads every second.
        rows, blocks = torch.cat(blocks[:share]), blocks[share:]
        adapted[f"fusion.streams.{new}.embedding"] = rows.repeat_interleave(max(shares) // share, 0)
    return adapted


def _take(weights: Weights, prefix: str) -> Weights:
    """Remove the tensors of one layer or network, and return them under the rest of their names."""
    return {name[len(prefix) + 1 :]: weights.pop(name) for name in list(weights) if name.startswith(f"{prefix}.")}
