"""Task models for PNR, OSCC, LTA and AR."""

from harness.registry import ModelEntry

_SMALL = {
    "width": 8,
    "depths": [1, 1, 1, 1],
    "dropout": 0.0,
    "optimizer": "adamw",
    "learning_rate": 0.005,
    "batch_size": 16,
    "draws": 2,
}
_SMALL_SLOWFAST = {**_SMALL, "frames": 4, "span": 8}

# The miniature PNR and LTA models see pictures too coarse for the synthetic textures; OSCC and AR resolve them.
MODELS = [
    ModelEntry(
        "pnr-i3d",
        "baselines.actions.state_change:KeyframeI3D",
        "I3D ResNet-50 that scores each of 16 frames",
        {"pnr": {}},
        small={**_SMALL, "short_side": 16, "size": 16, "epochs": 6},
    ),
    ModelEntry(
        "oscc-i3d",
        "baselines.actions.state_change:StateChangeI3D",
        "I3D ResNet-50, averaged over time",
        {"oscc": {}},
        small={**_SMALL, "short_side": 32, "size": 32, "epochs": 3},
    ),
    ModelEntry(
        "pnr-center",
        "baselines.actions.priors:FixedPosition",
        "Always the same position in the window, by default its centre",
        {"pnr": {}},
    ),
    ModelEntry(
        "ar-slowfast",
        "baselines.actions.forecasting:Recogniser",
        "SlowFast 8x8 ResNet-101 with a verb head and a noun head",
        {"ar": {}},
        small={**_SMALL_SLOWFAST, "short_side": 32, "size": 32, "epochs": 6},
    ),
    ModelEntry(
        "lta-slowfast",
        "baselines.actions.forecasting:Forecaster",
        "A transformer over frozen SlowFast features of the last four actions",
        {"lta": {}},
        small={
            **_SMALL_SLOWFAST,
            "trunk": "random",
            "short_side": 13,
            "size": 12,
            "observed": 2,
            "dim": 32,
            "layers": 1,
            "heads": 2,
            "feedforward": 64,
            "position_dropout": 0.0,
            "epochs": 10,
        },
    ),
    ModelEntry(
        "lta-most-likely",
        "baselines.actions.priors:MostLikely",
        "Always the five commonest verbs and nouns of the training set",
        {"lta": {}},
    ),
]
