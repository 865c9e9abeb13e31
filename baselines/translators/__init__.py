"""Task translators."""

from harness.registry import ModelEntry

MODELS: list[ModelEntry] = []
