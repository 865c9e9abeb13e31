"""EgoTaskQA's comparison baselines, on precomputed features."""

from harness.registry import ModelEntry

SMALL = {"width": 32, "epochs": 8, "learning_rate": 5e-3}

MODELS = [
    ModelEntry(
        "hcrn",
        "baselines.classic.hcrn:HCRN",
        "Conditional relations among frames and clips, on precomputed features",
        {"egotaskqa": {}, "qaego4d": {"features": "slowfast", "glove": ""}},
        small=SMALL,
    ),
    ModelEntry(
        "hcrn-blind",
        "baselines.classic.hcrn:BlindHCRN",
        "HCRN with noise in place of the video",
        {"egotaskqa": {}},
        small={**SMALL, "noise_width": 8},
    ),
    ModelEntry(
        "hme",
        "baselines.classic.hme:HME",
        "Memories of the video and the question, on precomputed features",
        {"egotaskqa": {}},
        small=SMALL,
    ),
    ModelEntry(
        "hga",
        "baselines.classic.hga:HGA",
        "One graph of words and shots, on precomputed features",
        {"egotaskqa": {}},
        small={
            "width": 64,
            "epochs": 10,
            "learning_rate": 1e-3,
            "batch_size": 32,
            "dropout": 0.0,
            "blocks": 4,
            "block_width": 16,
            "rank": 4,
        },
    ),
    ModelEntry(
        "psac",
        "baselines.classic.psac:PSAC",
        "Self-attention and co-attention, on precomputed features",
        {"egotaskqa": {}},
        small={**SMALL, "letter_width": 8, "video_head_width": 4},
    ),
    ModelEntry(
        "visualbert",
        "baselines.classic.visualbert:VisualBERT",
        "BERT over the question and precomputed frame features",
        {"egotaskqa": {}},
        small={
            **SMALL,
            "epochs": 16,
            "learning_rate": 1e-3,
            "width": 48,
            "layers": 1,
            "heads": 4,
            "tokenizer": "words",
            "pretrained": "",
        },
    ),
]
