"""Task translators: the paper's three, and the other variants of the released code. All are one class."""

from typing import Any

from harness.registry import ModelEntry

_TTM = {
    "primary": "ttm-bilstm",
    "auxiliaries": ["lam-bilstm", "asd-talknet"],
    "dim": 128,
    "layers": 1,
    "heads": 4,
    "feedforward": 2048,
    "positions": 1,
    "sinusoid": True,
    "output_norm": "own",
    "token_dropout": 0.1,
    "dropout": 0.5,
    "optimizer": "adam",
    "learning_rate": 5e-4,
    "weight_decay": 0.0,
    "batch_size": 6,
    "draws": 0,
}
_PNR = {"primary": "pnr-i3d", "auxiliaries": ["oscc-i3d"]}
_PNR_3TASK = {
    "primary": "pnr-i3d",
    "auxiliaries": ["oscc-i3d", "ar-slowfast"],
    "dim": 128,
    "layers": 6,
    "feedforward": 256,
    "output_norm": "shared",
    "projection_dropout": 0.5,
}
_OSCC_3TASK = {
    **_PNR_3TASK,
    "primary": "oscc-i3d",
    "auxiliaries": ["pnr-i3d", "ar-slowfast"],
    "dim": 256,
    "layers": 5,
    "feedforward": 512,
    "projection_dropout": 0.1,
}
_LTA = {
    "primary": "lta-slowfast",
    "auxiliaries": ["ar-slowfast"],
    "observed": 2,
    "dim": 2048,
    "layers": 1,
    "heads": 4,
    "feedforward": 2048,
    "positions": 2,
    "dropout": 0.5,
    "output_dropout": 0.5,
    "optimizer": "adam",
    "schedule": "cosine",
    "warmup": 0.1,
    "epochs": 50,
    "batch_size": 64,
    "draws": 0,
}
_LTA_4TASK = {**_LTA, "auxiliaries": ["ar-slowfast", "pnr-i3d", "oscc-i3d"], "dim": 1024, "heads": 8, "batch_size": 32}

_SMALL = {
    "dim": 32,
    "layers": 1,
    "heads": 2,
    "feedforward": 64,
    "dropout": 0.0,
    "projection_dropout": 0.0,
    "token_dropout": 0.0,
    "output_dropout": 0.0,
    "learning_rate": 3e-3,
    "batch_size": 16,
    "epochs": 15,
}
# The decoder reads the mean of all tokens, so it takes more steps to learn where in the window a feature lies.
_SMALL_WINDOWS = {"draws": 2, "epochs": 40, "batch_size": 8, "learning_rate": 5e-3, "schedule": "cosine"}


def _entry(name: str, summary: str, settings: dict[str, Any], **small: Any) -> ModelEntry:
    benchmark = name.split("-")[1]
    target = "baselines.translators.model:Translator"
    return ModelEntry(name, target, summary, {benchmark: {}}, settings, small=_SMALL | small)


MODELS = [
    _entry("translator-ttm", "Translates TTM, LAM and ASD features into TTM", _TTM),
    _entry("translator-ttm-2task", "The released variant without ASD", {**_TTM, "auxiliaries": ["lam-bilstm"]}),
    _entry("translator-pnr", "Translates PNR and OSCC features into PNR", _PNR, **_SMALL_WINDOWS),
    _entry(
        "translator-pnr-prenorm",
        "The released code's other two-task variant",
        {**_PNR, "prenorm": True, "output_norm": "own", "dropout": 0.0},
        **_SMALL_WINDOWS,
    ),
    _entry("translator-pnr-3task", "The released checkpoint's variant, with AR too", _PNR_3TASK, **_SMALL_WINDOWS),
    _entry("translator-oscc-3task", "The same three task models, translated into OSCC", _OSCC_3TASK, **_SMALL_WINDOWS),
    _entry("translator-lta", "Translates LTA and AR features into LTA", _LTA),
    _entry("translator-lta-4task", "The released checkpoint's variant, with PNR and OSCC too", _LTA_4TASK),
]
