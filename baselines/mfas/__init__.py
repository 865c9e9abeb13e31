"""MFAS, its ablations, EgoVLPv2 and EgoVLP."""

from harness.registry import ModelEntry

MODELS: list[ModelEntry] = []
