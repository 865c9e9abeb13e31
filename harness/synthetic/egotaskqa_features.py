"""Feature files for the synthetic clips, in the official formats. Pooled pixels stand in for the networks."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import h5py
import numpy as np

from harness.benchmarks.egotaskqa_features import CLIP_FEATURES, FRAMES, GLOVE
from harness.hashing import seed_from

GRID = 4
WORD_WIDTH = 300


def write_features(data: Path, clips: Mapping[str, np.ndarray], words: Iterable[str] = ()) -> None:
    """`clips` maps each interval, in the order of vid_intervals.json, to its RGB frames."""
    folder = data / "features"
    folder.mkdir(parents=True, exist_ok=True)
    described = {interval: _describe(frames) for interval, frames in clips.items()}
    _write_clips(folder, list(described.values()))
    _write_recordings(folder / "video_features", described)
    vectors = {
        word: np.random.default_rng(seed_from(word)).normal(0, 0.5, WORD_WIDTH).astype(np.float32)
        for word in sorted({"the", *words})
    }
    (folder / GLOVE).write_bytes(pickle.dumps(vectors, protocol=4))


def _describe(frames: np.ndarray) -> np.ndarray:
    """For each frame, the mean colour of each cell of a grid."""
    count, height, width, _ = frames.shape
    rows, columns = (np.linspace(0, size - 1, GRID * 4).astype(int) for size in (height, width))
    cells = frames[:, rows][:, :, columns].reshape(count, GRID, 4, GRID, 4, 3).mean((2, 4), dtype=np.float32)
    return (cells.reshape(count, -1) - 128) / 64


def _resample(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.arange(count) * len(rows) // count]


def _write_clips(folder: Path, clips: list[np.ndarray]) -> None:
    segments = np.stack([_resample(clip, 8 * 16) for clip in clips]).reshape(len(clips), 8, 16, -1)
    steps = np.stack([_resample(clip, FRAMES * 2) for clip in clips]).reshape(len(clips), FRAMES, 2, -1)
    arrays = {"vgg": steps[:, :, 0], "c3d": steps.mean(2), "appearance": segments, "motion": segments.mean(2)}
    for name, _ in CLIP_FEATURES.values():
        (folder / name).unlink(missing_ok=True)
    for feature, (name, key) in CLIP_FEATURES.items():
        with h5py.File(folder / name, "a") as file:
            file[key] = arrays[feature]
            if feature in ("appearance", "motion"):
                file["ids"] = np.arange(len(clips))


def _write_recordings(folder: Path, clips: Mapping[str, np.ndarray]) -> None:
    recordings: dict[Path, list[tuple[int, int, np.ndarray]]] = defaultdict(list)
    for interval, rows in clips.items():
        recording, wearer, start, end = interval.split("|")
        recordings[folder / recording / f"fpv{wearer[-1]}"].append((int(start), int(end), rows))
    for place, parts in recordings.items():
        frames = np.zeros((max(end for _, end, _ in parts), parts[0][2].shape[1]), np.float32)
        for first, last, rows in parts:
            frames[first:last] = _resample(rows, last - first)
        place.mkdir(parents=True, exist_ok=True)
        with h5py.File(place / "resnet101_feat.h5", "w") as file:
            file["resnet101_features"] = frames
