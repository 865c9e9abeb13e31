"""EgoTaskQA's comparison baselines, on precomputed features."""

from harness.registry import ModelEntry

MODELS: list[ModelEntry] = []
