"""PNR, OSCC, LTA and AR without a model: the download's layout, samples, frames and metrics."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.benchmarks.forecasting import Anticipation, Recognition
from harness.benchmarks.state_change import PointOfNoReturn, StateChange
from harness.errors import HarnessError, MediaError
from harness.media.windows import ActionFrames, KeyframeFrames, keyframe_candidates
from harness.metrics.forecasting import ACTION_ACCURACIES, EDIT_DISTANCES, Action, Future
from harness.metrics.state_change import Change
from harness.samples import Query, Sample, Unit
from harness.synthetic.encode import lossless, write_video

CASES = json.loads((Path(__file__).parent / "data/metrics/ego4d.json").read_text())


def cases(task):
    return pytest.mark.parametrize("case", CASES[task], ids=lambda case: case["name"])


def total(metric, predictions, targets):
    return metric.total(metric.measure(predictions, targets), np.ones(len(targets)))


def save(folder, name, rows):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps({"clips": rows}))


def window(id, start=300, frames=240, **fields):
    times = {"parent_start_sec": start / 30, "parent_end_sec": (start + frames) / 30}
    place = {"parent_start_frame": start, "parent_end_frame": start + frames}
    return {"unique_id": id, "video_uid": "v", "clip_uid": None, **times, **place, **fields}


def save_actions(folder, lengths, split="val", verbs=40):
    """Action i has verb i and noun i + 1. Later actions start earlier, and the rows are in reverse."""
    rows = [
        {"video_uid": "v", "clip_uid": f"c{clip}", "action_idx": i, "verb_label": i, "noun_label": i + 1}
        | {"action_clip_start_frame": 1000 - i, "action_clip_end_frame": 1240 - i}
        for clip, length in enumerate(lengths)
        for i in reversed(range(length))
    ]
    save(folder, f"fho_lta_{split}.json", rows)
    taxonomy = {"verbs": [f"v{i}" for i in range(verbs)], "nouns": [f"n{i}" for i in range(50)]}
    (folder / "fho_lta_taxonomy.json").write_text(json.dumps(taxonomy))
    return rows


def score(tmp_path, benchmark, predictions):
    path = tmp_path / "predictions.jsonl"
    path.write_text("".join(json.dumps({"id": id, "prediction": value}) + "\n" for id, value in predictions.items()))
    return harness.score(path, benchmark, "val", data=tmp_path, runs=tmp_path / "runs")


@pytest.mark.parametrize(
    ("data", "annotations", "video", "edition"),
    [
        (".", "v2/annotations", "v2/full_scale", "v2"),
        (".", "v1/annotations", "v1/video_540ss", "v1"),
        (".", "v1/annotations", "v2/full_scale", "v1"),
        ("v2", "v2/annotations", "v2/full_scale", "v2"),
        ("v2/annotations", "v2/annotations", "v2/full_scale", "v2"),
        (".", ".", ".", "unversioned"),
    ],
)
def test_layouts(tmp_path, data, annotations, video, edition):
    save(tmp_path / annotations, "fho_oscc-pnr_test_unannotated.json", [window("a")])
    (tmp_path / video).mkdir(parents=True, exist_ok=True)
    (tmp_path / video / "v.mp4").touch()
    benchmark = PointOfNoReturn("pnr", tmp_path / data)
    assert benchmark.edition == edition
    assert benchmark.samples("test")[0].units == (Unit(tmp_path / video / "v.mp4", 300, 540),)


def test_each_version_has_its_own_samples_and_taxonomy(tmp_path):
    save_actions(tmp_path / "v1/annotations", [28], verbs=30)
    save_actions(tmp_path / "v2/annotations", [30], verbs=35)
    newest = Anticipation("lta", tmp_path)
    found = [(len(each.samples("val")), len(each.classes("val")["verb"])) for each in (newest, newest.in_edition("v1"))]
    assert found == [(3, 35), (1, 30)]


def test_a_missing_file_is_named_with_the_download_command(tmp_path):
    with pytest.raises(HarnessError, match=r"(?s)fho_lta_val\.json.*ego4d -o ROOT"):
        Anticipation("lta", tmp_path).samples("val")


def test_windows_without_a_change_are_left_out_of_pnr_only_where_that_is_known(tmp_path):
    rows = [
        window("yes", state_change=True, parent_pnr_frame=400),
        window("old", start=900, state_change=True, pnr_frame=1000),
        window("no", start=600, state_change=False, pnr_frame=None),
    ]
    save(tmp_path, "fho_oscc-pnr_val.json", rows)
    save(tmp_path, "fho_oscc-pnr_test_unannotated.json", [window(row["unique_id"]) for row in rows])
    pnr = PointOfNoReturn("pnr", tmp_path)
    assert [(sample.id, sample.target.frame) for sample in pnr.samples("val")] == [("yes", 400), ("old", 1000)]
    assert "1 windows" in pnr.remarks("val")[0]
    assert [sample.target for sample in pnr.samples("test")] == [None] * 3
    assert len(StateChange("oscc", tmp_path).samples("val")) == 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (window("a"), "no state_change"),
        (window("a", state_change=True), "no parent_pnr_frame"),
        (window("a", frames=0, state_change=False), "does not end after"),
    ],
)
def test_a_faulty_window_is_named(tmp_path, row, message):
    save(tmp_path, "fho_oscc-pnr_val.json", [row])
    with pytest.raises(HarnessError, match=f"val.json: the row a .*{message}"):
        StateChange("oscc", tmp_path).samples("val")


def cropped(keyframe, draw):
    sample = Sample("a", (Unit(Path("v.mp4"), 300, 540),), Query(frames=240), Change(keyframe, 300, 30.125), "v")
    return PointOfNoReturn("pnr", Path()).augment(sample, draw)


@given(st.integers(300, 539), st.integers(0, 1000))
def test_a_training_crop_is_seeded_and_keeps_the_keyframe(keyframe, draw):
    crop = cropped(keyframe, draw)
    (unit,) = crop.units
    assert crop == cropped(keyframe, draw)
    assert 300 <= unit.start <= crop.target.frame == keyframe < unit.stop <= 540
    assert (crop.target.start, crop.query.frames) == (unit.start, unit.stop - unit.start)
    assert crop.query.frames >= 149


def test_training_crops_move_a_central_keyframe_to_where_validation_has_it():
    crops = [cropped(420, draw) for draw in range(500)]
    assert np.median([(420 - crop.target.start) / crop.query.frames for crop in crops]) == pytest.approx(0.43, abs=0.02)
    assert np.median([crop.query.frames for crop in crops]) == pytest.approx(196, abs=5)


def test_lta_observes_eight_actions_in_annotated_order_and_predicts_the_next_twenty(tmp_path):
    save_actions(tmp_path, [29, 27, 5])
    lta = Anticipation("lta", tmp_path)
    first, last = lta.samples("val")
    assert (first.id, last.id) == ("c0_7", "c0_8")
    assert [1000 - unit.start for unit in last.units] == list(range(1, 9))
    assert last.target == Future(tuple(range(9, 29)), tuple(range(10, 30)))
    assert last.query == Query()
    assert "2 clips" in lta.remarks("val")[0]
    assert len(Recognition("ar", tmp_path).samples("val")) == 61


def test_labels_outside_the_taxonomy_and_repeated_actions_are_refused(tmp_path):
    rows = save_actions(tmp_path, [29], verbs=28)
    with pytest.raises(HarnessError, match="action 28 of clip c0 has no label among the 28 verbs"):
        Anticipation("lta", tmp_path).samples("val")
    save(tmp_path, "fho_lta_val.json", [*rows, rows[-1]])
    with pytest.raises(HarnessError, match="action 0 of clip c0 occurs twice"):
        Anticipation("lta", tmp_path).samples("val")


@pytest.mark.parametrize(
    "verbs", [[[0] * 5] * 20, [[0] * 20] * 6, [[0] * 19] * 5, [[40] * 20] * 5, [[-1] * 20] * 5, [[0.5] * 20] * 5, None]
)
def test_lta_refuses_anything_but_five_lists_of_twenty_known_ids(tmp_path, verbs):
    save_actions(tmp_path, [28])
    with pytest.raises(HarnessError, match="5 lists of 20"):
        score(tmp_path, "lta", {"c0_7": {"verb": verbs, "noun": [[0] * 20] * 5}})


@pytest.mark.parametrize("frame", [400, -1, True, "soon"])
def test_pnr_refuses_anything_but_an_offset_in_the_window(tmp_path, frame):
    save(tmp_path, "fho_oscc-pnr_val.json", [window("a", state_change=True, parent_pnr_frame=400)])
    with pytest.raises(HarnessError, match="frames after parent_start_frame"):
        score(tmp_path, "pnr", {"a": frame})


@pytest.mark.parametrize(("value", "unit"), [(3.3, "seconds"), (0.4, "fractions"), (11, "indices")])
def test_pnr_predictions_in_another_unit_are_not_scored(value, unit, tmp_path):
    rows = [window(str(i), state_change=True, parent_pnr_frame=400) for i in range(20)]
    save(tmp_path, "fho_oscc-pnr_val.json", rows)
    with pytest.raises(HarnessError, match=f"look like {unit}"):
        score(tmp_path, "pnr", {str(i): value for i in range(20)})
    assert not score(tmp_path, "pnr", {str(i): 100 for i in range(20)}).record.remarks
    pnr = PointOfNoReturn("pnr", tmp_path)
    assert not pnr.slips(pnr.samples("val"), [None, *[100] * 19]), "unreadable test media leaves a None"


def test_oscc_reads_verdicts_as_spreadsheets_spell_them_but_no_probabilities(tmp_path):
    spellings = ["True", "TRUE", "true", "1", "False", "FALSE", "0"]
    rows = [window(f"w{i}", state_change=i < 4, parent_pnr_frame=400) for i in range(len(spellings))]
    save(tmp_path, "fho_oscc-pnr_val.json", rows)
    path = tmp_path / "verdicts.csv"
    path.write_text("id,prediction\n" + "".join(f"w{i},{text}\n" for i, text in enumerate(spellings)))
    assert harness.score(path, "oscc", "val", data=tmp_path, runs=tmp_path / "runs").metrics == {"accuracy": 100}
    with pytest.raises(HarnessError, match="true or false"):
        score(tmp_path, "oscc", {row["unique_id"]: 0.7 for row in rows})


def test_lta_takes_the_earlier_keys_that_official_scripts_write(tmp_path):
    save_actions(tmp_path, [28])
    truth = {"verb": [list(range(8, 28))] * 5, "noun": [[0] * 20] * 5}
    run = score(tmp_path, "lta", {f"c0_{last}": truth for last in range(3, 8)})
    assert (run.record.n, run.metrics) == (1, {"ed_action": 1, "ed_verb": 0, "ed_noun": 1})


def test_an_unreadable_sample_gets_the_worst_score(tmp_path):
    save_actions(tmp_path, [28])
    save(tmp_path, "fho_oscc-pnr_val.json", [window("a", state_change=True, parent_pnr_frame=400)])
    for cls, worst in ((Anticipation, 1), (Recognition, 0), (StateChange, 0), (PointOfNoReturn, 140 / 30.125)):
        benchmark = cls("any", tmp_path)
        samples = benchmark.samples("val")
        for metric in cls.metrics("default"):
            answers = [benchmark.wrong(sample) for sample in samples]
            assert total(metric, answers, [sample.target for sample in samples]) == pytest.approx(worst)


@cases("pnr")
def test_official_keyframe_error(tmp_path, case):
    save(tmp_path, "fho_oscc-pnr_val.json", [{"video_uid": "v", **clip} for clip in case["clips"]])
    expected = case["expected"]
    answers = {row["unique_id"]: row["pnr_frame"] for row in expected["submission"]}
    if expected["mean_error_sec"] is None:
        with pytest.raises(HarnessError, match="no samples"):
            score(tmp_path, "pnr", answers)
        return
    run = score(tmp_path, "pnr", answers)
    assert run.metrics["error_s"] == pytest.approx(expected["mean_error_sec"], abs=1e-9)
    errors = sorted(error for error in expected["per_clip_error_sec"] if error is not None)
    assert sorted(run.measures("error_s")[:, 0]) == pytest.approx(errors, abs=1e-9)


@cases("oscc")
def test_official_state_change_accuracy(tmp_path, case):
    labels = enumerate(case["labels"])
    rows = [window(f"clip-{i}", state_change=bool(label), parent_pnr_frame=400) for i, label in labels]
    save(tmp_path, "fho_oscc-pnr_val.json", rows)
    run = score(tmp_path, "oscc", {row["unique_id"]: row["state_change"] for row in case["expected"]["submission"]})
    assert run.metrics["accuracy"] == pytest.approx(100 * case["expected"]["accuracy"], abs=1e-9)


@cases("lta")
@pytest.mark.parametrize("metric", EDIT_DISTANCES, ids=lambda metric: metric.name)
def test_official_edit_distance_at_every_length(case, metric):
    examples, expected = case["examples"], case["expected"][metric.name.removeprefix("ed_")]
    found = [
        total(
            metric,
            [{kind: [row[:steps] for row in each[kind]] for kind in ("verb", "noun")} for each in examples],
            [Future(each["true_verbs"][:steps], each["true_nouns"][:steps]) for each in examples],
        )
        for steps in range(1, len(examples[0]["true_verbs"]) + 1)
    ]
    assert found == pytest.approx(expected["ed_by_prefix"], abs=1e-9)
    assert found[-1] == pytest.approx(expected["ed_at_Z"], abs=1e-9)


def levenshtein(a, b):
    row = list(range(len(b) + 1))
    for x in a:
        above, row = row, [row[0] + 1]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


# Verb 107 takes the pairs' codes into Unicode's surrogates.
sequences = st.lists(st.tuples(st.sampled_from([0, 1, 107, 116]), st.sampled_from([0, 1, 520])), min_size=6, max_size=6)


@given(st.lists(st.tuples(sequences, st.tuples(sequences, sequences)), min_size=1, max_size=3))
def test_action_distance_compares_pairs(examples):
    predictions = [
        {kind: [[step[i] for step in row] for row in candidates] for i, kind in enumerate(("verb", "noun"))}
        for _, candidates in examples
    ]
    measured = EDIT_DISTANCES[0].measure(predictions, [Future(*zip(*truth, strict=True)) for truth, _ in examples])
    expected = [min(levenshtein(truth, row) for row in candidates) / 6 for truth, candidates in examples]
    assert measured[:, 0] == pytest.approx(expected)


@cases("ar")
def test_official_recognition_errors(case):
    rankings = [dict.fromkeys(("verb", "noun"), np.argsort(row)[::-1][:5].tolist()) for row in case["scores"]]
    targets = [Action(label, label) for label in case["labels"]]
    for metric in ACTION_ACCURACIES:
        error = case["expected"]["top5_error_percent" if "5" in metric.name else "top1_error_percent"]
        assert total(metric, rankings, targets) == pytest.approx(100 - error, abs=1e-4)


@given(st.integers(0, 200_000), st.integers(16, 240))
def test_keyframe_candidates_are_multiples_of_the_longest_step_that_gives_sixteen(start, length):
    coarse, fine = (
        [frame for frame in range(start, start + length) if frame % step == 0]
        for step in (np.ceil(length / 16), length // 16)
    )
    assert keyframe_candidates(start, length, 16).tolist() == (coarse if len(coarse) >= 16 else fine)[:16]


def test_slowfast_watches_the_centre_of_an_action_and_never_leaves_it():
    view = ActionFrames()
    assert view.indices(Unit(Path(), 100, 340), None).tolist() == [*range(188, 250, 2), 251]
    for draw in (None, *range(20)):
        for stop in (101, 130, 170):
            assert set(view.indices(Unit(Path(), 100, stop), draw)) <= set(range(100, stop))


@pytest.mark.parametrize("shape", [(320, 426), (568, 320)])
def test_slowfast_pictures_equal_a_bilinear_resize_and_centre_crop(shape):
    import torch

    picture = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    size = [256 * side // 320 for side in shape]
    scaled = torch.nn.functional.interpolate(
        torch.tensor(picture).float().permute(2, 0, 1)[None], size, mode="bilinear"
    )
    top, left = (-(-(side - 224) // 2) for side in size)
    expected = scaled[0, :, top : top + 224, left : left + 224].permute(1, 2, 0)
    np.testing.assert_allclose(ActionFrames().shape(picture, Unit(Path()), None), expected, atol=0.05)


def test_i3d_takes_raw_pixels_and_slowfast_normalised_ones():
    import torch

    stored = np.random.default_rng(0).integers(256, size=(2, 4, 4, 3), dtype=np.uint8)
    pixels = stored.transpose(0, 3, 1, 2)
    for view, expected in ((KeyframeFrames(), pixels), (ActionFrames(), (pixels / 255 - 0.45) / 0.225)):
        np.testing.assert_allclose(view.finish(torch.tensor(stored)), expected, atol=1e-4)
        np.testing.assert_array_equal(view.pictures(stored), stored)


def test_large_pictures_are_smoothed_before_they_are_sampled():
    stripes = np.broadcast_to(np.tile(np.uint8([0, 255]), 768)[None, :, None], (1536, 1536, 3))
    for view in (KeyframeFrames(), ActionFrames()):
        assert np.abs(view.shape(stripes, Unit(Path()), None) - 127.5).max() < 16


def numbered_video(path, frames):
    """Each frame's brightness is four times its number, modulo 64."""
    pictures = [np.full((16, 16, 3), 4 * number, np.uint8) for number in range(64)]
    with lossless():
        write_video(path, (pictures[number % 64] for number in range(frames)))
    return path


def numbers(view, unit):
    return np.rint(view.load(unit, None).mean((1, 2, 3)) / 4).astype(int).tolist()


def test_a_window_that_overruns_the_video_repeats_its_end_unless_it_is_mostly_outside(tmp_path):
    path = numbered_video(tmp_path / "v.mp4", 60)
    keyframes, action = KeyframeFrames(count=4, size=8), ActionFrames(count=4, span=7, size=8, short_side=8)
    assert numbers(keyframes, Unit(path, 30, 70)) == [30, 40, 50, 59]
    assert numbers(keyframes, Unit(path, 5, 7)) == [5, 6, 6, 6]
    assert numbers(action, Unit(path, 56, 63)) == [56, 58, 59, 59]
    assert numbers(action, Unit(path, -2, 5)) == [0, 0, 2, 4]
    with pytest.raises(MediaError, match=r"v\.mp4 has 60 frames, but frames 50 to 89"):
        keyframes.load(Unit(path, 50, 90), None)


def test_every_training_crop_of_a_readable_window_is_readable(tmp_path):
    unit, view = (
        Unit(numbered_video(tmp_path / "v.mp4", 60), 40, 80),
        ActionFrames(count=4, span=7, size=8, short_side=8),
    )
    assert any(view.indices(unit, draw).min() >= 60 for draw in range(8))
    assert all(view.load(unit, draw).mean() >= 4 * 40 for draw in range(8))


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize(("start", "readable"), [(-10, True), (-30, False), (40, True), (41, False)])
def test_check_passes_the_windows_that_a_model_can_read(workspace, tmp_path, start, readable, quick):
    numbered_video(tmp_path / "v.mp4", 60)
    save(tmp_path, "fho_oscc-pnr_val.json", [window("a", start, 40, state_change=False)])
    assert harness.check("oscc", split="val", data=tmp_path, quick=quick).ok is readable


@pytest.mark.slow
def test_a_window_at_the_end_of_an_hour(tmp_path):
    path = numbered_video(tmp_path / "v.mp4", 108_000)
    found = numbers(KeyframeFrames(size=8), Unit(path, 107_760, 108_000))
    assert found == [frame % 64 for frame in range(107_760, 108_000, 15)]
