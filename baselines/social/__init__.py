"""Task models for TTM, LAM and ASD."""

from harness.registry import ModelEntry

_SMALL = {"size": 32, "channels": 8, "width": 32, "batch_size": 16, "micro_batch_size": 16, "positive_weight": 0.5}

MODELS = [
    ModelEntry(
        "ttm-bilstm",
        "baselines.social.bilstm:TtmBiLstm",
        "ResNet-18 Bi-LSTM on a speaker's face, with a ResNet on the sound",
        benchmarks={"ttm": {}},
        small={**_SMALL, "depth": 1, "epochs": 2},
    ),
    ModelEntry("ttm-random", "baselines.social.guess:RandomGuess", "A random score", benchmarks={"ttm": {}}),
    ModelEntry(
        "lam-bilstm",
        "baselines.social.bilstm:LamBiLstm",
        "ResNet-18 Bi-LSTM on seven frames of a face",
        benchmarks={"lam": {}},
        small={**_SMALL, "depth": 1, "epochs": 3, "learning_rate": 3e-3},
    ),
    ModelEntry(
        "asd-talknet",
        "baselines.social.talknet:TalkNet",
        "TalkNet: attention between lip movement and sound",
        benchmarks={"asd": {}},
        small={**_SMALL, "temporal_blocks": 1, "audio_depths": [1, 1, 1, 1], "epochs": 4, "learning_rate": 3e-3},
    ),
]
