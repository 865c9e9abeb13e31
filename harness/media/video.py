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
COVER = av.stream.Disposition.attached_pic
SLACK = 0.5
"""Seconds by which a whole file may end before its header says, since its last frame's length may be unstated."""
ANY_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
"""Cameras write tags that are not UTF-8. PyAV 18 must be told to accept them; later releases have no such option."""


@dataclass(frozen=True)
class Index:
    timestamps: np.ndarray
    """Of the frames shown, in order."""
    keyframes: np.ndarray | None
    """None where timestamps do not find frames, which are then counted from the file's start."""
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

    def around(self, container: InputContainer, stream: av.VideoStream, first: int, last: int) -> Index:
        """An index that holds for these frames and those between, from reading only the packets near them."""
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
def opened(path: Path, **options: str) -> Iterator[InputContainer]:
    """`path` may lead through a zip file, as in `videos.zip/videos/clip.mp4`."""
    archive = next((parent for parent in path.parents if parent.suffix == ".zip" and parent.is_file()), None)
    try:
        # The prefix and the whitelist keep a name or a playlist from being read as an address.
        source = _unzipped(archive, path) if archive else f"file:{path}"
        options["protocol_whitelist"] = "file"
        with av.open(source, "r", container_options=options, **ANY_METADATA) as container:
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
        return found.around(container, video_stream(container, path), 0, len(found) - 1)


@lru_cache(maxsize=64)
def _survey(path: Path, _stamp: str) -> Index | _Table:
    """What the file holds, from its own table where that is exact and spares reading a long file."""
    with opened(path) as container:
        stream = video_stream(container, path)
        if "mp4" in container.format.name and len(stream.index_entries) > SHORT:
            if found := _from_table(container, stream):
                return found
            container.seek(stream.index_entries[0].timestamp, stream=stream)
        if found := _scan(container, stream, path):
            return found
    with opened(path) as container:
        times = [frame.pts or 0 for frame in container.decode(video_stream(container, path))]
    if not times:
        raise damaged(path, "it holds no frames")
    return Index(np.sort(times), None)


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
    if _lacks_reordering(stream, [pts for _, pts in tail]):
        return None
    if stream.codec_context.codec.reorder or any(dts != pts for dts, pts in tail):
        return _Table(times.copy(), shown)
    return Index(times[shown], times[key])


def _scan(container: InputContainer, stream: av.VideoStream, path: Path) -> Index | None:
    """From every packet. None where their timestamps cannot be trusted to find each frame."""
    rows: list[tuple[int, bool, bool]] = []
    for packet in _packets(container, stream):
        if packet.is_corrupt:
            raise damaged(path, f"truncated or damaged at frame {len(rows)}")
        rows.append((packet.pts or 0, packet.is_keyframe, packet.is_discard))
    # Not the header's own count, which includes frames that an edit list cuts away.
    if len(rows) < (listed := sum(entry.size > 0 for entry in stream.index_entries)):
        raise damaged(path, f"truncated, with {len(rows)} of {listed} frames")
    pts, key, discard = np.array(rows, np.int64).reshape(-1, 3).T
    shown, keyframes, cut = np.sort(pts[discard == 0]), np.sort(pts[key == 1]), pts[discard == 1]
    if not len(shown) or not len(keyframes):
        raise damaged(path, "it holds no frames")
    if len(rows) != stream.frames and not len(cut):
        _require_stated_length(container, stream, int(keyframes[-1]), path)
    repeated, spliced = (np.diff(shown) == 0).any(), ((shown[0] <= cut) & (cut <= shown[-1])).any()
    if not _seeks_exactly(container) or repeated or spliced or _lacks_reordering(stream, pts):
        return None
    return Index(shown, keyframes)


def _seeks_exactly(container: InputContainer) -> bool:
    return not {"mp4", "matroska", "flv"}.isdisjoint(container.format.name.split(","))


def _lacks_reordering(stream: av.VideoStream, pts: Any) -> bool:
    """Whether the codec stores frames out of order and their timestamps do not, as in a copy of an AVI file."""
    return stream.codec_context.has_b_frames and bool((np.diff(pts) > 0).all())


def _require_stated_length(container: InputContainer, stream: av.VideoStream, last_keyframe: int, path: Path) -> None:
    """A file that does not list all its frames shows a truncation only by ending early."""
    if container.format.name == "avi":
        stated = float(stream.frames * (stream.time_base or 0))
    elif _seeks_exactly(container):
        stated = (container.duration or 0) / av.time_base
    else:
        return
    container.seek(last_keyframe, stream=stream)
    # Of all streams, because the sound may outlast the pictures.
    packets = (packet for packet in container.demux() if packet.size)
    end = max(
        (float(((each.pts or each.dts or 0) + (each.duration or 0)) * each.time_base) for each in packets), default=0
    )
    if end < stated - SLACK:
        raise damaged(path, f"truncated, with {end:.1f} of {stated:.1f} seconds")


def video_stream(container: InputContainer, path: Path) -> av.VideoStream:
    """The one that a player shows, which need not be the first."""
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None or stream.disposition & COVER:
        raise damaged(path, "no video stream")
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
        stream = video_stream(container, path)
        stream.codec_context.thread_count = 1
        if isinstance(found, _Table):
            found = found.around(container, stream, wanted[0], wanted[-1])
        converter = VideoReformatter()
        if found.keyframes is None:
            frames = _count_off(container, stream, set(wanted))
        else:
            times = found.timestamps[np.subtract(wanted, found.first)].tolist()
            frames = _decode(container, stream, found.keyframes, times)
        for number in wanted:
            frame = next(frames, None)
            if frame is None:
                raise damaged(path, f"frame {number} is damaged")
            picture = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
            yield number, np.rot90(picture, frame.rotation // 90)


def _count_off(container: InputContainer, stream: av.VideoStream, wanted: set[int]) -> Iterator[av.VideoFrame]:
    """Yield the frames with these numbers, and stop short at any damage, after which the count is in doubt."""
    intact = takewhile(lambda frame: not frame.is_corrupt, container.decode(stream))
    return (frame for number, frame in enumerate(intact) if number in wanted)


def _decode(
    container: InputContainer, stream: av.VideoStream, keyframes: np.ndarray, wanted: list[int]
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
        keyframe = int(keyframes[max(int(np.searchsorted(keyframes, timestamp, "right")) - 1, 0)])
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
