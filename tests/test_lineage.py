"""Only trainings that differ in nothing but the seed are one method, through any edit, undoing or move."""

import os
import random
import shutil
from pathlib import Path

import pytest
import torch

import harness
from harness import HarnessError
from harness.benchmarks.base import SYNTHETIC_MARK
from harness.engine.weights import read_weights
from tests.test_staleness import TOY, edit

TABLE = "own.csv"
BENCHMARK = """
from harness.benchmarks.egotaskqa import EgoTaskQA
from harness.metrics.base import Percentage

class Mine(EgoTaskQA):
    @classmethod
    def metrics(cls, protocol):
        return [Percentage("accuracy", score=lambda prediction, target: prediction != target.text)]
"""


@pytest.fixture(autouse=True)
def rows(egotaskqa):
    """A table of four clips with two questions each, half of them for training."""
    for number, clip in enumerate(sorted(egotaskqa.glob("qa_videos/*"))[:4]):
        shutil.copy(clip, f"{number}.mp4")
    questions = [f"{clip}.mp4,{word}?,{word}{clip}" for clip in range(4) for word in ("Who", "What")]
    divide(questions)
    return questions


def divide(questions):
    lines = [f"{question},{'train' if number < 4 else 'test'}" for number, question in enumerate(questions)]
    Path(TABLE).write_text("\n".join(["video,question,answer,split", *lines]))


def train(seed=0, **options):
    return harness.train(TOY, benchmark=TABLE, seed=seed, **options)


def run(checkpoint=None, **options):
    return harness.run(TOY, "test", benchmark=TABLE, checkpoint=checkpoint, **options)


def seeds():
    """The number of seeds in each row of the table."""
    return list(harness.table(layout="main", cited=False).frame.query("slice == 'all'")["seeds"])


def answer(name, right):
    """Score predictions that are right on the first so many test questions."""
    truths = ("Who2", "What2", "Who3", "What3")
    lines = [f"{5 + number},{truth if number < right else 'no'}" for number, truth in enumerate(truths)]
    Path(f"{name}.csv").write_text("\n".join(["id,prediction", *lines]))
    return harness.score(f"{name}.csv", TABLE, "test")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("toy.py", "Dropout(0.2)", "Dropout(0.5)"), "code changed between"),
        (("toy.py", "    sign: int = 1\n", "    sign: int = 1\n    smoothing: float = 0.1\n"), "several ways"),
        ((TABLE, "Who0", "nobody"), "annotations changed between"),
        ((TABLE, "0.mp4,Who?", "1.mp4,Who?"), "annotations changed between"),
    ],
)
def test_seeds_from_before_and_after_an_edit_are_not_one_method(change, message):
    before = train(0)
    edit(*change)
    after = train(1)
    with pytest.raises(HarnessError, match=message):
        run()
    run(before), run(after)
    assert seeds() == [1, 1]
    assert ("different annotations" in str(harness.table(cited=False))) == (change[0] == TABLE)
    run(train(0))
    assert sorted(seeds()) == [1, 2]


def test_seeds_run_together_again_once_the_same_code_has_trained_each():
    for seed in (0, 1):
        train(seed)
    edit("toy.py", "Dropout(0.2)", "Dropout(0.5)")
    train(0)
    with pytest.raises(HarnessError, match="changed between"):
        run()
    train(1)
    assert len(run().other_seeds) == 1


def test_seeds_are_one_method_if_their_starts_differ_only_in_seed():
    parents = [harness.train(TOY, "indirect", seed=seed) for seed in (0, 1)]
    for seed, parent in enumerate(parents):
        train(seed, init=parent)
    assert run().record.start == "Toy trained on synthetic egotaskqa indirect/train"
    assert seeds() == [2]
    stranger = train(2, init=harness.train(TOY, "indirect", settings={"learning_rate": 0}))
    with pytest.raises(HarnessError, match="several ways"):
        run()
    run(stranger)
    assert sorted(seeds()) == [1, 2]


def test_official_files_are_told_apart_by_their_tensors_and_not_by_a_seed(egotaskqa):
    edit(
        "toy.py", "    batch_size = 5\n", "    batch_size = 5\n    adapt = classmethod(lambda cls, weights: weights)\n"
    )
    for seed in (0, 1):
        trained = harness.train(TOY, "indirect", seed=seed, runs="elsewhere")
        Path(f"{seed}").mkdir()
        torch.save(read_weights(trained.path), f"{seed}/model.pth")
        run(train(seed, init=f"{seed}/model.pth"))
    assert seeds() == [1, 1]
    shutil.rmtree("runs")
    (egotaskqa / "qa/indirect/answer_set.txt").write_text("\n".join(trained.info.assets["answers"]))
    for seed in (0, 1):
        harness.run(TOY, "indirect", checkpoint="0/model.pth", seed=seed)
    assert seeds() == [1]


def test_translators_on_other_task_models_are_not_one_method(tiny_data):
    common = {"data": tiny_data("pnr"), "settings": {"epochs": 1}}
    harness.train("pnr-i3d", **common)
    for seed in (0, 1):
        auxiliary = harness.train("oscc-i3d", data=common["data"], settings={"epochs": 1, "learning_rate": seed / 100})
        harness.run("translator-pnr", "val", checkpoint=harness.train("translator-pnr", seed=seed, **common), **common)
        shutil.rmtree(auxiliary.path.parent)
    assert seeds() == [1, 1]


def test_a_checkpoint_used_otherwise_than_it_was_trained_is_a_method_of_its_own():
    for checkpoint in (train(0), harness.train(TOY, "indirect", seed=1), train(2, settings={"sign": -1})):
        run(checkpoint, settings={"sign": 1})
    table = harness.table(layout="main").frame
    assert dict(zip(table["start"], table["seeds"], strict=True)) == {
        "random": 1,
        "random, trained on synthetic egotaskqa indirect/train": 1,
        "random, trained with sign = -1": 1,
    }
    assert len(harness.compare(*table["method"]).comparisons) == 3


def test_what_was_trained_on_synthetic_data_is_not_taken_for_real_data(egotaskqa):
    miniature = harness.train(TOY, "indirect")
    (egotaskqa / SYNTHETIC_MARK).unlink()
    with pytest.raises(HarnessError, match="No checkpoint"):
        harness.run(TOY, "indirect")
    asked = harness.run(TOY, "indirect", checkpoint=miniature)
    assert asked.record.start == "random, trained on synthetic egotaskqa indirect/train"


def test_the_newest_training_is_known_whatever_the_files_times():
    right = train()
    edit(TABLE, "Who0", "nobody")
    mistaken = train()
    edit(TABLE, "nobody", "Who0")
    train()
    for path in right.path.parent.iterdir():
        os.utime(path, (1, 1))
    assert mistaken.path != right.path
    assert run().checkpoint == right.path.resolve()


def test_after_an_edit_is_undone_the_earlier_runs_count_again():
    plain = Path(TABLE).read_text()
    tagged = plain.replace("split", "split,tags").replace("test", "test,hard")
    for table in (plain, tagged, plain):
        Path(TABLE).write_text(table)
        latest = answer("a", 4), answer("b", 1)
    compared = harness.compare("a", "b")
    assert [method.runs[0].folder for method in compared.methods] == [each.folder for each in latest]


def test_a_name_never_falls_back_to_labels_that_were_corrected():
    answer("a", 4), answer("b", 1)
    edit(TABLE, "Who2", "nobody")
    answer("a", 4)
    with pytest.raises(HarnessError, match="annotations="):
        harness.compare("a", "b")


def test_runs_from_before_and_after_a_metric_was_mended_are_not_averaged(egotaskqa, cli):
    Path("bench.py").write_text(BENCHMARK)
    common = {"benchmark": "bench.py:Mine", "data": egotaskqa}
    before = harness.run("most-likely", "indirect", seed=0, **common)
    edit("bench.py", "!=", "==")
    harness.run("most-likely", "indirect", seed=1, **common)
    assert seeds() == [1, 1]
    assert "benchmark's code changed" in cli("table").out
    harness.score(before)
    assert seeds() == [2]
    assert "benchmark's code changed" not in cli("table").out

    Path("bench.py").unlink()
    answer("a", 4)
    assert "runs on bench.py:Mine are left out" in cli("table").err
    assert seeds() == [1]


def test_what_a_parent_saw_is_not_forgotten_when_its_rows_get_other_numbers(rows):
    parent = train()
    random.Random(1).shuffle(rows)
    divide(rows)
    with pytest.raises(HarnessError, match="has seen"):
        run(train(init=parent))


def test_a_table_may_not_hold_one_question_in_train_and_test(rows):
    divide([*rows, rows[0].replace("Who?", "who?")])
    assert "train also holds 1 of the questions of test" in harness.check(TABLE).problems[0]
    with pytest.raises(HarnessError, match="9 is 1"):
        train()


def test_other_videos_of_one_name_are_no_leak():
    for number, split in enumerate(("train", "test")):
        Path(split).mkdir()
        shutil.copy(f"{number}.mp4", f"{split}/0.mp4")
    Path(TABLE).write_text("id,video,question,answer,split\n0,train/0.mp4,Who?,me,train\n0,test/0.mp4,Who?,me,test")
    assert run(train()).metrics == {"accuracy": 100}


def test_tables_of_one_name_in_two_folders_have_their_own_runs():
    first = answer("a", 4)
    Path("v2").mkdir()
    second = harness.score("a.csv", shutil.copy(TABLE, "v2"), "test")
    assert (first.record.benchmark, second.record.benchmark) == (TABLE, f"v2/{TABLE}")


def test_a_run_that_was_scored_again_still_guards_its_model():
    finished = run(train())
    harness.snapshot(update=True)
    harness.score(finished)
    edit("toy.py", "return self.head(", "return -self.head(")
    assert not harness.snapshot().holds


def test_a_copied_workspace_uses_its_own_data_and_checkpoints(workspace, monkeypatch):
    checkpoint = harness.train(TOY, "indirect")
    finished = harness.run(TOY, "indirect")
    harness.snapshot(update=True)
    monkeypatch.chdir(shutil.copytree(workspace, workspace.with_name("copy")))
    (workspace / checkpoint.path).unlink()
    assert harness.snapshot().holds
    edit("data/egotaskqa/qa/indirect/test_qas.json", '"world"', '"intent"')
    assert "world" not in harness.score(finished.folder).record.slices
    assert not harness.snapshot().holds
