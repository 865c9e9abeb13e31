"""Miniature synthetic datasets, written in the official file formats."""
