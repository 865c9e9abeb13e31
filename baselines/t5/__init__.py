"""QAEgo4D's baselines on T5."""

from harness.registry import ModelEntry

MODELS: list[ModelEntry] = []
