import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

import harness
from harness import HarnessError, registry
from harness.files import read_json, write_json
from harness.workspace import Workspace

pytestmark = pytest.mark.usefixtures("workspace")


def test_closed_keeps_the_order_of_rekvs_choices(tiny_data):
    data = tiny_data("qaego4d-closed")
    clips = read_json(data / "test_mc.json")
    asked = {f"{clip['video_id']}_{n}": each for clip in clips for n, each in enumerate(clip["conversations"])}
    rows = harness.dataset("qaego4d-closed", "test", data=data)
    assert {row["id"]: row["choices"] for row in rows} == {id: each["choices"] for id, each in asked.items()}
    assert all(Path(video).is_file() for video in rows["video"])
    write_json(Path("p.json"), {id: each["answer"] for id, each in asked.items()})
    assert harness.score("p.json", "qaego4d-closed", "test", data=data).metrics == {"accuracy": 100}


def test_closed_gives_groundvqas_choices_a_fixed_and_balanced_order():
    def read(wrong):
        rows = [
            {"video_id": "v", "sample_id": f"s_{n}", "question": "Where?", "answer": "here", "wrong_answers": wrong}
            for n in range(400)
        ]
        write_json(Path("data/unified/annotations.QaEgo4D_test_close.json"), rows)
        return Workspace.open().benchmark("qaego4d-closed", "data").samples("test")

    samples = read(["a", "b", "c"])
    assert samples == read(["c", "a", "b"])
    assert all(sample.query.choices[sample.target] == "here" for sample in samples)
    counts = Counter(sample.target for sample in samples)
    assert all(70 < counts[position] < 130 for position in range(4))


@pytest.mark.parametrize("name", ["p.json", "p.jsonl"])
def test_egoschemas_public_subset_is_scored_from_a_file_of_every_question(tiny_data, name):
    data = tiny_data("egoschema")
    answers = read_json(data / "subset_answers.json")
    every = {question["q_uid"]: 0 for question in read_json(data / "questions.json")} | answers
    lines = "\n".join(json.dumps({"id": id, "prediction": value}) for id, value in every.items())
    Path(name).write_text(json.dumps(every) if name == "p.json" else lines)
    subset, full = (harness.score(name, "egoschema", split, data=data) for split in ("subset", "full"))
    assert (subset.record.n, subset.metrics) == (len(answers), {"accuracy": 100})
    assert (full.record.n, full.metrics) == (len(every), {})
    assert len({row.cluster for row in full.rows}) < len(every)


def test_egoschema_refuses_answers_without_their_questions(tiny_data):
    data = Path(shutil.copytree(tiny_data("egoschema"), "data"))
    write_json(data / "questions.json", read_json(data / "questions.json")[1:])
    with pytest.raises(HarnessError, match="lacks answered questions: question-000"):
        harness.dataset("egoschema", "val", data=data)


def test_a_task_without_questions_is_handed_out_and_scored_from_a_european_csv(tiny_data):
    data = tiny_data("ttm")
    rows = harness.dataset("ttm", "val", data=data)
    assert all(row["units"][0]["video"] for row in rows)
    lines = (f"{row['id']};{'0,9' if row['target'] else '1,5E-02'}" for row in rows)
    Path("p.csv").write_text("\r\n".join(["ID;Prediction", *lines]))
    run = harness.score("p.csv", "ttm", "val", data=data)
    assert {line.prediction for line in run.lines} == {0.9, 0.015}
    assert run.metrics["accuracy"] == 100


@pytest.mark.slow
@pytest.mark.parametrize("name", registry.benchmarks())
def test_every_benchmark_is_handed_out_whole(tiny_data, name):
    benchmark = Workspace.open().benchmark(name, tiny_data(name))
    for split in benchmark.splits:
        rows = harness.dataset(name, split, data=benchmark.data)
        assert list(rows["id"]) == [sample.id for sample in benchmark.samples(split)]


def test_truth_values_are_read_as_a_spreadsheet_writes_them(tiny_data):
    data = tiny_data("oscc")
    lines = (
        f"{row['id']},{str(row['target']['frame'] is not None).upper()}"
        for row in harness.dataset("oscc", "val", data=data)
    )
    Path("p.csv").write_text("\r\n".join(["id,prediction", *lines]))
    assert harness.score("p.csv", "oscc", "val", data=data).metrics["accuracy"] == 100


@pytest.mark.parametrize("name", ["qaego4d", "qaego4d-closed"])
def test_synthetic_questions_are_known_as_such_from_the_folder_above(tiny_data, name):
    folder = shutil.copytree(tiny_data(name), Path("above/demo"))
    for queries in list(folder.rglob("nlq_*.json")):
        queries.rename(folder / queries.name)
    benchmark = Workspace.open().benchmark(name, "above")
    assert benchmark.samples("test")
    assert benchmark.synthetic
