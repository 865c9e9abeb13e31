"""Task models for TTM, LAM and ASD."""

from harness.registry import ModelEntry

MODELS: list[ModelEntry] = []
