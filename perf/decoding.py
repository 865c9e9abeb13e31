"""CPU time and memory of reading evenly spread frames, on one decoder thread, beside decord where it is installed."""

import importlib.util
import multiprocessing
import os
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import av
import numpy as np

from harness.media.frames import resize, spread
from harness.media.video import frame_count, read_frames
from harness.synthetic.encode import write_video

HEIGHT, WIDTH = 480, 640
CODECS = {
    "H.264": ("libx264", 250, {}),
    "VP9": ("libvpx-vp9", 128, {"crf": "41", "b": "0", "g": "128", "deadline": "good", "cpu-used": "5"}),
}
"""The encoder, the frames from one keyframe to the next, and options: x264's defaults, and Ego4D's quality."""
CASES = {
    "16 frames of 37 s": (37, 16, None),
    "32 frames of 8 min": (480, 32, None),
    "16 frames in 1 h": (3600, 16, 240),
}
"""Seconds of video, frames taken, and the length of the stretch in the middle that they come from, if not all."""


def footage(frames: int) -> Iterator[np.ndarray]:
    """A swaying camera over a scene with detail at three scales, and sensor noise."""
    rng = np.random.default_rng(0)
    size = (2 * HEIGHT, 2 * WIDTH)
    scene = sum(resize(rng.random((side, side, 3)) * depth, size) for side, depth in ((12, 150), (60, 60), (300, 40)))
    noise = rng.integers(0, 4, (7, HEIGHT, WIDTH, 1), np.uint8)
    still = np.asarray(scene, np.uint8)
    for frame in range(frames):
        top, left = int(HEIGHT / 2 * (1 + 0.5 * np.sin(frame / 31))), int(WIDTH / 2 * (1 + 0.9 * np.sin(frame / 47)))
        yield still[top : top + HEIGHT, left : left + WIDTH] + noise[frame % len(noise)]


def repeat(piece: Path, path: Path, times: int) -> None:
    """Make a long video from a short one without encoding."""
    with av.open(piece) as source, av.open(path, "w") as target:
        stream = source.streams.video[0]
        assert stream.time_base
        copy = target.add_stream_from_template(stream)
        packets: list[Any] = [
            (bytes(p), p.pts, p.dts, p.duration, p.is_keyframe) for p in source.demux(stream) if p.size
        ]
        length = sum(packet[3] for packet in packets)
        for shift in range(0, times * length, length):
            for content, pts, dts, duration, is_keyframe in packets:
                packet = av.Packet(content)
                packet.stream, packet.time_base, packet.is_keyframe = copy, stream.time_base, is_keyframe
                packet.pts, packet.dts, packet.duration = pts + shift, dts + shift, duration
                target.mux(packet)


def choose(length: int, count: int, stretch: int | None) -> list[int]:
    return (spread(length, count) if stretch is None else length // 2 + spread(stretch, count)).tolist()


def ours(path: Path, count: int, stretch: int | None) -> np.ndarray:
    return np.stack([picture for _, picture in read_frames(path, choose(frame_count(path), count, stretch))])


def with_decord(path: Path, count: int, stretch: int | None) -> np.ndarray:
    import decord

    reader = decord.VideoReader(str(path), num_threads=1)
    return reader.get_batch(choose(len(reader), count, stretch)).asnumpy()


def timed(read: Callable[..., np.ndarray], path: Path, count: int, stretch: int | None) -> tuple[float, np.ndarray]:
    # Touching the file discards what an earlier read learnt of it.
    os.utime(path)
    start = time.process_time()
    frames = read(path, count, stretch)
    return time.process_time() - start, frames


def growth(path: Path) -> float:
    """MiB by which reading 32 frames raises the peak memory of a new process."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    ours(path, 32, None)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    compare = importlib.util.find_spec("decord") is not None
    if compare:
        importlib.import_module("decord")
    for name, (codec, frames, options) in CODECS.items():
        piece = scratch / f"{codec}.mp4"
        write_video(piece, footage(frames), codec=codec, options=options)
        for case, (seconds, count, stretch) in CASES.items():
            path = scratch / "long.mp4"
            repeat(piece, path, round(seconds * 30 / frames))
            took, pictures = timed(ours, path, count, stretch)
            yield f"{name}, {case}", took, "CPU s"
            if compare:
                theirs, expected = timed(with_decord, path, count, stretch)
                if not np.array_equal(pictures, expected):
                    raise RuntimeError(f"{name}, {case}: the frames differ from decord's")
                yield f"{name}, {case}: speed-up over decord", theirs / took, "x"
            # A forked server's child starts with a small peak, unlike a child of this process.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
                yield f"{name}, memory for 32 frames of {seconds} s", pool.submit(growth, path).result(), "MiB"
            path.unlink()
