"""What a language model's own processor takes: whole pictures, and when each was shown."""

from __future__ import annotations

import numpy as np
from PIL import Image

from harness.errors import MediaError
from harness.media.frames import Frames, unit_length
from harness.media.video import opened, read_frames, video_stream
from harness.media.view import View
from harness.samples import Unit


class Pictures(Frames, frozen=True):
    """[count, height, width, 3] bytes, uncropped. A picture is shrunk until its longer side is at most `size`."""

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        indices = self.indices(unit, draw)
        pictures: dict[int, np.ndarray] = {}
        size = None
        for number, picture in read_frames(unit.path, indices):
            height, width = picture.shape[:2]
            scale = min(self.size / max(height, width), 1)
            # The first picture sets the size, because a file may change its resolution midway.
            size = size or (max(round(width * scale), 1), max(round(height * scale), 1))
            pictures[number] = np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC))
        return np.stack([pictures[number] for number in indices])

    def pictures(self, array: np.ndarray) -> np.ndarray:
        return array

    finish = View.finish


class Timing(View, frozen=True):
    """[2 + count]: the frame rate, the unit's length in frames, and the frames taken, counted from its start."""

    frames: Pictures

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        taken = self.frames.indices(unit, draw) - unit.start
        with opened(unit.path) as container:
            stream = video_stream(container, unit.path)
            rate = stream.average_rate or stream.guessed_rate
        if not rate:
            raise MediaError(f"{unit.path} states no frame rate. Convert it to MP4.")
        return np.array([float(rate), unit_length(unit), *taken])
