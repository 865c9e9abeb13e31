"""MFAS, its ablations, EgoVLPv2 and EgoVLP."""

from typing import Any

from harness.registry import ModelEntry

_BENCHMARKS = {"egotaskqa": {}, "qaego4d": {"frames": 32}}
_SMALL_ON_QAEGO4D = {"epochs": 12, "batch_size": 24, "learning_rate": 3e-3, "group": 3, "width": 32, "draws": 0}
_SMALL_TOWERS = {
    "qaego4d": _SMALL_ON_QAEGO4D,
    "frames": 4,
    "size": 32,
    "patch": 8,
    "width": 64,
    "heads": 4,
    "depth": 5,
    "tokenizer": "words",
    "vocabulary": 128,
    "tokens": 16,
    "text_dropout": 0.0,
    "head_dropout": 0.0,
    "epochs": 5,
    "learning_rate": 2e-3,
    "clip_norm": 1.0,
    "draws": 2,
    "group": 2,
}
_SMALL = _SMALL_TOWERS | {"fused": 4}
_RELEASED = {"k": 1, "mask_time": False, "shift_scores": True, "copy_blocks": False}


def _variant(name: str, summary: str, official: bool = False, **settings: Any) -> ModelEntry:
    return ModelEntry(name, "baselines.mfas.model:MFAS", summary, _BENCHMARKS, settings, _SMALL, official)


MODELS = [
    _variant("mfas", "MFAS as its paper describes it"),
    _variant("mfas-released", "MFAS as its code was released", official=True, **_RELEASED),
    _variant("mfas-no-ppm", "MFAS without patch partition and merging", ppm=False),
    _variant("mfas-no-ps", "MFAS without patch selection", ps=False),
    _variant("mfas-no-ha", "MFAS without hierarchical aggregation", ha=False),
    ModelEntry(
        "mfas-generative",
        "baselines.mfas.generative:GenerativeMFAS",
        "MFAS with an LSTM that writes the answer",
        {"qaego4d": _BENCHMARKS["qaego4d"]},
        small=_SMALL | {"qaego4d": _SMALL_ON_QAEGO4D | {"epochs": 24}},
    ),
    _variant("egovlpv2", "EgoVLPv2: MFAS without all three", official=True, ppm=False, ps=False, ha=False),
    ModelEntry(
        "egovlp",
        "baselines.mfas.egovlp:EgoVLP",
        "EgoVLP's two towers under a classifier",
        _BENCHMARKS,
        small=_SMALL_TOWERS | {"depth": 2, "text_depth": 1, "embedding": 32},
    ),
]
