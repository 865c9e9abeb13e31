"""Write pictures and sound as a real video file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import av
import numpy as np

_lossless = ContextVar("lossless", default=False)


@contextmanager
def lossless() -> Iterator[None]:
    """Inside, videos are written without loss, so that what is decoded does not depend on the encoder's version."""
    token = _lossless.set(True)
    try:
        yield
    finally:
        _lossless.reset(token)


def write_video(
    path: Path,
    pictures: Iterable[np.ndarray],
    fps: int = 30,
    audio: np.ndarray | None = None,
    audio_rate: int = 16000,
    codec: str = "libx264",
    options: dict[str, str] | None = None,
) -> None:
    """`pictures` are RGB bytes [height, width, 3] with even sides; `audio` is mono, from -1 to 1."""
    path.parent.mkdir(parents=True, exist_ok=True)
    quick = {"preset": "veryfast", "g": "30"} | ({"qp": "0"} if _lossless.get() else {"crf": "20"})
    # With AVX-512, x264 otherwise gives other pictures from one run to the next.
    quick["x264-params"] = "cpu-independent=1"
    # Lossless video stays in RGB, because the conversion to YUV and back differs between processors.
    codec, pixels, audio_codec = ("libx264rgb", "rgb24", "alac") if _lossless.get() else (codec, "yuv420p", "aac")
    with av.open(f"file:{path}", "w") as container:
        video = container.add_stream(codec, rate=fps, options=quick if options is None else options)
        assert isinstance(video, av.VideoStream)
        # With several threads, the encoder's output depends on the machine.
        video.codec_context.thread_count = 1
        video.codec_context.pix_fmt = pixels
        sound = container.add_stream(audio_codec, rate=audio_rate, layout="mono") if audio is not None else None
        for number, picture in enumerate(pictures):
            if number == 0:
                video.codec_context.height, video.codec_context.width = picture.shape[:2]
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(video.encode())
        if isinstance(sound, av.AudioStream) and audio is not None:
            frame = av.AudioFrame.from_ndarray(audio.astype(np.float32)[None], format="fltp", layout="mono")
            frame.sample_rate, frame.pts = audio_rate, 0
            container.mux(sound.encode(frame))
            container.mux(sound.encode())
