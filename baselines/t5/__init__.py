"""QAEgo4D's baselines on T5."""

from harness.registry import ModelEntry

MINIATURE = "miniature"
"""In place of a pretrained model's name: a tiny network with the training set's words, which needs no download."""

_SMALL = {"source": MINIATURE, "epochs": 8, "batch_size": 16, "micro_batch_size": 16, "learning_rate": 3e-3}

MODELS = [
    ModelEntry(
        "blindvqa",
        "baselines.t5.models:BlindVQA",
        "T5 on the question alone",
        {"qaego4d": {}},
        small=_SMALL | {"epochs": 4},
    ),
    ModelEntry(
        "simplevqa",
        "baselines.t5.models:SimpleVQA",
        "T5 whose decoder also attends to SlowFast features",
        {"qaego4d": {}},
        small=_SMALL,
    ),
    ModelEntry(
        "longformer",
        "baselines.t5.models:LongformerVQA",
        "Longformer on SlowFast features and the question, with T5's decoder",
        {"qaego4d": {}},
        small=_SMALL | {"encoder": MINIATURE},
    ),
]
