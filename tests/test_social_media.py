"""Sound by timestamp, its spectra and face crops, against values that other software computed."""

import json
import wave
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import Image

from harness.errors import MediaError
from harness.media.audio import LogMel, Mfcc, Sound, log_mel, mfcc, read_sound
from harness.media.faces import Crops, Faces, LowerFaces, Track
from harness.media.video import read_frames
from harness.samples import Unit
from harness.synthetic.encode import write_video

DATA = Path(__file__).parent / "data"
AWKWARD = DATA / "awkward"
EXPECTED = json.loads((DATA / "social" / "media.json").read_text())
CHIRP = (0.1 * np.sin(np.arange(3000) ** 2 / 9000) + np.random.RandomState(0).uniform(-0.05, 0.05, 3000)).astype("f")


class NoiseTrack(Track, frozen=True):
    def pictures(self):
        pictures = np.random.RandomState(1).randint(0, 256, (6, 60, 80, 3)).astype("uint8")
        return ((place, pictures[place]) for place in self.shown())


NOISE = NoiseTrack.of(AWKWARD / "with_audio.mp4", np.arange(6), np.array(EXPECTED["boxes"]))


def track(name, frames, box=(0, 0, 256, 160)):
    return Track.of(AWKWARD / name, np.array(frames), np.tile(box, (len(frames), 1)))


def onset(sound):
    return np.argmax(np.abs(sound) > np.abs(sound).max() / 2)


@pytest.mark.parametrize("name", ["with_audio.mp4", "audio_late.mp4", "audio_only.mp4"])
@pytest.mark.parametrize("start", [-800, 0, 5000, 20001, 31500])
def test_sound_is_placed_by_timestamp(name, start):
    sound = read_sound(AWKWARD / name, start, 80000)
    assert len(sound) == 80000 - start
    assert onset(sound) + start == pytest.approx(32000, abs=32)
    assert np.abs(np.fft.rfft(sound[32000 - start :][:3200])).argmax() * 5 == 1000
    assert not sound[-8000:].any()


def test_sound_counts_from_the_first_picture_and_keeps_its_gaps(tmp_path):
    with av.open(AWKWARD / "with_audio.mp4") as source, av.open(tmp_path / "a.mp4", "w") as copy:
        streams = {stream.index: copy.add_stream_from_template(stream) for stream in source.streams}
        for packet in source.demux():
            if packet.size and not (packet.stream.type == "audio" and 0.5 < packet.pts * packet.time_base < 1):
                delay = int(1.5 / packet.time_base)
                packet.pts, packet.dts = packet.pts + delay, packet.dts + delay
                packet.stream = streams[packet.stream_index]
                copy.mux(packet)
    for start in (0, 12000, 30000):
        assert onset(read_sound(tmp_path / "a.mp4", start, 64000)) + start == pytest.approx(32000, abs=32)


def test_a_window_is_the_same_as_that_part_of_the_whole(tmp_path):
    write_video(tmp_path / "a.mp4", np.zeros((90, 16, 16, 3), np.uint8), audio=np.sin(np.arange(48000) ** 2 / 1e5) / 2)
    whole = read_sound(tmp_path / "a.mp4", 0, 48000)
    np.testing.assert_allclose(read_sound(tmp_path / "a.mp4", 30011, 41000), whole[30011:41000], atol=0.02)


def test_stereo_at_another_rate_is_mixed_and_resampled_in_step(tmp_path):
    tone = np.sin(2 * np.pi * 440 * np.arange(44100) / 44100)
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, 2, 44100, 0, "NONE", ""))
        file.writeframes((16000 * np.column_stack([0 * tone, tone])).astype("<i2").tobytes())
    for start in (0, 9001):
        sound = read_sound(tmp_path / "a.wav", start, 17000)[50 : 15950 - start]
        expected = np.sin(2 * np.pi * 440 * np.arange(start + 50, 15950) / 16000)
        np.testing.assert_allclose(sound / sound.max(), expected, atol=0.1)


def test_the_sound_of_a_unit_starts_with_its_first_frame_at_a_fixed_level():
    sound = Sound().load(Unit(AWKWARD / "audio_late.mp4", 45, 75), None)
    assert (len(sound), np.sqrt(np.mean(sound**2))) == (16000, pytest.approx(0.1))
    assert onset(sound) == pytest.approx(8000, abs=32)
    assert len(Sound(released=True).load(Unit(AWKWARD / "audio_late.mp4", 45, 75), None)) == 15466


def test_missing_sound_is_an_error_unless_silence_is_allowed():
    unit = track("no_audio.mp4", range(10))
    with pytest.raises(MediaError, match=r"no_audio.mp4 has no sound.*allow_silence"):
        Mfcc().load(unit, None)
    assert not Sound(allow_silence=True).load(unit, None).any()
    assert np.isfinite(Mfcc(allow_silence=True).load(unit, None)).all()
    assert np.abs(LogMel(allow_silence=True).load(unit, None)).max() < 1e-6


def test_a_truncated_clip_is_not_taken_for_silence(tmp_path):
    write_video(tmp_path / "a.mp4", np.zeros((90, 16, 16, 3), np.uint8), audio=np.zeros(48000))
    (tmp_path / "a.mp4").write_bytes((tmp_path / "a.mp4").read_bytes()[:1500])
    with pytest.raises(MediaError, match=r"a\.mp4"):
        Sound(allow_silence=True).load(Unit(tmp_path / "a.mp4", 60, 80), None)


@pytest.mark.parametrize(
    ("name", "sound"), [("mfcc", CHIRP), ("mfcc_of_200_samples", CHIRP[:200]), ("mfcc_of_silence", np.zeros(466))]
)
def test_mfcc_equals_python_speech_features(name, sound):
    np.testing.assert_allclose(mfcc(sound), EXPECTED[name], atol=1e-4)


def test_log_mel_equals_torchaudio():
    np.testing.assert_allclose(log_mel(CHIRP)[:, ::3], EXPECTED["mel[:, ::3]"], atol=1e-4)


def test_faces_equal_opencv_within_its_rounding():
    np.testing.assert_allclose(Faces().load(NOISE, None)[:, ::37, ::37], EXPECTED["faces[:, ::37, ::37]"], atol=1)


def test_faces_are_normalised_as_for_imagenet():
    colours = torch.tensor([255, 0, 51], dtype=torch.uint8).expand(1, 2, 4, 4, 3)
    faces = Faces().finish(colours)
    assert faces.shape == (1, 2, 3, 4, 4)
    assert faces[0, 1, :, 2, 3].tolist() == pytest.approx([0.515 / 0.229, -0.456 / 0.224, -0.206 / 0.225], abs=1e-5)


def test_lower_faces_equal_the_released_loader():
    faces = LowerFaces(released=True).load(NOISE, None)
    np.testing.assert_allclose(faces[:, ::11, ::11], EXPECTED["lower_faces[:, ::11, ::11]"], atol=2)
    assert Mfcc(released=True).load(NOISE, None).shape == (4 * 5, 13)


def test_a_gap_stays_black_and_the_sound_in_step():
    faces = LowerFaces().load(NOISE, None)
    assert faces.any(axis=(1, 2)).tolist() == [True, True, False, True, True, True]
    assert Mfcc().load(NOISE, None).shape == (4 * 6, 13)


def test_each_box_is_cut_from_its_own_frame():
    frames = [3, 3, 4, 70]
    faces = Faces(32).load(track("no_audio.mp4", frames, (224, 0, 256, 32)), None)
    pictures = dict(read_frames(AWKWARD / "no_audio.mp4", frames))
    np.testing.assert_array_equal(faces, [pictures[frame][:32, 224:] for frame in frames])


@pytest.mark.parametrize("view", [Faces(16), LowerFaces(16)])
def test_a_small_overrun_is_black_and_a_large_one_an_error(view):
    faces = view.load(track("with_audio.mp4", range(118, 123)), None)
    assert [face.any() for face in faces] == [True, True, False, False, False]
    with pytest.raises(MediaError, match="has 120 frames"):
        view.load(track("with_audio.mp4", range(118, 160)), None)


def test_boxes_of_a_larger_picture_are_refused():
    with pytest.raises(MediaError, match="size that was annotated"):
        Faces().load(track("no_audio.mp4", [1], (900, 500, 1100, 700)), None)


def test_crops_of_any_size_are_read_and_a_damaged_one_is_named(tmp_path):
    Image.new("L", (30, 50), 200).save(tmp_path / "1.jpg")
    faces = Faces(8).load(Crops(tmp_path, 0, 2, names=("", "1.jpg")), None)
    assert faces.mean(axis=(1, 2, 3)).tolist() == [0, 200]
    (tmp_path / "1.jpg").write_bytes((tmp_path / "1.jpg").read_bytes()[:100])
    with pytest.raises(MediaError, match=r"1\.jpg: not a readable picture"):
        Faces().load(Crops(tmp_path, 0, 2, names=("", "1.jpg")), None)
