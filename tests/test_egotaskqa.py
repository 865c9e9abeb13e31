import json
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import harness
from baselines.mfas.model import MFAS
from harness.benchmarks import egotaskqa_files
from harness.benchmarks.egotaskqa import EgoTaskQA
from harness.engine.weights import read_weights


def record(id, answer, **fields):
    tags = {"type": ["descriptive"], "category": ["world"], "semantic": "state", "structural": "query"}
    basics = {"question_id": id, "question": f"Question {id}?", "answer": answer, "interval": f"r{id % 2}|P1|0|9"}
    return basics | tags | {"reference": "direct"} | fields


TRAIN = [record(0, "Get cup"), record(1, "no"), record(2, "no"), record(3, "on top of plate")]
TEST = [
    record(4, "Get cup", semantic="action", type=["prediction", "explanatory"], category=["intent", "multiagent"]),
    record(5, "no", structural="verify", reference="indirect"),
    record(6, "on top of plate"),
    record(7, "never seen"),
]


def write(folder, name="{}_qas.json", **parts):
    folder.mkdir(parents=True, exist_ok=True)
    for part, records in parts.items():
        (folder / name.format(part)).write_text(json.dumps(records))


def score(answers, **options):
    Path("p.jsonl").write_text("".join(json.dumps({"id": id, "prediction": a}) + "\n" for id, a in answers.items()))
    return harness.score("p.jsonl", "egotaskqa", "direct", data="download", **options)


TRUTH = {question["question_id"]: question["answer"] for question in TEST}


def test_a_question_counts_once_under_each_of_its_tags(workspace):
    write(Path("download/data/qa/direct"), train=TRAIN, test=TEST)
    run = score({4: "GET CUP", 5: "yes", 6: "on top of plate", 7: "x"})
    assert run.metrics == {"accuracy": 50}
    assert {name: (row["n"], round(row["accuracy"])) for name, row in run.record.slices.items()} == {
        "world": (3, 33),
        "intent": (1, 100),
        "multi-agent": (1, 100),
        "descriptive": (3, 33),
        "predictive": (1, 100),
        "explanatory": (1, 100),
        "action": (1, 100),
        "state": (3, 33),
        "open": (3, 67),
        "binary": (1, 0),
    }
    assert {row.cluster for row in run.rows} == {"r0", "r1"}


def test_only_the_published_protocol_loses_capitalised_and_unseen_answers(workspace, cli):
    write(Path("download/qa/direct"), train=TRAIN, test=TEST)
    assert score(TRUTH).metrics["accuracy"] == 100
    published = score(TRUTH, protocol="published")
    assert published.metrics["accuracy"] == 50
    assert published.record.slices["direct wording"] == {"n": 3, "accuracy": pytest.approx(100 / 3)}
    assert score(TRUTH | {4: "<UNK1>"}, protocol="published").metrics["accuracy"] == 75
    assert score(TRUTH | {4: "<UNK1>"}).metrics["accuracy"] == 75
    assert "lose 2 of 4 labels (50.0%)" in cli("check", "--benchmark", "egotaskqa", "--data", "download").out


@pytest.mark.parametrize(("name", "kind"), [("formatted_{}_qas_encode.json", int), ("{}_qas_encode.json", str)])
def test_published_follows_the_labels_in_an_archives_encoded_files(name, kind, workspace):
    encoded = [question | {"answer_encode": kind(code)} for question, code in zip(TEST, [1, 2, 4, 5], strict=True)]
    write(Path("download/Data/qa/direct"), name, test=encoded)
    assert score(TRUTH).metrics["accuracy"] == 100
    assert score(TRUTH, protocol="published").metrics["accuracy"] == 75


@pytest.mark.parametrize("folder", ["qa", "qa_ori"])
def test_the_original_question_set_is_the_default_whatever_its_folder(folder, workspace, monkeypatch):
    monkeypatch.setattr(egotaskqa_files, "ORIGINAL_SIZE", 8)
    write(Path("download/Data", folder, "direct"), train=TRAIN, test=TEST)
    write(Path("download/Data", {"qa": "qa_ori", "qa_ori": "qa"}[folder], "direct"), train=TRAIN, test=TEST[:2])
    assert score(TRUTH).record.edition == "original"
    other = EgoTaskQA("egotaskqa", Path("download")).editions()[1]
    assert other.startswith("6-questions-")
    assert score({4: "a", 5: "no"}, edition=other).metrics["accuracy"] == 50


def test_an_official_checkpoint_picks_the_question_set_of_its_answer_list(egotaskqa, monkeypatch):
    weights = read_weights(harness.train("mfas", "indirect", settings={"epochs": 1}).path)
    torch.save({"model_state_dict": weights, "optimizer_state_dict": {}}, "official.tar")
    monkeypatch.setattr(MFAS, "adapt", lambda weights: weights)
    with pytest.raises(harness.HarnessError, match=r"chooses among \d+ answers, but .* has \d+ answers"):
        harness.run("mfas-released", "indirect", checkpoint="official.tar")

    larger = shutil.copytree(egotaskqa / "qa", egotaskqa / "more")
    for family in ("direct", "indirect"):
        questions = json.loads((larger / family / "train_qas.json").read_text())
        write(larger / family, train=[*questions, questions[0] | {"question_id": 999}])
    (larger / "indirect/answer_set.txt").write_text("".join(f"a{i}\r" for i in range(len(weights["head.3.bias"]))))
    run = harness.run("mfas-released", "indirect", checkpoint="official.tar")
    assert run.record.edition.startswith("85-questions")
    assert all(line.prediction.startswith("a") and line.prediction[1:].isdigit() for line in run.lines)


@pytest.mark.parametrize(
    ("trained", "mistaken"), [("mfas-released", ["mfas", "mfas-no-ps", "mfas-no-ha"]), ("egovlpv2", ["mfas-no-ppm"])]
)
def test_an_official_file_runs_only_as_the_model_that_its_code_trains(trained, mistaken, egotaskqa, cli, monkeypatch):
    checkpoint = harness.train(trained, "indirect", settings={"epochs": 1})
    torch.save({"state_dict": read_weights(checkpoint.path)}, "official.pth")
    (egotaskqa / "qa/indirect/answer_set.txt").write_text("\n".join(checkpoint.info.assets["answers"]))
    monkeypatch.setattr(MFAS, "adapt", lambda weights: weights)
    for model in mistaken:
        result = cli("run", "--model", model, "--split", "indirect", "--checkpoint", "official.pth")
        assert result.code == 1
        assert "--model mfas-released or egovlpv2" in result.err
    assert harness.run(trained, "indirect", checkpoint="official.pth").lines == harness.run(trained, "indirect").lines


def test_only_egotaskqa_forgives_the_digit_that_numbers_an_object(workspace):
    write(Path("download/qa/direct"), train=TRAIN, test=[record(4, "gate1"), record(5, "watermelon1")])
    answers = {4: "Gate2.", 5: "The answer is a watermelon."}
    assert "2 of 2 answers" in score(answers).record.remarks[0]
    assert score(answers, protocol="free-text").metrics == {"accuracy": 100}
    Path("own.csv").write_text("id,video,question,answer\n4,a.mp4,Where?,gate1\n5,a.mp4,What?,watermelon1\n")
    assert not harness.score("p.jsonl", "own.csv", "test").record.remarks
    assert harness.score("p.jsonl", "own.csv", "test", protocol="free-text").metrics == {"accuracy": 0}


def test_a_pretrained_file_is_sent_to_init(egotaskqa, cli):
    for path in egotaskqa.rglob("answer_set.txt"):
        path.unlink()
    torch.save({"state_dict": {"norm.weight": torch.ones(64)}}, "EgoVLPv2.pth")
    result = cli("run", "--model", "mfas", "--split", "indirect", "--checkpoint", "EgoVLPv2.pth")
    assert result.code == 1
    assert "harness train --init" in result.err


@pytest.mark.parametrize("layout", ["zip", "windows", "twice", "nested"])
def test_videos_are_found_as_they_were_downloaded(layout, egotaskqa):
    checkpoint = harness.train("toy.py:Toy", "indirect")
    expected = harness.run("toy.py:Toy", "indirect").lines
    videos = egotaskqa / "qa_videos"
    if layout == "zip":
        with zipfile.ZipFile(egotaskqa / "qa_videos.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in videos.iterdir():
                archive.write(path, f"qa_videos/{path.name}")
        shutil.rmtree(videos)
    elif layout == "windows":
        for path in list(videos.iterdir()):
            path.rename(path.with_name(path.name.replace("|", "_")))
    elif layout == "twice":
        shutil.move(videos.rename("moved"), egotaskqa / "outer/qa_videos")
        (egotaskqa / "outer").rename(videos)
    else:
        (egotaskqa / "Data").mkdir()
        (egotaskqa / "qa").rename(egotaskqa / "Data/qa")
    assert harness.run("toy.py:Toy", "indirect", checkpoint=checkpoint, runs="again").lines == expected


def test_a_model_trained_on_one_split_is_refused_on_the_other(egotaskqa):
    checkpoint = harness.train("toy.py:Toy", "direct")
    for split in ("indirect", "direct/train"):
        with pytest.raises(harness.HarnessError, match=r"has seen \d+ of the \d+ samples"):
            harness.run("toy.py:Toy", split, checkpoint=checkpoint)
    with pytest.raises(harness.HarnessError, match="has seen"):
        harness.train("toy.py:Toy", "indirect", init=checkpoint)
    with pytest.raises(harness.HarnessError, match="held out"):
        harness.train("toy.py:Toy", "direct/test")


def test_the_leak_is_found_when_the_splits_number_their_questions_differently(egotaskqa):
    checkpoint = harness.train("toy.py:Toy", "direct")
    questions = json.loads((egotaskqa / "qa/indirect/test_qas.json").read_text())
    write(egotaskqa / "qa/indirect", test=[each | {"question_id": 1000 + each["question_id"]} for each in questions])
    with pytest.raises(harness.HarnessError, match="has seen"):
        harness.run("toy.py:Toy", "indirect", checkpoint=checkpoint)


def test_only_the_owners_own_duplicates_are_let_through(egotaskqa):
    folder = egotaskqa / "qa/indirect"
    train, test = (json.loads((folder / f"{part}_qas.json").read_text()) for part in ("train", "test"))
    write(folder, test=[*test, train[0] | {"question_id": 1000}])
    checkpoint = harness.train("toy.py:Toy", "indirect")
    assert harness.run("toy.py:Toy", "indirect").record.n == 15
    write(folder, train=[train[0] | {"question": "Another?"}, *train[1:]])
    with pytest.raises(harness.HarnessError, match="has seen 1 of the 15"):
        harness.run("toy.py:Toy", "indirect", checkpoint=checkpoint)


@pytest.mark.parametrize("data", [".", "data", "data/egotaskqa/qa"])
def test_synthetic_data_is_known_from_any_folder(data, egotaskqa):
    assert harness.run("most-likely", "indirect", data=data).record.synthetic


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(TEST)[:-40], "ends early"),
        ("<!DOCTYPE html>", "line 1: not valid JSON at '<!DOCTYPE html>'"),
        ("[" * 100_000, "Expected `object`"),
        (json.dumps(TEST)[:-2] + ', "x": ' + "[" * 100_000, "nested too deeply"),
        (json.dumps([TEST[0], {"question": "?"}]), "missing required field `question_id` - at `$[1]`"),
        (json.dumps([TEST[0], TEST[0]]), "The id 4 occurs twice"),
        (json.dumps([record(4, "a", semantic="colour")]), "question 4 has 'colour'"),
        ("[]", "has no samples"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_annotations_are_named(content, message, workspace, cli):
    write(Path("download/qa/direct"), train=TRAIN)
    Path("download/qa/direct/test_qas.json").write_text(content)
    result = cli("run", "--model", "most-likely", "--split", "direct", "--data", "download")
    assert result.code == 1
    assert message in result.err
    assert "download" in result.err


def test_a_file_over_the_size_limit_is_refused_unread(workspace):
    write(Path("download/qa/direct"), train=TRAIN)
    with Path("download/qa/direct/test_qas.json").open("wb") as file:
        file.truncate(5 * 2**30)
    with pytest.raises(harness.HarnessError, match="over the limit of 4 GiB"):
        score(TRUTH)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text(), min_size=1, max_size=5), st.booleans(), st.booleans(), st.randoms(use_true_random=False))
def test_any_answers_survive_any_way_of_saving(tmp_path_factory, answers, bom, ascii, random):
    records = [record(id, answer) for id, answer in enumerate(answers)]
    random.shuffle(records)
    folder = tmp_path_factory.mktemp("saved") / "direct"
    folder.mkdir()
    text = json.dumps(records, indent=1, ensure_ascii=ascii)
    (folder / "test_qas.json").write_text(text, encoding="utf-8-sig" if bom else "utf-8", newline="\r\n")
    samples = EgoTaskQA("egotaskqa", folder.parent).samples("direct/test")
    assert {sample.id: sample.target.text for sample in samples} == {str(i): a for i, a in enumerate(answers)}


@given(st.integers(0, 600), st.binary(max_size=4), st.integers(0, 4))
def test_any_damage_gives_samples_or_a_message(tmp_path_factory, place, inserted, removed):
    folder = tmp_path_factory.mktemp("damaged") / "direct"
    folder.mkdir()
    content = json.dumps(TEST).encode()
    (folder / "test_qas.json").write_bytes(content[:place] + inserted + content[place + removed :])
    try:
        assert len(EgoTaskQA("egotaskqa", folder.parent).samples("direct/test")) == len(TEST)
    except harness.HarnessError as error:
        assert str(folder.parent) in str(error)


def test_missing_data_and_checkpoints_are_explained(workspace, tiny_data, cli):
    (workspace / "harness.toml").unlink()
    without_data = cli("run", "--model", "mfas", "--split", "indirect")
    assert without_data.code == 1
    assert "--data DIR" in without_data.err
    assert "sites.google.com/view/egotaskqa" in without_data.err
    untrained = cli("run", "--model", "mfas", "--split", "indirect", "--data", tiny_data("egotaskqa"))
    assert untrained.code == 1
    assert "harness train --model mfas --split indirect" in untrained.err
    no_start = cli("train", "--model", "mfas", "--split", "indirect", "--data", tiny_data("egotaskqa"))
    assert no_start.code == 2
    assert "--init EgoVLPv2.pth" in no_start.err
    assert "--init imagenet" in no_start.err
