"""Baselines that see no video."""

from harness.registry import ModelEntry

MODELS: list[ModelEntry] = []
