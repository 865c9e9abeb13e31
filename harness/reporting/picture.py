"""What a model saw, as one picture."""

import numpy as np
from PIL import Image

GAP = 3
DIMMED = 0.25
OUTLINE = (255, 196, 0)


def strip(frames: np.ndarray, selection: np.ndarray | None = None, height: int = 160) -> Image.Image:
    """Frames [count, height, width, 3] from left to right.

    With a selection [count, rows, columns], a second row dims what the model left out and outlines what it kept,
    as in Figure 6 of the MFAS paper.
    """
    size = (max(1, round(height * frames.shape[2] / frames.shape[1])), height)
    rows = [[np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR)) for frame in frames]]
    if selection is not None:
        rows.append([_spotlight(frame, np.asarray(cells)) for frame, cells in zip(rows[0], selection, strict=True)])
    picture = Image.new("RGB", (len(frames) * (size[0] + GAP) - GAP, len(rows) * (height + GAP) - GAP), "white")
    for y, row in enumerate(rows):
        for x, frame in enumerate(row):
            picture.paste(Image.fromarray(frame), (x * (size[0] + GAP), y * (height + GAP)))
    return picture


def _spotlight(frame: np.ndarray, cells: np.ndarray) -> np.ndarray:
    kept = np.asarray(Image.fromarray(cells).resize(frame.shape[1::-1], Image.Resampling.NEAREST))
    around = np.pad(kept, 1)
    inner = around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
    lit = np.where(kept[..., None], frame, frame * DIMMED).astype(np.uint8)
    lit[kept & ~inner] = OUTLINE
    return lit
