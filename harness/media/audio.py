"""Sound by timestamp, and the two spectral views of it that the social models read."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import ClassVar

import av
import numpy as np
from av.container import InputContainer
from numpy.lib.stride_tricks import sliding_window_view

from harness.errors import MediaError
from harness.hashing import file_stamp
from harness.media.faces import FaceUnit, face_unit, kept_places
from harness.media.frames import unit_length
from harness.media.video import index, opened, video_stream
from harness.media.view import View
from harness.samples import Unit

RATE = 16000
FPS = 30
FFT = 512
LEAD_IN = 0.2
"""Seconds decoded before a window, for the decoder and the resampler to settle."""
JITTER = 32
"""Samples by which a rounded timestamp may be off without meaning a gap."""


class NoSoundError(MediaError):
    def __str__(self) -> str:
        return f"{self.args[0]} has no sound. Get a copy with sound, or train and run with --set allow_silence=true."


def duration(path: Path) -> float:
    """The seconds of sound in a file."""
    # FFmpeg would search a WAV file's samples for another codec, which takes fifteen times as long as opening it.
    with opened(path, max_probe_packets="1") as container:
        stream = _sound_stream(container, path)
        return float((stream.duration or 0) * (stream.time_base or 0))


def read_sound(path: Path, start: int, stop: int) -> np.ndarray:
    """Samples `start` up to `stop` at 16 kHz, mono, counted from the first picture. Silent where the file has none."""
    sound = np.zeros(stop - start, np.float32)
    with opened(path) as container:
        stream = _sound_stream(container, path)
        origin = 0.0
        if container.streams.video:
            origin = float(index(path).timestamps[0] * (video_stream(container, path).time_base or 0))
        if (begin := origin + start / RATE - LEAD_IN) > 0:
            container.seek(int(begin / (stream.time_base or 1)), stream=stream)
        position = None
        for frame in _resampled(container, stream):
            stamped = round(((frame.time or 0) - origin) * RATE) - start
            if position is None or abs(stamped - position) > JITTER:
                position = stamped
            if position >= len(sound):
                break
            piece = frame.to_ndarray()[0, max(-position, 0) : len(sound) - position]
            sound[max(position, 0) :][: len(piece)] = piece
            position += frame.samples
    return sound


def _sound_stream(container: InputContainer, path: Path) -> av.AudioStream:
    if not container.streams.audio:
        raise NoSoundError(path)
    return container.streams.audio[0]


def _resampled(container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    resampler = av.AudioResampler("fltp", "mono", RATE)
    for frame in chain(container.decode(stream), [None]):
        yield from resampler.resample(frame)


def log_mel(sound: np.ndarray) -> np.ndarray:
    """[1 + samples // 160, 64]: log mel power in windows of 25 ms, each band standardised over time."""
    sound = sound.astype(np.float64)
    emphasised = sound - 0.97 * np.pad(sound, (1, 0), "reflect")[:-1]
    windows = sliding_window_view(np.pad(emphasised, 200, "reflect"), 400)[::160] * np.hamming(401)[:-1]
    bands = np.log(_power(windows) @ _triangles(_mel_edges(64) * FFT / RATE) + 1e-6)
    return ((bands - bands.mean(axis=0)) / np.sqrt(bands.var(axis=0) + 1e-5)).astype(np.float32)


def mfcc(sound: np.ndarray) -> np.ndarray:
    """[windows, 13]: log energy and 12 liftered cepstral coefficients, four windows to a video frame."""
    from scipy.fft import dct

    length, hop, tiny = 333, 133, np.finfo(float).eps
    sound = sound.astype(np.float64)
    emphasised = sound - 0.97 * np.pad(sound, (1, 0))[:-1]
    padding = max(length - len(sound), (length - len(sound)) % hop)
    power = _power(sliding_window_view(np.pad(emphasised, (0, padding)), length)[::hop]) / FFT
    bands = power @ _triangles(np.floor(_mel_edges(26) * (FFT + 1) / RATE))
    cepstra = dct(np.log(bands.clip(tiny)), norm="ortho")[:, :13] * (1 + 11 * np.sin(np.pi * np.arange(13) / 22))
    cepstra[:, 0] = np.log(power.sum(axis=1).clip(tiny))
    return cepstra.astype(np.float32)


def _power(windows: np.ndarray) -> np.ndarray:
    return np.abs(np.fft.rfft(windows, FFT)) ** 2


def _mel_edges(bands: int) -> np.ndarray:
    """Frequencies evenly spaced on the HTK mel scale."""
    return np.geomspace(700, 700 + RATE / 2, bands + 2) - 700


def _triangles(edges: np.ndarray) -> np.ndarray:
    """[bins, bands]: filters that rise from one edge to the next and fall to the one after."""
    bins = np.arange(FFT // 2 + 1)[:, None]
    widths = np.diff(edges)
    return np.minimum((bins - edges[:-2]) / widths[:-1], (edges[2:] - bins) / widths[1:]).clip(0)


class Sound(View, frozen=True):
    """[samples]: what is heard during a unit of 30 fps video, scaled to an RMS of 0.1."""

    allow_silence: bool = False
    """Whether a video without sound counts as silent, rather than as an error."""
    released: bool = False
    """As the released TTM loaders cut it: the sound ends when the last frame begins."""

    def files(self, unit: Unit) -> tuple[Path, ...]:
        return (unit.sound_file() if isinstance(unit, FaceUnit) else unit.path,)

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        frames = max(unit_length(unit) - self.released, 1)
        start, stop = (int(frame / FPS * RATE) for frame in (unit.start, unit.start + frames))
        try:
            sound = read_sound(self.files(unit)[0], start, stop)
        except NoSoundError:
            if not self.allow_silence:
                raise
            sound = np.zeros(stop - start, np.float32)
        return sound * np.float32(0.1 / max(np.sqrt(np.mean(sound**2, dtype=np.float64)), 1e-4))


class HasSound(Sound, frozen=True):
    """[1]: the seconds of sound in a unit's whole file. It opens the file, but decodes nothing."""

    decodes: ClassVar[bool] = False

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        (path,) = self.files(unit)
        return np.array([_known_duration(path, file_stamp(path))])


@lru_cache(maxsize=64)
def _known_duration(path: Path, _stamp: str) -> float:
    return duration(path)


class LogMel(Sound, frozen=True):
    """[windows, 64]: see `log_mel`."""

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        return log_mel(super().load(unit, draw))


class Mfcc(Sound, frozen=True):
    """[4 * places, 13], for the places that `LowerFaces` gives. Too few rows are made up from the first ones."""

    def load(self, unit: Unit, draw: int | None) -> np.ndarray:
        rows = np.arange(4 * len(kept_places(face_unit(unit), self.released)))
        return mfcc(super().load(unit, draw)).take(rows, axis=0, mode="wrap")
