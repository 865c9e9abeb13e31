"""Video language models from transformers."""

from harness.registry import ModelEntry

MODELS: list[ModelEntry] = []
