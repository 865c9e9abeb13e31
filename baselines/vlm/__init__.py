"""Video language models from transformers."""

from harness.registry import ModelEntry

MODELS = [
    ModelEntry(
        "hf:",
        "baselines.vlm.model:VideoLanguageModel",
        "Any transformers video-text model: hf:NAME or hf:FOLDER",
        {"egotaskqa": {}, "qaego4d": {}, "qaego4d-closed": {}, "egoschema": {}},
    )
]
