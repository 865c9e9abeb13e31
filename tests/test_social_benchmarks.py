"""From `av_*.json` and `social_test` to samples and scores."""

import json
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from harness import registry
from harness.benchmarks.lam import windows
from harness.benchmarks.ttm import chunks
from harness.errors import HarnessError
from harness.synthetic.encode import write_video

CASES = json.loads((Path(__file__).parent / "data" / "metrics" / "ego4d.json").read_text())


def box(frame, x=10, width=20):
    return {"frame": frame, "x": x, "y": 5, "width": width, "height": 30, "clip_frame": None}


def span(first, last, person="1", target=None):
    return {"start_frame": first, "end_frame": last, "person": person, "target": target, "is_at_me": False}


def clip(uid="c", tracks=(), talking=(), looking=(), voice=()):
    paths = [{"track_id": name, "track": boxes} for name, boxes in dict(tracks).items()]
    wearer = {"person_id": "0", "tracking_paths": [{"track_id": "own", "track": [box(1), box(2)]}]}
    persons = [{"person_id": "1", "tracking_paths": paths, "voice_segments": voice}, wearer]
    return {"clip_uid": uid, "persons": persons, "social_segments_talking": talking, "social_segments_looking": looking}


def benchmark(name, folder, *clips):
    for split in ("train", "val"):
        videos = [{"video_uid": f"video-{number}", "clips": [clip]} for number, clip in enumerate(clips)]
        (folder / f"av_{split}.json").write_text(json.dumps({"videos": videos}))
    return registry.benchmark(name).load()(name, folder)


def touch(folder, *names):
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).touch()


def write_predictions(path, predictions):
    path.write_text("".join(json.dumps({"id": id, "prediction": value}) + "\n" for id, value in predictions.items()))
    return path


def test_the_tracks_of_nobody_give_no_samples(tmp_path):
    nobody = clip("other", {"t": [box(1), box(2)]})
    nobody["persons"][0]["person_id"] = ""
    lam = benchmark("lam", tmp_path, clip("c", {"t": [box(1), box(2)]}), nobody)
    assert [sample.id for sample in lam.samples("val")] == ["c/t/1"]


def test_talking_segments_keep_their_position_and_the_rest_are_counted(tmp_path):
    talking = [span(1, 20, None), span(1, 20, "'0'"), span(4, 4), span(1, 14, "'1'", "0"), span(1, 15, "-1")]
    ttm = benchmark("ttm", tmp_path, clip(tracks={"t": [box(1), box(20)]}, talking=talking))
    seen, unseen = ttm.samples("val")
    assert [(sample.id, sample.target) for sample in (seen, unseen)] == [("c_3", True), ("c_4", False)]
    assert (len(seen.units[0].shown()), len(unseen.units[0].shown())) == (14, 0)
    assert [sample.id for sample in ttm.samples("train")] == ["c_4"]
    remarks = "\n".join(ttm.remarks("val"))
    for reason in ("no speaker: 1", "wearer speaks: 1", "fewer than 2 frames: 1", "never in view: 1", "target: 1"):
        assert reason in remarks


def test_gaps_are_filled_inside_a_track_but_not_between_tracks(tmp_path):
    tracks = {"a": [box(0), box(5, x=30), box(1, x=-4), box(3, width=0)], "b": [box(8, x=7.9, width=2.2)]}
    (sample,) = benchmark("ttm", tmp_path, clip(tracks=tracks, talking=[span(0, 9)])).samples("val")
    boxes = sample.units[0].boxes()
    assert boxes[:, 0].tolist() == [0, 0, 7, 15, 22, 30, 0, 0, 7, 0]
    assert boxes[:, 2].tolist() == [0, 20, 27, 35, 42, 50, 0, 0, 10, 0]


@pytest.mark.parametrize(
    ("length", "expected"),
    [(2, [(0, 2)]), (150, [(0, 150)]), (299, [(0, 151)]), (300, [(0, 151), (150, 300)]), (320, [(0, 151), (150, 301)])],
)
def test_long_segments_are_cut_as_by_the_baseline(length, expected):
    assert [(chunk.start, chunk.stop) for chunk in chunks(length)] == expected


def test_a_test_segment_is_as_long_as_its_sound_or_its_faces(tmp_path):
    root = tmp_path / "social_test" / "final_test_data"
    touch(root / "a" / "face", "3.jpg", "200.JPG", "._3.jpg", "Thumbs.db")
    touch(root / "b" / "audio")
    with wave.open(str(root / "b" / "audio" / "aud.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(2 * 8100))
    ttm = benchmark("ttm", tmp_path)
    a, b = ttm.samples("test")
    assert [(s.id, s.target, s.units[-1].stop) for s in (a, b)] == [("a", None, 151), ("b", None, 16)]
    assert (ttm.face_frames(a), ttm.face_frames(b)) == ([3, 200], [])
    (root / "a" / "face" / "3 copy.jpg").touch()
    with pytest.raises(HarnessError, match=r"3 copy\.jpg"):
        ttm.samples("test")


def test_looking_is_judged_at_every_13th_frame_of_a_track(tmp_path):
    looking = [span(15, 28), span(0, 200, "2")]
    lam = benchmark("lam", tmp_path, clip(tracks={"t": [box(2), box(133)]}, looking=looking))
    for split, units in (("val", 2), ("train", 11)):
        samples = lam.samples(split)
        assert [sample.id for sample in samples if sample.target] == ["c/t/15", "c/t/28"]
        assert len({unit for sample in samples for unit in sample.units}) == units
        frames = [sample.units[0].frames()[list(sample.query.places)].tolist() for sample in samples]
        assert frames[0] == [2, 2, 2, 2, 3, 4, 5]
        assert frames[1:-1] == [list(range(centre - 3, centre + 4)) for centre in range(15, 120, 13)]
        assert frames[-1] == [129, 130, 131, 132, 133, 133, 133]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 20), min_size=1))
def test_a_window_drops_missing_faces_and_repeats_the_outermost(present):
    frames = np.array(sorted(present))
    for centre, window in zip(frames, frames[windows(frames, np.arange(len(frames)))], strict=True):
        near = frames[abs(frames - centre) <= 3]
        assert window.tolist() == np.pad(near, (3 - sum(near < centre), 3 - sum(near > centre)), "edge").tolist()


def test_each_test_face_lies_in_one_unit_and_is_the_centre_of_one_window(tmp_path):
    names = [f"{frame:05}_{150 - frame:05}_x.jpg" for frame in range(150) if frame != 66]
    touch(tmp_path / "social_test" / "videos_challenge" / "v" / "t", *names)
    samples = benchmark("lam", tmp_path).samples("test")
    assert sorted(name for unit in {unit for s in samples for unit in s.units} for name in unit.names) == names
    shown = [[sum((unit.names for unit in s.units), ())[place] for place in s.query.places] for s in samples]
    assert [window[3] for window in shown] == names
    assert [int(name[:5]) for name in shown[64]] == [61, 62, 63, 64, 65, 67, 67]
    assert samples[64].id == "v/t/00086_x"


def test_speaking_labels_follow_the_frames_across_gaps(tmp_path):
    tracks = {"t": [box(1), box(2), box(320)], "visual_anchor_1": [box(5), box(6)], "one": [box(9)]}
    asd = benchmark("asd", tmp_path, clip(tracks=tracks, voice=[span(299, 302)]))
    first, second = asd.samples("val")
    assert (first.id, second.id, second.query.frames) == ("c/t/0", "c/t/1", 20)
    assert np.flatnonzero(first.target + second.target).tolist() == [298, 299, 300, 301]
    assert asd.remarks("val") == ["Runs left out, as by the baseline, because they have one frame: 1."]
    with pytest.raises(ValueError, match="20 probabilities"):
        asd.parse([0.5] * 19, second)


@pytest.mark.parametrize("value", [1.2, -0.1, float("nan"), 10**400, True, "yes", None, [0.5]])
def test_a_prediction_must_be_a_probability(tmp_path, value):
    ttm = benchmark("ttm", tmp_path, clip(talking=[span(1, 20)]))
    with pytest.raises(ValueError, match="probability"):
        ttm.parse(value, ttm.samples("val")[0])


@pytest.mark.parametrize("name", ["ttm", "lam", "asd"])
def test_a_clip_without_a_uid_is_named(tmp_path, name):
    with pytest.raises(HarnessError, match=r"av_val\.json: a clip of the video video-0 has no clip_uid"):
        benchmark(name, tmp_path, clip(None, talking=[span(1, 20)])).samples("val")


@pytest.mark.parametrize("name", ["ttm", "lam"])
def test_missing_test_crops_say_how_to_get_them(tmp_path, name):
    with pytest.raises(HarnessError, match="--datasets annotations clips social_test"):
        benchmark(name, tmp_path).samples("test")


def test_equal_frame_ranges_in_two_clips_both_count(workspace, tmp_path):
    (case,) = CASES["ttm_validation_csv"]
    rows = case["ground_truth"]
    talks = {uid: [span(*row[2:4], target="0" if row[4] else None) for row in rows if row[0] == uid] for uid in "ab"}
    benchmark("ttm", tmp_path, *(clip(uid, talking=talking) for uid, talking in talks.items()))
    predictions = {f"{row[0]}_{row[1]}": row[-1] for row in case["predictions"]}
    run = harness.score(write_predictions(tmp_path / "p.jsonl", predictions), "ttm", "val", data=tmp_path)
    expected = case["expected_keyed_by_clip_and_segment"]
    assert run.metrics == pytest.approx({"map": 100 * expected["mAP"], "accuracy": 100 * expected["accuracy"]})


@pytest.mark.parametrize("predictions", [{"c_0": 0.1}, {"c_0": 0.1, "c_7": 0.2}], ids=["missing", "wrong key"])
def test_a_file_that_lacks_a_segment_is_refused(workspace, tmp_path, predictions):
    benchmark("ttm", tmp_path, clip(talking=[span(1, 20), span(1, 20, target="0")]))
    with pytest.raises(HarnessError, match=r"c_[17]"):
        harness.score(write_predictions(tmp_path / "p.jsonl", predictions), "ttm", "val", data=tmp_path)


@pytest.mark.parametrize("quick", [False, True])
def test_check_names_missing_clips_and_sound(workspace, tiny_data, tmp_path, quick):
    data = shutil.copytree(tiny_data("ttm"), tmp_path / "data")
    (data / "v2" / "clips" / "social-val-01.mp4").unlink()
    next(data.rglob("aud.wav")).unlink()
    for name, missing in (("ttm", ["social-val-01.mp4", "aud.wav"]), ("lam", ["social-val-01.mp4"])):
        problems = harness.check(name, data=data, quick=quick).problems
        assert all(f"{file} is missing" in problem for file, problem in zip(missing, problems, strict=True))


@pytest.mark.parametrize("quick", [False, True])
def test_check_names_a_clip_without_sound_each_time(workspace, tiny_data, tmp_path, quick):
    data = shutil.copytree(tiny_data("ttm"), tmp_path / "data")
    assert harness.check("ttm", split="val", data=data, quick=quick).ok
    write_video(data / "v2/clips/social-val-01.mp4", np.zeros((72, 64, 96, 3), np.uint8))
    for _ in range(2):
        [problem] = harness.check("ttm", split="val", data=data, quick=quick).problems
        assert "social-val-01.mp4 has no sound" in problem
