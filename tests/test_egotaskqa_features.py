import json
import pickle
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from baselines.classic.glove import read_glove
from harness.benchmarks.egotaskqa_features import EgoTaskQAFeatures
from harness.errors import HarnessError, MediaError
from harness.samples import Unit

INTERVALS = ["27k-22-11-2|P2|100|159", "1k-1-1-1|P1|0|40", "27k-22-11-2|P2|20|60"]


def unit(interval):
    return Unit(Path(f"{interval}.mp4"))


@pytest.fixture
def store(tmp_path):
    """The official layout. Every number in a clip's row is its video_id, and in a frame's row its frame number."""
    annotations, features = tmp_path / "data/qa/direct", tmp_path / "features"
    annotations.mkdir(parents=True)
    (features / "video_features/27k-22-11-2/fpv2").mkdir(parents=True)
    (annotations / "vid_intervals.json").write_text(json.dumps(INTERVALS))
    records = [{"interval": interval, "video_id": number} for number, interval in enumerate(INTERVALS)]
    (annotations / "test_qas.json").write_text(json.dumps(records[::-1]))
    with h5py.File(features / "video_feature_20.h5", "w") as file:
        file["vgg_features"] = np.arange(3.0)[:, None, None] * np.ones((20, 2))
    with h5py.File(features / "lemma-qa_motion_feat.h5", "w") as file:
        file["ids"] = [2, 0, 1]
        file["resnext_features"] = np.array([2.0, 0, 1])[:, None, None] * np.ones((8, 2))
    with h5py.File(features / "video_features/27k-22-11-2/fpv2/resnet101_feat.h5", "w") as file:
        file["any name"] = np.arange(160.0)[:, None]
    return EgoTaskQAFeatures(tmp_path, annotations)


@pytest.mark.parametrize("name", ["vgg", "motion"])
@pytest.mark.parametrize("separator", ["|", "_", "\uf07c"])
def test_each_clip_gets_its_own_row_from_any_thread(store, name, separator):
    units = [unit(interval.replace("|", separator)) for interval in INTERVALS] * 4
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda each: store.read(name, each), units))
    assert [np.unique(row).item() for row in rows] == [0, 1, 2] * 4


def test_frames_are_taken_at_the_official_stride(store):
    assert store.read("frames", unit(INTERVALS[0]))[:, 0].tolist() == list(range(100, 140, 2))


def test_features_are_found_beside_the_folder_given_and_where_the_official_instructions_put_them(store):
    features = store.data / "features"
    (features / "hcrn_data").mkdir()
    (features / "lemma-qa_motion_feat.h5").rename(features / "hcrn_data/lemma-qa_motion_feat.h5")
    assert EgoTaskQAFeatures(store.data / "data", store.annotations).read("motion", unit(INTERVALS[2]))[0, 0] == 2


@pytest.mark.parametrize(
    ("listed", "message"), [(sorted(INTERVALS), "video_id"), ([*INTERVALS, "a|P1|0|40"], "another question set")]
)
def test_a_regenerated_clip_list_is_refused(store, listed, message):
    (store.annotations / "vid_intervals.json").write_text(json.dumps(listed))
    with pytest.raises(HarnessError, match=message):
        store.read("vgg", unit(INTERVALS[0]))


@pytest.mark.parametrize(
    ("name", "interval", "message"),
    [
        ("appearance", INTERVALS[0], "lemma-qa_appearance_feat.h5 is missing"),
        ("c3d", INTERVALS[0], "Cannot read the features"),
        ("vgg", "other|P1|0|40", "does not list the clip"),
        ("frames", "27k-22-11-2|P2|150|190", "does not hold 20 frames"),
        ("frames", "holiday", "is not named"),
    ],
)
def test_absent_features_are_named(store, name, interval, message):
    with pytest.raises(MediaError, match=message):
        store.read(name, unit(interval))


def test_a_cut_download_is_named(store):
    path = store.data / "features/video_feature_20.h5"
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(MediaError, match="Download the file again"):
        store.read("vgg", unit(INTERVALS[0]))


@given(
    vector=arrays(st.sampled_from(["<f4", "<f8", ">f4", "<f2"]), 5, elements=st.integers(-99, 99)),
    protocol=st.integers(0, 5),
    mapping=st.sampled_from([dict, OrderedDict]),
)
def test_glove_is_read_from_any_pickle_protocol(tmp_path_factory, vector, protocol, mapping):
    path = tmp_path_factory.getbasetemp() / "glove.pkl"
    path.write_bytes(pickle.dumps(mapping(cup=vector, the=vector * 0), protocol))
    assert {word: row.tolist() for word, row in read_glove(path, ["cup", "x"], 5).items()} == {"cup": vector.tolist()}


def test_glove_is_read_from_text_saved_on_windows(tmp_path):
    path = tmp_path / "glove.TXT"
    path.write_bytes("\ufeffat 1 -2.5\r\n\r\nat name@domain.com 3 4\r\ncup 5 6e-1\r\n".encode())
    assert {word: row.tolist() for word, row in read_glove(path, ["at"], 2).items()} == {"at": [1, -2.5]}
    with pytest.raises(HarnessError, match="word_width=2"):
        read_glove(path, ["cup"], 300)


def test_the_code_in_a_glove_pickle_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "glove.pkl").write_bytes(pickle.dumps({"cup": Touch()}))
    with pytest.raises(HarnessError, match="refused"):
        read_glove(tmp_path / "glove.pkl", ["cup"], 2)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content", [b"", b"<html>", pickle.dumps([1]), pickle.dumps({"cup": "x"}), pickle.dumps({"cup": np.ones(2)})[:-9]]
)
def test_a_damaged_glove_file_is_named(tmp_path, content):
    (tmp_path / "glove.pkl").write_bytes(content)
    with pytest.raises(HarnessError, match="not a file of word vectors"):
        read_glove(tmp_path / "glove.pkl", ["cup"], 2)
