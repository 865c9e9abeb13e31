import json
import shutil

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from harness.benchmarks.qaego4d import QAEgo4D, question_word
from harness.benchmarks.qaego4d_download import FEATURES
from harness.errors import HarnessError, MediaError
from harness.media.frames import Frames
from harness.media.view import Features
from harness.samples import Answer
from harness.synthetic.encode import write_video

QUERIES = [
    {"query": "Where, exactly,\n was the cup? ", "clip_start_sec": 0.5, "clip_end_sec": 0.7},
    {"clip_start_sec": 0, "clip_end_sec": 1},
    {"query": "Not answered?", "clip_start_sec": 0, "clip_end_sec": 1},
    {"query": "did I close it", "clip_start_sec": 1.05, "clip_end_sec": 1.05},
    {"query": None, "clip_start_sec": 0, "clip_end_sec": 1},
]
ANSWERS = {"note_0": " On the red, round\n table", "note_1": "x", "note_3": "yes", "note_4": "x"}
JOINED = [
    {"sample_id": "note_0", "question": "Where exactly was the cup?", "answer": "On the red round table"}
    | {"video_id": "clip", "moment_start_frame": 15.0, "moment_end_frame": 21.0},
    {"sample_id": "note_3", "question": "did I close it", "answer": "yes"}
    | {"video_id": "clip", "moment_start_frame": 31.5, "moment_end_frame": 31.5},
]
SLOWFAST = Features("slowfast")


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def nlq(annotation_uid="note"):
    annotations = [{"annotation_uid": annotation_uid, "language_queries": QUERIES}]
    clip = {"clip_uid": "clip", "video_start_sec": 4.1, "video_end_sec": 6.1, "annotations": annotations}
    return {"videos": [{"video_uid": "video", "clips": [clip | {"video_start_frame": 9, "video_end_frame": 9}]}]}


def read(data, split="test", **options):
    return QAEgo4D("qaego4d", data, **options).samples(split)


def facts(samples):
    return [(sample.id, sample.query, sample.target, sample.tags) for sample in samples]


def grey_ramp(start, stop):
    return (np.full((16, 16, 3), number, np.uint8) for number in range(start, stop))


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "data" / "answers.json", {"train": {}, "val": {"note_2": "maybe"}, "test": ANSWERS})
    save(tmp_path / "data" / "v1" / "annotations" / "nlq_val.json", nlq())
    return tmp_path / "data"


def test_answers_are_joined_with_the_nlq_queries(data):
    first, second = read(data)
    assert (first.id, first.query.text) == ("note_0", "Where exactly was the cup?")
    assert first.target == Answer("On the red round table", (15, 21))
    assert (second.id, second.target, second.tags) == ("note_3", Answer("yes", (31.5, 31.5)), ("yes/no",))
    assert (first.cluster, first.units) == ("video", second.units)
    assert [sample.id for sample in read(data, "val")] == ["note_2"]


@pytest.mark.parametrize(
    ("file", "edition"),
    [
        ("annotations.test.json", "original"),
        ("datasets/ego4d/annotations.test.json", "original"),
        ("data/unified/annotations.QaEgo4D_test.json", "groundvqa"),
    ],
)
def test_every_form_gives_the_same_samples(file, edition, data, tmp_path):
    save(
        tmp_path / "other" / file, [row | {"wrong_answers": ["a", "b", "c"], "video_start_sec": 4.6} for row in JOINED]
    )
    assert QAEgo4D("qaego4d", tmp_path / "other").editions() == [edition]
    assert facts(read(tmp_path / "other")) == facts(read(data))


def test_moments_may_be_timecodes_or_absent(tmp_path):
    row = {"video_id": "clip", "question": "How many?", "answer": 2}
    timed = {"sample_id": "a", "moment_start": "1:02.15", "moment_end": "1:03.00"}
    save(tmp_path / "annotations.test.json", [row | timed, row | {"sample_id": "b"}])
    assert [sample.target for sample in read(tmp_path)] == [Answer("2", (1875, 1890)), Answer("2")]


def test_the_copy_with_timecodes_keeps_its_repeated_ids_and_its_odd_colon(tmp_path):
    row = {"video_id": "clip", "sample_id": "a", "question": "How many?", "answer": 2}
    save(tmp_path / "annotations.test.json", [row | {"moment_start": "4:20:01", "moment_end": "4:21.00"}] * 2)
    assert [(each.id, each.target.evidence) for each in read(tmp_path)] == [("a", (7801, 7830)), ("a#2", (7801, 7830))]
    save(tmp_path / "annotations.test.json", [row] * 2)
    with pytest.raises(HarnessError, match="occurs twice"):
        read(tmp_path)


def test_ego4d_v1_is_used_and_queries_of_another_version_are_refused(data):
    save(data / "v2" / "annotations" / "nlq_val.json", nlq("renamed"))
    assert len(read(data)) == 2
    shutil.rmtree(data / "v1")
    with pytest.raises(HarnessError, match=r"nlq_val\.json lacks 4 of the 4 test questions.*v1"):
        read(data)


@pytest.mark.parametrize("name", ["answers.json", "nlq_val.json"])
def test_a_missing_file_is_named_with_the_way_to_get_it(name, data):
    next(data.rglob(name)).unlink()
    with pytest.raises(HarnessError, match=rf"(?s){name}.*ego4d -o ROOT"):
        read(data)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.text(min_size=1).filter(str.strip)), min_size=1, max_size=8))
def test_any_text_is_read_as_it_is_and_a_clips_questions_are_adjacent(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("text")
    listed = [{"video_id": c, "sample_id": str(i), "question": t, "answer": t} for i, (c, t) in enumerate(rows)]
    save(folder / "annotations.test.json", listed)
    samples = read(folder)
    assert sorted((int(s.id), s.cluster, s.query.text, s.target.text) for s in samples) == [
        (i, clip, text, text) for i, (clip, text) in enumerate(rows)
    ]
    clips = [sample.cluster for sample in samples]
    assert clips == sorted(clips, key=clips.index)


@pytest.mark.parametrize(
    ("question", "word"),
    [
        ("In what location did I see it when I left?", "what"),
        ("WHERE's the cup", "where"),
        ("With whom did I talk?", "who"),
        ("Did I ask who it was?", "yes/no"),
        ("Colour of the bag", "other"),
        ("?", "other"),
    ],
)
def test_question_words(question, word):
    assert question_word(question) == word
    assert word in QAEgo4D.slices


def test_a_full_video_gives_the_frames_of_its_clip(data):
    lossless, view = {"qp": "0"}, Frames(count=32, size=4, short_side=4)
    write_video(data / "v1" / "video_540ss" / "video.mp4", grey_ramp(0, 200), options=lossless)
    [cut] = read(data)[0].units
    write_video(data / "v1" / "clips" / "clip.mp4", grey_ramp(123, 183), options=lossless)
    [clip] = read(data)[0].units
    assert (cut.path.name, cut.start, cut.stop, clip.path.name) == ("video.mp4", 123, 183, "clip.mp4")
    assert np.array_equal(view.load(cut, None), view.load(clip, None))


@pytest.mark.parametrize(("video", "frames"), [("clips/clip.mp4", 60), ("full_scale/video.mp4", 200)])
def test_the_evidence_slice_follows_the_frames_that_the_model_takes(video, frames, data):
    def tags(views):
        benchmark = QAEgo4D("qaego4d", data)
        return [benchmark.view_tags(sample, views) for sample in benchmark.samples("test")]

    assert tags({"frames": Frames(count=4)}) == [(), ()]
    write_video(data / video, grey_ramp(0, frames))
    # Of 60 frames, 4 are 7, 22, 37 and 52, and 6 are 4, 14, 24 and so on; 5 include 17. The moment is 15 to 21.
    assert tags({"frames": Frames(count=4)}) == tags({"frames": Frames(count=6)}) == [("evidence not seen",)] * 2
    assert tags({"frames": Frames(count=5)}) == [("evidence seen",), ("evidence not seen",)]
    assert tags({"features": SLOWFAST}) == tags({}) == [(), ()]


def test_features_come_from_the_full_video_or_the_hdf5_file(data):
    def features():
        return SLOWFAST.load(read(data)[0].units[0], None)

    with pytest.raises(MediaError, match=rf"{FEATURES}\.hdf5 is missing"):
        features()
    rows = torch.arange(20.0)[:, None].expand(-1, 2304)
    (data / "v1" / FEATURES).mkdir()
    torch.save(rows.half(), data / "v1" / FEATURES / "video.pt")
    assert features().dtype == np.float32
    assert features()[:, 0].tolist() == [7, 8, 9, 10, 11]
    for name, count in ((f"{FEATURES}.hdf5", 3), (f"test-{FEATURES}.hdf5", 2)):
        with h5py.File(data / name, "w") as file:
            file.create_dataset("clip", data=rows[:count].numpy(), compression="gzip")
        assert np.array_equal(features(), rows[:count].numpy())


class Touches:
    def __reduce__(self):
        return open, ("touched", "w")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (torch.zeros(20, 1536), "rows of 2304"),
        (torch.full((20, 2304), torch.nan), "finite"),
        (torch.zeros(8, 2304), "ends before the clip"),
        ({"features": 1}, "no file of features"),
        (Touches(), "no file of features"),
    ],
)
def test_wrong_feature_files_are_refused(content, problem, data):
    (data / FEATURES).mkdir()
    torch.save(content, data / FEATURES / "video.pt")
    with pytest.raises(MediaError, match=rf"video\.pt.*{problem}"):
        SLOWFAST.load(read(data)[0].units[0], None)
    assert not (data.parent / "touched").exists()


def test_an_hdf5_file_that_is_damaged_or_lacks_the_clip_is_named(data):
    path = data / f"{FEATURES}.hdf5"
    h5py.File(path, "w").close()
    with pytest.raises(MediaError, match="no features of the clip clip"):
        SLOWFAST.load(read(data)[0].units[0], None)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(MediaError, match=r"hdf5 is damaged"):
        SLOWFAST.load(read(data)[0].units[0], None)


def test_check_reads_the_features_where_there_are_any(data):
    write_video(data / "clips" / "clip.mp4", grey_ramp(0, 60))
    assert harness.check("qaego4d", split="test", data=data).ok
    h5py.File(data / f"{FEATURES}.hdf5", "w").close()
    [problem] = harness.check("qaego4d", split="test", data=data).problems
    assert "no features of the clip" in problem


def test_groundvqas_files_need_no_val_split(workspace):
    for split in ("train", "test"):
        save(workspace / f"annotations.QaEgo4D_{split}.json", [row | {"video_id": split} for row in JOINED])
    checkpoint = harness.train("blindvqa", data=workspace, settings={"epochs": 2})
    assert (checkpoint.info.edition, checkpoint.info.epoch) == ("groundvqa", 2)


def test_official_prediction_files_are_scored_and_a_missing_answer_is_an_error(data):
    save(path := data.parent / "mine.json", {"note_0": ["On the red round table", "no"], "note_3": ["no", "yes"]})
    run = harness.score(path, "qaego4d", "test", data=data)
    assert run.metrics["accuracy"] == 50
    assert run.slices.loc[["where", "yes/no"], "accuracy"].tolist() == [100, 0]
    save(path, {"note_0": "On the red round table"})
    with pytest.raises(HarnessError, match="note_3"):
        harness.score(path, "qaego4d", "test", data=data)
