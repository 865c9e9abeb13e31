"""Frames by index, exactly: frame i is the i-th picture shown, whatever the timestamps say."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from harness.errors import MediaError
from harness.hashing import file_stamp

MAX_PIXELS = 8192 * 8192
MAX_ZIPPED_BYTES = 2**30
SHORT = 1000
"""Packets up to which reading them all is as quick as consulting the file's table."""
REORDER = 128
"""Packets by which a frame may be stored away from where it is shown. Encoders stay within 32."""
KEYFRAME, DISCARD = 1, 2
ANY_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
"""Cameras write tags that are not UTF-8. PyAV 18 must be told to accept them; later releases have no such option."""


@dataclass(frozen=True)
class Index:
    timestamps: np.ndarray
    """Of the frames shown, in order."""
    keyframes: np.ndarray
    first: int = 0
    """The number of the first of these frames, where they are a stretch of the file."""

    def __len__(self) -> int:
        return len(self.timestamps)


@dataclass(frozen=True)
class _Table:
    """An MP4's list of packets, for a codec that stores frames out of order: it lacks the times they are shown at."""

    times: np.ndarray
    """When each packet is decoded."""
    shown: np.ndarray

    def __len__(self) -> int:
        return int(self.shown.sum())

    def around(self, container: InputContainer, first: int, last: int) -> Index:
        """An index that holds for these frames and those between, from reading only the packets near them."""
        stream = container.streams.video[0]
        near = np.flatnonzero(self.shown)[[first, last]] + (-REORDER, REORDER)
        start, stop = self.times.take(near, mode="clip").tolist()
        container.seek(start, stream=stream)
        packets = takewhile(lambda packet: packet.dts <= stop, _packets(container, stream))
        rows = ((packet.dts, packet.pts, packet.is_keyframe, packet.is_discard) for packet in packets)
        dts, pts, key, discard = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 4).T
        return Index(np.sort(pts[discard == 0]), np.sort(pts[key == 1]), int(self.shown[self.times < dts[0]].sum()))


def damaged(path: Path, problem: str) -> MediaError:
    return MediaError(f"{path}: {problem}. Download or copy it again.")


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    """`path` may lead through a zip file, as in `videos.zip/videos/clip.mp4`."""
    archive = next((parent for parent in path.parents if parent.suffix == ".zip" and parent.is_file()), None)
    try:
        # The prefix and the whitelist keep a name or a playlist from being read as an address.
        source = _unzipped(archive, path) if archive else f"file:{path}"
        with av.open(source, "r", container_options={"protocol_whitelist": "file"}, **ANY_METADATA) as container:
            yield container
    except FileNotFoundError:
        raise MediaError(f"{path} is missing. Download it, or check the data folder.") from None
    except av.FFmpegError as error:
        raise damaged(path, f"not a readable video ({error.strerror})") from None


def _unzipped(archive: Path, path: Path) -> io.BytesIO:
    try:
        with zipfile.ZipFile(archive) as files:
            member = files.getinfo(path.relative_to(archive).as_posix())
            if member.file_size > MAX_ZIPPED_BYTES:
                raise MediaError(f"{path} is too large to read from the zip file. Unpack it.")
            return io.BytesIO(files.read(member))
    except KeyError:
        raise FileNotFoundError from None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
        raise damaged(archive, f"not a readable zip file ({error})") from None


def frame_count(path: Path) -> int:
    return len(_survey(path, file_stamp(path)))


def index(path: Path) -> Index:
    return _whole_index(path, file_stamp(path))


@lru_cache(maxsize=64)
def _whole_index(path: Path, stamp: str) -> Index:
    found = _survey(path, stamp)
    if isinstance(found, Index):
        return found
    with opened(path) as container:
        return found.around(container, 0, len(found) - 1)


@lru_cache(maxsize=64)
def _survey(path: Path, _stamp: str) -> Index | _Table:
    """What the file holds, from its own table where that is exact and spares reading a long file."""
    with opened(path) as container:
        stream = _video_stream(container, path)
        if "mp4" in container.format.name and len(stream.index_entries) > SHORT:
            if found := _from_table(container, stream):
                return found
            container.seek(stream.index_entries[0].timestamp, stream=stream)
        return _scan(container, stream, path)


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(stream) if packet.size)


def _from_table(container: InputContainer, stream: av.VideoStream) -> Index | _Table | None:
    """None unless the file ends where its table does: it may be truncated, or go on in fragments."""
    rows = ((entry.timestamp, entry.flags) for entry in stream.index_entries if entry.size)
    times, flags = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 2).T
    shown, key = flags & DISCARD == 0, flags & KEYFRAME != 0
    if not shown.any() or not key.any() or (np.diff(times) <= 0).any():
        return None
    container.seek(int(times[-1]), stream=stream)
    tail = [(packet.dts, packet.pts) for packet in _packets(container, stream) if not packet.is_corrupt]
    if not tail or [dts for dts, _ in tail] != times[-len(tail) :].tolist():
        return None
    if stream.codec_context.codec.reorder or any(dts != pts for dts, pts in tail):
        return _Table(times.copy(), shown)
    return Index(times[shown], times[key])


def _scan(container: InputContainer, stream: av.VideoStream, path: Path) -> Index:
    shown, keyframes, packets = [], [], 0
    for packet in _packets(container, stream):
        if packet.is_corrupt:
            raise damaged(path, f"truncated or damaged at frame {packets}")
        if packet.pts is None:
            raise MediaError(f"{path}: its frames have no timestamps. Convert it to MP4.")
        packets += 1
        if packet.is_keyframe:
            keyframes.append(packet.pts)
        if not packet.is_discard:
            shown.append(packet.pts)
    # The header's own count includes frames that an edit list cuts away, which the demuxer's index omits.
    listed = min(stream.frames, len(stream.index_entries))
    if packets < listed:
        raise damaged(path, f"truncated, with {packets} of {listed} frames")
    if not shown or not keyframes:
        raise damaged(path, "it holds no frames")
    return Index(np.sort(shown), np.sort(keyframes))


def _video_stream(container: InputContainer, path: Path) -> av.VideoStream:
    if not container.streams.video or container.streams.video[0].codec_context is None:
        raise damaged(path, "no video stream")
    stream = container.streams.video[0]
    codec = stream.codec_context
    if codec.width * codec.height > MAX_PIXELS:
        raise MediaError(f"{path}: {codec.width}x{codec.height} is over the limit of 8192x8192. Scale it down.")
    return stream


def read_frames(path: Path, indices: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each distinct index, in rising order, with its upright RGB picture [height, width, 3]."""
    wanted = sorted(set(map(int, indices)))
    found = _survey(path, file_stamp(path))
    if not wanted:
        return
    if not 0 <= wanted[0] <= wanted[-1] < len(found):
        raise MediaError(
            f"{path} has {len(found)} frames, but frames {wanted[0]} to {wanted[-1]} are needed. "
            "Check that the video and the annotations are of the same release."
        )
    with opened(path) as container:
        stream = _video_stream(container, path)
        stream.codec_context.thread_count = 1
        if isinstance(found, _Table):
            found = found.around(container, wanted[0], wanted[-1])
        converter = VideoReformatter()
        frames = _decode(container, stream, found, found.timestamps[np.subtract(wanted, found.first)].tolist())
        for number in wanted:
            frame = next(frames, None)
            if frame is None:
                raise damaged(path, f"frame {number} is damaged")
            picture = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
            yield number, np.rot90(picture, frame.rotation // 90)


def _decode(
    container: InputContainer, stream: av.VideoStream, found: Index, wanted: list[int]
) -> Iterator[av.VideoFrame]:
    """Yield the frames with these timestamps, and stop short at one that is lost or rests on damage."""
    targets = set(wanted)
    reached: int | None = None

    def frames_from(keyframe: int) -> Iterator[av.VideoFrame]:
        nonlocal reached
        container.seek(keyframe, stream=stream)
        for packet in container.demux(stream):
            if packet.is_keyframe and packet.pts is not None:
                reached = packet.pts
            # No other frame is predicted from a non-reference frame, so an unwanted one need not be decoded.
            stream.codec_context.skip_frame = "DEFAULT" if packet.pts in targets else "NONREF"
            yield from stream.decode(packet)

    frames: Iterator[av.VideoFrame] = iter(())
    intact = True
    for timestamp in wanted:
        keyframe = int(found.keyframes[max(int(np.searchsorted(found.keyframes, timestamp, "right")) - 1, 0)])
        if reached is None or keyframe > reached:
            frames, intact = frames_from(keyframe), True
        for frame in frames:
            intact = not frame.is_corrupt and (intact or frame.key_frame)
            if frame.pts is not None and frame.pts >= timestamp:
                break
        else:
            return
        if frame.pts != timestamp or not intact:
            return
        yield frame
