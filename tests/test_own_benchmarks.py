"""A user's table as a benchmark, and a user's predictions as a run."""

import csv
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import harness
from harness import HarnessError
from harness.runs.record import Run
from harness.workspace import Workspace

pytestmark = pytest.mark.usefixtures("workspace")

ANSWERS = {"1": "None", "2": "NA", "3": "no", "4": "007", "05": "jalapeño; hot, green"}
QUESTIONS = [
    {"id": id, "video": f"clips/{int(id) % 2}.mp4", "question": f"What is {id}?", "answer": answer, "tags": tags}
    for (id, answer), tags in zip(ANSWERS.items(), ["odd", "even|small", "odd", "Even", "odd"], strict=True)
]
PREDICTIONS = [{"id": id, "prediction": answer} for id, answer in (ANSWERS | {"4": "7"}).items()]
CHOICES = "video,question,choices,answer\nv.mp4,Colour?,red|green|blue,{}\nv.mp4,Side?,left|right,{}\n"


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


def save(name, rows, encoding="utf-8", title="", heading=str, **dialect):
    if name.endswith(".jsonl"):
        return write(name, "".join(json.dumps(row) + "\n" for row in rows))
    with Path(name).open("w", encoding=encoding, newline="") as file:
        file.write(title)
        csv.writer(file, **dialect).writerows([map(heading, rows[0]), *(row.values() for row in rows), [""] * 2, []])
    return name


def samples(name, split="test"):
    return Workspace.open().benchmark(name).samples(split)


@pytest.mark.parametrize(
    "style",
    [
        {"lineterminator": "\n"},
        {"encoding": "utf-8-sig", "delimiter": ";", "title": "sep=;\r\n"},
        {"delimiter": "\t", "heading": str.upper, "title": "My results, 2nd try\r\n\r\n"},
        {"encoding": "utf-16", "delimiter": "\t"},
        {"quoting": csv.QUOTE_ALL, "heading": " {} ".format},
    ],
)
def test_files_from_a_spreadsheet_score_as_clean_ones(style):
    clean = harness.score(save("clean.jsonl", PREDICTIONS), save("questions.jsonl", QUESTIONS), "test")
    run = harness.score(save("saved.csv", PREDICTIONS, **style), save("questions.csv", QUESTIONS, **style), "test")
    assert run.metrics == clean.metrics == {"accuracy": 80}
    assert run.record.slices == {
        "odd": {"n": 3, "accuracy": 100},
        "even": {"n": 2, "accuracy": 50},
        "small": {"n": 1, "accuracy": 100},
    }
    assert run.lines == clean.lines
    assert run.record.hashes["annotations"] == clean.record.hashes["annotations"]


@pytest.mark.parametrize("name", ["p.json", "p.jsonl", "p.txt"])
def test_an_encoding_is_read_only_where_the_file_declares_it(name):
    rows = [json.dumps(row, ensure_ascii=False) for row in PREDICTIONS]
    table = "id\tprediction\r\n" + "".join("{id}\t{prediction}\r\n".format(**row) for row in PREDICTIONS)
    text = {"p.json": f"[{','.join(rows)}]", "p.jsonl": "\r\n".join(rows), "p.txt": table}[name]
    for encoding in ("utf-16-le", "utf-16-be"):
        Path(name).write_bytes(f"\ufeff{text}".encode(encoding))
        assert harness.score(name, save("q.csv", QUESTIONS), "test").metrics == {"accuracy": 80}
    for encoding in ("utf-16-le", "cp1252"):
        Path(name).write_bytes(text.encode(encoding))
        with pytest.raises(HarnessError, match="not UTF-8 text"):
            harness.score(name, "q.csv", "test")


def test_answers_that_a_spreadsheet_rewrote_are_pointed_out(cli):
    cells = {"007": "7", "2.50": "2,5", "1/2": "02-Jan", "true": "TRUE", "3": "4", "2": "2"}
    table = save("q.csv", [{"video": "v.mp4", "question": f"{answer}?", "answer": answer} for answer in cells])
    saved = save("p.csv", [{"id": id, "prediction": cell} for id, cell in enumerate(cells.values(), 1)])
    result = cli("score", saved, "--benchmark", table, "--split", "test")
    assert "count as wrong, at line 2, line 3, line 4. If" in " ".join(result.err.split())
    assert harness.score(saved, table, "test").metrics["accuracy"] == pytest.approx(100 * 2 / 6)


def test_lettered_columns_are_choices_as_far_as_they_run():
    table = write("q.csv", "video,question,A,B,C,D,E,F,G,H,I,J,x,answer\nv.mp4,Q?,k,l,m,n,o,p,q,r,s,t,u,A\n")
    assert samples(table)[0].query.choices == tuple("klmnopqrst")


@pytest.mark.parametrize("written", [int, float, lambda id: f"{id}.0"])
def test_ids_match_as_numbers_or_strings(written):
    rows = [{"question_id": written(id), "pred": answer} for id, answer in reversed(ANSWERS.items())]
    assert harness.score(write("p.json", json.dumps(rows)), save("q.csv", QUESTIONS), "test").metrics["accuracy"] == 100


def test_a_json_object_maps_ids_to_predictions():
    run = harness.score(write("p.json", json.dumps(ANSWERS)), save("q.csv", QUESTIONS), "test")
    assert run.metrics["accuracy"] == 100


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.csv", "id,prediction\n1,a\n\n01,b\n", "p.csv, line 4: the id 1 already has a prediction, at line 2"),
        ("p.json", '{"1": "a", "1": "b"}', "entry 2: the id 1 already has"),
        ("p.csv", "id,prediction\n1,a\n9,b\n", "line 3: the id '9' is not in this split"),
        ("p.csv", "id,prediction\n1,a\n", "no prediction for 1 of the 2 samples: 2"),
        ("p.csv", "id,answer\n1,a\n2,b\n", "no header line with the columns 'id' and 'prediction'"),
        ("p.csv", "id,prediction\n1,a\n2,b, c\n", "line 3: more cells than the header"),
        ("p.csv", 'id,prediction\n1,"a\n2,b\n', "line 2: .*Close the quote"),
        ("p.csv", "id,prediction,confidence\n1,a,NaN\n2,b,1\n", "line 2: the confidence is 'NaN'"),
        ("p.jsonl", '{"id": 1, "prediction": "a"}\n{"id": 2, "prediction": NaN}', "line 2: not valid JSON at 'NaN"),
        ("p.jsonl", '{"id": 1, "prediction": "a"}\n{"id": 2, "prediction": null}', "line 2: .* is null"),
        ("p.jsonl", '{"id": 1, "prediction": "a"}\n{"id": 2, "prediction": {}}', "line 2: .*expected the answer as"),
        ("p.jsonl", "[1, 2]", "line 1: expected an object"),
        ("p.xlsx", "", r"Save it as \.csv"),
    ],
)
def test_a_faulty_prediction_file_is_refused_with_its_place(name, text, message):
    with pytest.raises(HarnessError, match=message):
        harness.score(write(name, text), save("q.csv", QUESTIONS[:2]), "test")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1).filter(str.strip),
    st.sampled_from(",;\t"),
)
def test_any_answer_survives_a_csv_file(answer, delimiter):
    [sample] = samples(save("q.csv", [{"video": "v.mp4", "question": "Q?", "answer": answer}], delimiter=delimiter))
    assert sample.target.text == answer.strip()


def test_a_run_is_rescored_under_free_text_and_outlives_its_table():
    replies = [{"id": id, "prediction": f"{answer}."} for id, answer in ANSWERS.items()]
    strict = harness.score(save("p.csv", replies), save("q.csv", QUESTIONS), "test")
    fair = harness.score(strict.folder / "predictions.jsonl", "q.csv", "test", protocol="free-text")
    assert (strict.metrics, fair.metrics) == ({"accuracy": 0}, {"accuracy": 100})
    Path("q.csv").unlink()
    assert list(Run.open(fair.folder).metric_definitions()) == ["accuracy"]


def test_a_table_that_moved_is_the_same_benchmark_until_it_shows_other_frames():
    first = harness.score(save("p.csv", PREDICTIONS), save("q.csv", QUESTIONS), "test", name="first")
    moved = harness.score(first, save("elsewhere/q.jsonl", QUESTIONS))
    assert moved.record.hashes["annotations"] == first.record.hashes["annotations"]
    later = harness.score("p.csv", save("q.csv", [row | {"start_frame": 5} for row in QUESTIONS]), "test", name="later")
    with pytest.raises(HarnessError, match="cannot be compared"):
        harness.compare(first, later)


def test_splits_windows_and_paths_come_from_the_table():
    table = write(
        "sub/q.csv",
        "video,question,answer,split,start_frame,end_frame\n"
        "a\\1.mp4,Q?,x,Train,,\na/1.mp4,R?,y,validation,5,9\nb.mp4,S?,,test,,\n",
    )
    [train], [val], [test] = (samples(table, split) for split in ("train", "val", "test"))
    assert train.units[0].path == val.units[0].path == Path.cwd() / "sub/a/1.mp4"
    assert train.cluster == val.cluster != test.cluster
    assert (val.units[0].start, val.units[0].stop, test.target) == (5, 9, None)


@pytest.mark.parametrize(
    "text",
    [
        CHOICES.format("Blue", "left"),
        CHOICES.format("C", "a"),
        CHOICES.format(2, 0),
        "video,question,option 0,option 1,option 2,answer\nv.mp4,Colour?,red,green,blue,2\nv.mp4,Side?,left,right,,0\n",
        "video,question,choice1,choice2,choice3,answer\nv.mp4,Colour?,red,green,blue,3\nv.mp4,Side?,left,right,,1\n",
        "video,question,A,B,C,answer\nv.mp4,Colour?,red,green,blue,C\nv.mp4,Side?,left,right,,A\n",
        "video;question;choices;answer\nv.mp4;Colour?;['red' 'green' 'blue'];C\nv.mp4;Side?;['left', 'right'];A\n",
    ],
)
def test_choices_and_their_answers_in_each_spelling(text):
    found = [(sample.query.choices, sample.target) for sample in samples(write("q.csv", text))]
    assert found == [(("red", "green", "blue"), 2), (("left", "right"), 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHOICES.format(3, 1), "line 2: the answer '3' does not name one of"),
        (CHOICES.format("red", ""), "line 3: it has no answer"),
        ("video,question,choices,answer\nv.mp4,How many?,1|2|3,2\n", "could be the choices' texts or their labels"),
        ("video,question,choices,answer\nv.mp4,Q?,a|b,a\nv.mp4,R?,,a\n", "line 3: it has no choices"),
        ("id,video,question,answer\n1,v.mp4,Q?,a\n1,v.mp4,R?,b\n", "line 3: the id 1 is already taken, at line 2"),
        ("video,question,answer\n,Q?,a\n", "line 2: the video is empty"),
        ("video,question,answer,end_frame\nv.mp4,Q?,a,1.5\n", "line 2: end_frame is '1.5'"),
        ("video,question,answer,tags\nv.mp4,Q?,a,odd|All\n", "line 2: the tag 'all'"),
        ("video,question,answer\n", "has no questions"),
    ],
)
def test_a_faulty_table_is_refused_with_its_place(text, message):
    with pytest.raises(HarnessError, match=message):
        samples(write("q.csv", text))


@pytest.mark.parametrize("cells", [("2", "1"), ("2.0", "1.0"), ("(C)", "b"), ("Blue.", "right")])
def test_a_choice_is_predicted_by_position_letter_or_text(cells):
    predictions = write("p.csv", "id,prediction\n1,{}\n2,{}\n".format(*cells))
    run = harness.score(predictions, write("q.csv", CHOICES.format("C", "A")), "test")
    assert ([line.prediction for line in run.lines], run.metrics) == ([2, 1], {"accuracy": 50})


def test_an_unparseable_choice_is_wrong_and_reported():
    table = write("q.csv", CHOICES.format("A", "A"))
    run = harness.score(write("p.csv", "id,prediction\n1,A\n2,A or B\n"), table, "test")
    assert (run.metrics, run.lines[1].prediction) == ({"accuracy": 50}, "A or B")
    assert run.record.remarks == ["1 of 2 replies name no single choice and count as wrong: 2."]
    with pytest.raises(HarnessError, match=r"line 2: .*position from 0 to 2"):
        harness.score(write("p.csv", "id,prediction\n1,3\n2,1\n"), table, "test")


def test_numbers_that_may_be_texts_or_positions_are_refused():
    table = write("q.csv", "video,question,choices,answer\n" + "v.mp4,How many?,1|2|3,B\n" * 3)
    for last in (2, 0):
        with pytest.raises(HarnessError, match="texts or their positions"):
            harness.score(write("p.csv", f"id,prediction\n1,2\n2,1\n3,{last}\n"), table, "test")


def test_a_dataset_goes_out_and_comes_back_in_each_form():
    from harness.commands.dataset import save_benchmark

    expected = samples(save("q.csv", QUESTIONS))
    data = harness.dataset("q.csv", "test")
    assert dict(zip(data["id"], data["answer"], strict=True)) == ANSWERS
    data.to_parquet("out.parquet")
    data.to_csv("out.csv")
    data.to_json("out.jsonl")
    data.save_to_disk("saved")
    for name in ("out.parquet", "out.csv", "out.jsonl", "datasets:saved", save_benchmark(data, "sub/memory.jsonl")):
        assert samples(name) == expected, name
        run = harness.score(save("p.csv", PREDICTIONS), name, "test")
        assert harness.score(run, protocol="free-text").metrics == {"accuracy": 80}


def test_a_dataset_with_splits_labels_and_videos_inside():
    import datasets

    features = datasets.Features(
        video=datasets.Video(decode=False),
        question=datasets.Value("string"),
        answer=datasets.ClassLabel(names=["no", "yes"]),
    )
    rows = [{"video": {"bytes": b"content", "path": None}, "question": "Q?", "answer": 1}]
    part = datasets.Dataset.from_list(rows).cast(features)
    datasets.DatasetDict(train=part, validation=part).save_to_disk("saved")
    [sample] = samples("datasets:saved", "val")
    assert (sample.units[0].path.read_bytes(), sample.target.text) == (b"content", "yes")


def test_the_csv_files_of_a_dataset_keep_their_text():
    write("folder/train.csv", "video,question,answer\nv.mp4,Q?,007\nv.mp4,R?,2.50\n")
    write("folder/test.csv", "video,question,answer\nv.mp4,S?,010\n")
    found = {split: [each.target.text for each in samples("datasets:folder", split)] for split in ("train", "test")}
    assert found == {"train": ["007", "2.50"], "test": ["010"]}
    write("lone/q.csv", "Video;Question;Answer;Split\nv.mp4;Q?;None;val\n")
    assert samples("datasets:lone", "val")[0].target.text == "None"
    save("lines/test.jsonl", QUESTIONS)
    assert {each.id: each.target.text for each in samples("datasets:lines")} == ANSWERS
