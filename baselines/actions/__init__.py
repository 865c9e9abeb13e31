"""Task models for PNR, OSCC, LTA and AR."""

from harness.registry import ModelEntry

MODELS: list[ModelEntry] = []
