import json
import struct
import zipfile
from functools import cache
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import MediaError
from harness.media import video
from harness.media.frames import Frames
from harness.media.video import frame_count, index, read_frames
from harness.samples import Unit
from harness.synthetic.encode import write_video

AWKWARD = Path(__file__).parent / "data" / "awkward"
EXPECTED = json.loads((AWKWARD / "expected.json").read_text())["files"]
READABLE = [name for name, facts in EXPECTED.items() if facts["outcome"] == "frames"]
LONG = 1200


def number_shown(picture):
    height, width = picture.shape[:2]
    return sum(
        int(picture[height // 16, int((bit + 0.5) * width / 16)].mean() > 127) << (15 - bit) for bit in range(16)
    )


def numbered(number):
    bits = np.array([number >> (15 - bit) & 1 for bit in range(16)], np.uint8)
    return np.tile((255 * bits).repeat(4)[None, :, None], (16, 1, 3))


def numbers_at(path, indices):
    return {number: number_shown(picture) for number, picture in read_frames(path, indices)}


@cache
def full_decode(path):
    with av.open(path) as container:
        return [np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90) for frame in container.decode(video=0)]


def remux(source, path, retime=lambda time: time, options=None, packets=None):
    with av.open(source) as original, av.open(path, "w", options=options or {}) as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        for packet in islice((packet for packet in original.demux(video=0) if packet.size), packets):
            packet.pts, packet.dts, packet.stream = retime(packet.pts), retime(packet.dts), stream
            copy.mux(packet)
    return path


def with_edits(source, path, edits):
    """An MP4 that plays these stretches, each a length in milliseconds and a start in the stream's ticks."""
    content = bytearray(source.read_bytes())
    box = struct.pack(">I4sII", 16 + 12 * len(edits), b"elst", 0, len(edits))
    box += b"".join(struct.pack(">III", *edit, 2**16) for edit in edits)
    for name in (b"moov", b"trak", b"edts"):
        start = content.rindex(name) - 4
        struct.pack_into(">I", content, start, struct.unpack_from(">I", content, start)[0] + 12 * (len(edits) - 1))
    start = content.rindex(b"elst") - 4
    content[start : start + 28] = box
    path.write_bytes(content)
    return path


def b_frames(path, **options):
    params = {"x264-params": "bframes=3:b-adapt=0:keyint=24:scenecut=0"}
    write_video(path, map(numbered, range(90)), options=params, **options)
    return path


def every_number(path):
    """Each frame is asked for alone, since a wrong one can hide behind its neighbours."""
    return [numbers_at(path, [number])[number] for number in range(frame_count(path))]


@pytest.fixture(params=["scanned", "from the table"])
def route(request, monkeypatch):
    """Long files are read through their table. This sends the short ones that way too."""
    if request.param == "from the table":
        monkeypatch.setattr(video, "SHORT", 0)
    video._survey.cache_clear()
    yield
    video._survey.cache_clear()


@pytest.fixture(scope="module")
def long_videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    pyramid = "bframes=7:b-adapt=0:keyint=48:scenecut=0"
    for name, codec, options in [
        ("b-frames", "libx264", {"preset": "veryfast", "x264-params": pyramid}),
        ("open-gop", "libx264", {"preset": "veryfast", "x264-params": f"{pyramid}:open-gop=1"}),
        ("one-keyframe", "libx264", {"preset": "veryfast", "x264-params": "keyint=infinite:scenecut=0"}),
        ("vp9", "libvpx-vp9", {"g": "50", "deadline": "realtime", "cpu-used": "8"}),
    ]:
        write_video(folder / f"{name}.mp4", map(numbered, range(LONG)), codec=codec, options=options)
    tick = 512
    for source in (folder / "b-frames.mp4", folder / "vp9.mp4"):
        remux(source, folder / f"{source.stem}-cut.mp4", lambda time: time - 70 * tick)
        remux(source, folder / f"{source.stem}-late.mp4", lambda time: time + 45 * tick)
        remux(source, folder / f"{source.stem}-uneven.mp4", lambda time: time + 2 * max(time - 300 * tick, 0))
        remux(source, folder / f"{source.stem}-fragments.mp4", options={"movflags": "frag_keyframe"})
        remux(source, folder / f"{source.stem}-dash.mp4", options={"movflags": "frag_keyframe+dash+global_sidx"})
        remux(source, folder / f"{source.stem}-streaming.mp4", options={"movflags": "faststart"})
        remux(source, folder / f"{source.stem}-stopped.mp4", packets=LONG - 45)
        remux(source, folder / f"{source.stem}.mkv")
    return {path.name: path for path in sorted(folder.iterdir())}


@pytest.mark.parametrize("name", READABLE)
def test_awkward_files_give_the_frames_that_are_shown(name, route):
    facts, path = EXPECTED[name], AWKWARD / name
    assert frame_count(path) == facts["frames"]
    wanted = {*range(0, facts["frames"], 7), facts["frames"] - 1}
    pictures = dict(read_frames(path, wanted))
    assert {number: number_shown(picture) for number, picture in pictures.items()} == {
        number: facts["first_number"] + number for number in wanted
    }
    for picture in pictures.values():
        assert picture.shape == (facts["height"], facts["width"], 3)
        assert np.abs(picture[-10, 10].astype(int) - (200, 40, 40)).max() <= 8


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("truncated.mp4", "truncated"),
        ("truncated_clean.mp4", "truncated"),
        ("truncated_no_index.mp4", "not a readable video"),
        ("zero_bytes.mp4", "not a readable video"),
        ("audio_only.mp4", "no video stream"),
        ("absent.mp4", "missing"),
    ],
)
def test_unreadable_files_are_refused_by_name(name, problem, route):
    with pytest.raises(MediaError, match=f"{name}.*{problem}"):
        list(read_frames(AWKWARD / name, [0]))


def test_frames_that_rest_on_a_damaged_keyframe_are_refused(route):
    path = AWKWARD / "damaged.mp4"
    for wanted in ([60], [75], [89], [30, 61], [59, 88, 100]):
        with pytest.raises(MediaError, match=r"damaged\.mp4.*damaged"):
            list(read_frames(path, wanted))
    assert numbers_at(path, [0, 40, 95, 119]) == {0: 0, 40: 40, 95: 95, 119: 119}


@pytest.mark.parametrize(
    ("edits", "shown"),
    [
        ([(2000, 0)], [*range(60)]),
        ([(1000, 0), (1000, 55)], [*range(30), *range(55, 85)]),
        ([(500, 60), (2000, 10)], [*range(60, 75), *range(10, 70)]),
    ],
)
def test_an_edit_list_decides_what_is_shown(edits, shown, route, tmp_path):
    edits = [(length, (first + 2) * 512) for length, first in edits]
    assert every_number(with_edits(b_frames(tmp_path / "whole.mp4"), tmp_path / "edited.mp4", edits)) == shown


@pytest.mark.parametrize("name", ["clip.avi", "clip.ts", "clip.mp4"])
def test_frames_are_counted_where_timestamps_do_not_find_them(name, route, tmp_path):
    path = b_frames(tmp_path / name)
    if name == "clip.mp4":
        # As `ffmpeg -c copy` leaves an AVI file: without the times at which frames are shown.
        path.write_bytes(path.read_bytes().replace(b"ctts", b"free").replace(b"edts", b"free"))
    assert every_number(path) == [*range(90)]


def test_two_frames_with_one_timestamp_stay_two(tmp_path):
    path = remux(AWKWARD / "vp9.webm", tmp_path / "clip.webm", lambda time: time // 100 * 100)
    assert numbers_at(path, [4]) | numbers_at(path, [5]) == {4: 4, 5: 5}


@pytest.mark.parametrize(
    ("name", "flags"),
    [("a.mkv", ""), ("a.avi", ""), ("a.mp4", "frag_keyframe"), ("a.mp4", "frag_keyframe+dash+global_sidx")],
)
def test_a_file_without_a_full_table_is_refused_when_truncated(name, flags, tmp_path):
    path = b_frames(tmp_path / name)
    if flags:
        path = remux(path, tmp_path / "fragments.mp4", options={"movflags": flags})
    assert frame_count(path) == 90
    with av.open(path) as container:
        starts = [packet.pos for packet in container.demux(video=0)]
    content, sizes = path.read_bytes(), [starts[40]]
    if "sidx" in flags:
        sizes.append(content.index(b"moof", starts[40]) - 4)
    for size in sizes:
        path.write_bytes(content[:size])
        with pytest.raises(MediaError, match="truncated"):
            frame_count(path)


def test_sound_that_outlasts_the_pictures_is_no_truncation(tmp_path):
    path = b_frames(tmp_path / "clip.mkv", audio=np.zeros(5 * 16000))
    assert frame_count(path) == 90
    assert frame_count(remux(path, tmp_path / "live.mkv", options={"live": "1"})) == 90


def test_a_clip_shorter_than_the_view_repeats_frames():
    view, unit = Frames(count=16, size=8, short_side=8), Unit(AWKWARD / "five_frames.mp4")
    assert len(view.load(unit, None)) == 16
    assert set(view.indices(unit, None)) == set(range(5))


@pytest.mark.parametrize("number", [-1, 120])
def test_a_frame_outside_the_file_is_refused(number):
    with pytest.raises(MediaError, match="has 120 frames"):
        list(read_frames(AWKWARD / "no_audio.mp4", [3, number]))


def test_tags_that_are_not_utf_8_are_ignored(tmp_path):
    content = (AWKWARD / "no_audio.mp4").read_bytes()
    assert b"VideoHandler" in content
    (tmp_path / "clip.mp4").write_bytes(content.replace(b"VideoHandler", b"Vid\xe9o\xffandler"))
    assert numbers_at(tmp_path / "clip.mp4", [5]) == {5: 5}


def test_a_replaced_file_is_read_afresh(tmp_path):
    for frames in (3, 5):
        write_video(tmp_path / "clip.mp4", map(numbered, range(frames)))
        assert frame_count(tmp_path / "clip.mp4") == frames


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_videos_are_read_inside_a_zip_file(compression, tmp_path):
    archive = tmp_path / "videos.zip"
    with zipfile.ZipFile(archive, "w", compression) as files:
        for name in ("no_audio.mp4", "truncated.mp4", "zero_bytes.mp4"):
            files.write(AWKWARD / name, f"videos/{name}")
    assert numbers_at(archive / "videos" / "no_audio.mp4", [3, 100]) == {3: 3, 100: 100}
    for name, problem in {"absent": "missing", "truncated": "truncated", "zero_bytes": "not a readable video"}.items():
        with pytest.raises(MediaError, match=rf"{name}\.mp4.*{problem}"):
            frame_count(archive / "videos" / f"{name}.mp4")
    archive.write_bytes(archive.read_bytes()[:-200])
    with pytest.raises(MediaError, match=r"videos\.zip: not a readable zip file"):
        frame_count(archive / "videos" / "no_audio.mp4")


def assert_equal_to_full_decode(path, wanted):
    expected = full_decode(path)
    pictures = list(read_frames(path, wanted))
    assert [number for number, _ in pictures] == sorted(set(wanted))
    for number, picture in pictures:
        assert np.array_equal(picture, expected[number]), (path.name, number)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(READABLE), st.data())
def test_any_request_equals_a_full_decode(name, data):
    wanted = data.draw(st.lists(st.integers(0, EXPECTED[name]["frames"] - 1), max_size=8))
    assert_equal_to_full_decode(AWKWARD / name, wanted)


def test_long_files_are_counted_and_indexed_as_a_full_decode_shows_them(long_videos):
    for path in long_videos.values():
        with av.open(path) as container:
            shown = [frame.pts for frame in container.decode(video=0)]
        assert frame_count(path) == len(shown) > video.SHORT, path.name
        assert index(path).timestamps.tolist() == shown, path.name
    assert numbers_at(long_videos["b-frames-cut.mp4"], [0, 1000]) == {0: 70, 1000: 1070}


@settings(max_examples=100, deadline=None, derandomize=True)
@given(data=st.data())
def test_any_stretch_of_a_long_file_equals_a_full_decode(long_videos, data):
    path = long_videos[data.draw(st.sampled_from(list(long_videos)))]
    last = frame_count(path) - 1
    start = data.draw(st.integers(0, last))
    offsets = data.draw(st.lists(st.integers(0, 150), min_size=1, max_size=6))
    assert_equal_to_full_decode(path, [min(start + offset, last) for offset in offsets])


@pytest.mark.parametrize("name", ["b-frames-streaming.mp4", "vp9-streaming.mp4"])
def test_a_long_file_is_refused_wherever_it_is_cut(name, long_videos, tmp_path):
    content = long_videos[name].read_bytes()
    with av.open(long_videos[name]) as container:
        starts = [entry.pos for entry in container.streams.video[0].index_entries]
    for size in (starts[600], starts[600] + 3, starts[-2], starts[-1], len(content) - 1):
        (path := tmp_path / f"{size}.mp4").write_bytes(content[:size])
        with pytest.raises(MediaError, match="truncated"):
            frame_count(path)


def test_a_long_mp4_is_not_read_through(long_videos, monkeypatch):
    monkeypatch.setattr(video, "_scan", lambda *_: pytest.fail("scanned"))
    video._survey.cache_clear()
    for name in ("b-frames.mp4", "open-gop.mp4", "vp9.mp4"):
        assert numbers_at(long_videos[name], [700]) == {700: 700}
