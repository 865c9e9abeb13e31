"""Baselines that see no video."""

from harness.registry import ModelEntry

MODELS = [
    ModelEntry(
        "bert",
        "baselines.simple.bert:Bert",
        "BERT on the question alone",
        {"egotaskqa": {}, "qaego4d": {}},
        small={"tokenizer": "words", "vocabulary": 128, "tokens": 16, "width": 32, "heads": 2, "depth": 1}
        | {"epochs": 2, "learning_rate": 3e-3, "micro_batch_size": 32},
    ),
    ModelEntry(
        "most-likely",
        "baselines.simple.most_likely:MostLikely",
        "Always the commonest training answer",
        {"egotaskqa": {}, "qaego4d": {}, "qaego4d-closed": {}, "egoschema": {}},
    ),
]
