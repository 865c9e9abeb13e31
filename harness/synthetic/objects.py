"""What the synthetic hands-and-objects and forecasting data share: the picture, and the annotation file."""

import uuid
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from harness.files import write_json
from harness.synthetic.encode import lossless, write_video

SIDE = 64

_ACROSS = np.tile(np.array([1, 1, -1, -1]), (SIDE, SIDE // 4))
TEXTURES = {"plain": 0 * _ACROSS, "striped": _ACROSS, "ribbed": _ACROSS.T, "checked": _ACROSS * _ACROSS.T}
"""Each averages to nothing over four pixels, so a model that sees a quarter of the size cannot tell them apart."""


def picture(colour: np.ndarray, texture: str, hand: bool = False) -> np.ndarray:
    pixels = colour + 60 * TEXTURES[texture][..., None]
    if hand:
        pixels[SIDE * 3 // 4 :, SIDE // 4 : SIDE * 3 // 4] = (255, 220, 190)
    return pixels.clip(0, 255).astype(np.uint8)


def uid(rng: np.random.Generator) -> str:
    return str(uuid.UUID(bytes=rng.bytes(16), version=4))


def write_exactly(path: Path, pictures: Iterable[np.ndarray]) -> None:
    """Without loss, because the traces of compression would give a texture away at any size."""
    with lossless():
        write_video(path, pictures)


def write_annotations(folder: Path, prefix: str, split: str, rows: list[dict[str, object]]) -> None:
    name = "test_unannotated" if split == "test" else split
    content = {"version": "2.0", "date": "230101", "description": "Synthetic", "split": name, "clips": rows}
    write_json(folder / "v2" / "annotations" / f"{prefix}_{name}.json", content, indent=0)
