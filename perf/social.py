"""The social task models at full size: evaluation speed, work shared between windows, and scoring."""

import time
import wave
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from PIL import Image
from torch import Tensor

import harness
from baselines.social.bilstm import FaceEncoder
from harness.media.audio import FPS, RATE
from harness.metrics.two_class import MeanAveragePrecision
from harness.synthetic.social import write
from perf._untrained import untrained

LENGTHS = (18, 27, 36, 45, 60, 78, 105, 150)
"""Frames in the test segments and tracks."""


def write_test_set(data: Path, count: int) -> None:
    """Add this many TTM segments and LAM tracks, with a face in every frame."""
    rng, root = np.random.default_rng(0), data / "v2" / "social_test"
    for number in range(count):
        segment, track = root / "final_test_data" / f"{number:032x}", root / "videos_challenge" / "v" / str(number)
        for folder in (segment / "face", segment / "audio", track):
            folder.mkdir(parents=True)
        frames, face = LENGTHS[number % len(LENGTHS)], data / f"face-{number}.jpg"
        Image.fromarray(rng.integers(256, size=(28, 28, 3), dtype=np.uint8)).resize((224, 224)).save(face)
        for frame in range(frames):
            (segment / "face" / f"{frame}.jpg").hardlink_to(face)
            (track / f"{frame:05}_{frame}.jpg").hardlink_to(face)
        with wave.open(str(segment / "audio" / "aud.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(rng.integers(-3000, 3000, (frames - 1) * RATE // FPS + 1, np.int16).tobytes())


def _counting(counts: list[int]) -> Callable[[FaceEncoder, Tensor], Tensor]:
    forward = FaceEncoder.forward

    def counted(encoder: FaceEncoder, faces: Tensor) -> Tensor:
        counts.append(faces.shape[:-3].numel())
        return forward(encoder, faces)

    return counted


def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    data = scratch / "data"
    write(data, True)
    write_test_set(data, 4 if device == "cpu" else 512)
    for model in ("ttm-bilstm", "lam-bilstm"):
        common: dict[str, Any] = {"data": data, "device": device}
        checkpoint = harness.train(model, "train", runs=scratch / "runs", settings={"epochs": 1}, **common).path
        for cache in ("cold", "warm"):
            counts: list[int] = []
            with patch.object(FaceEncoder, "forward", _counting(counts)):
                started = time.perf_counter()
                run = harness.run(model, "test", checkpoint=checkpoint, runs=scratch / cache, **common)
            yield f"{model}, {cache} cache", run.record.n / (time.perf_counter() - started), "samples/s"
    yield "faces encoded per LAM test window of seven", sum(counts) / run.record.n, "faces"

    write(data / "demo", device == "cpu")
    talknet = untrained("asd-talknet", data / "demo")
    for cache in ("cold", "warm"):
        run = harness.run("asd-talknet", "val", checkpoint=talknet, data=data / "demo", runs=cache, device=device)
        frames = sum(row.query.frames for row in run.rows)
        yield f"asd-talknet, {cache} cache", frames / run.record.timings["predict_s"], "frames/s"

    rng = np.random.default_rng(0)
    metric = MeanAveragePrecision("map")
    measures = metric.measure(rng.random(5000).tolist(), (rng.random(5000) < 0.27).tolist())
    weights = rng.poisson(1, (2000, 5000)).astype(np.float64)
    started = time.process_time()
    metric.total(measures, weights)
    yield "mAP of 2,000 resamples of 5,000 segments", time.process_time() - started, "CPU s"
