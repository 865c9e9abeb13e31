"""Whatever changes a result also changes which run, checkpoint or cache entry is used."""

import importlib
import json
import shutil
from pathlib import Path

import pytest
import torch

import harness
from harness.hashing import code_digest
from harness.runs.record import Run
from tests import parity

TOY = "toy.py:Toy"

FIXED = """
import torch
from harness.model import Model
from harness.samples import Prediction

class Fixed(Model):
    def __init__(self, settings, assets):
        super().__init__(settings, assets)
        {}

    def predict(self, encoded, queries):
        return [Prediction({}) for units in encoded]
"""


def answers(run):
    return {line.prediction for line in run.lines}


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def test_a_finished_run_is_reused_and_nothing_stale_ever_is(egotaskqa, cli):
    trained = harness.train(TOY, "indirect")
    command = ("run", "--model", TOY, "--split", "indirect", "--json")

    def folder(*options):
        return cli(*command, "--checkpoint", trained.path, *options).json["run"]

    first = folder()
    saved = {path: path.read_bytes() for path in Path(first).iterdir()}
    assert "Reusing" in cli(*command).err
    folders = [first, folder("--set", "sign=-1"), folder("--protocol", "published")]

    shutil.copy(parity.DATA / "awkward/no_audio.mp4", egotaskqa / "qa_videos/demo-002|P1|0|40.mp4")
    folders.append(folder())
    assert Run.open(folders[-1]).lines != Run.open(first).lines
    edit(egotaskqa / "qa/indirect/test_qas.json", "Where", "On what")
    folders.append(folder())
    edit("toy.py", "[:, 0] + ", "[:, 0] - ")
    folders.append(folder())
    assert Run.open(folders[-1]).lines != Run.open(folders[-2]).lines
    shutil.copy(harness.train(TOY, "indirect", settings={"epochs": 1}).path, trained.path)
    folders.append(folder())

    assert len(set(folders)) == len(folders)
    assert saved == {path: path.read_bytes() for path in Path(first).iterdir()}


def test_weights_that_a_model_loads_itself(egotaskqa):
    Path("fixed.py").write_text(FIXED.format("self.w = torch.nn.Parameter(torch.load('w.pt'))", "int(self.w)"))
    for value in (1, 2):
        torch.save(torch.tensor(float(value)), "w.pt")
        assert answers(harness.run("fixed.py:Fixed", "indirect")) == {str(value)}


def test_a_model_that_is_built_from_a_trained_one_has_seen_what_that_has(egotaskqa):
    prepare = "pass\n\n    @classmethod\n    def prepare(cls, settings, setup):\n"
    prepare += f"        return {{'answer': setup.trained('{TOY}').answers[0]}}"
    Path("fixed.py").write_text(FIXED.format(prepare, "self.assets['answer']"))
    harness.train(TOY, "direct")
    assert harness.run("fixed.py:Fixed", "direct").record.status == "complete"
    with pytest.raises(harness.HarnessError, match="Fixed has seen"):
        harness.run("fixed.py:Fixed", "indirect")


@pytest.mark.parametrize("module", ["beside", "kit.beside"])
def test_a_module_beside_the_models_file(module, egotaskqa):
    statement = "from kit import beside" if "." in module else "import beside"
    for folder, answer in [("a", "yes"), ("a", "no"), ("a", "yes"), ("b", "cup")]:
        path = Path(folder, *module.split(".")).with_suffix(".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"ANSWER = {answer!r}")
        Path(folder, "fixed.py").write_text(statement + FIXED.format("pass", "beside.ANSWER"))
        assert answers(harness.run(f"{folder}/fixed.py:Fixed", "indirect")) == {answer}


def test_an_edit_to_an_imported_module_counts_once_python_has_loaded_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited.py").write_text("def f(): return 1")
    module = importlib.import_module("edited")
    before = code_digest(module.f)
    (tmp_path / "edited.py").write_text("def f(): return 22")
    assert code_digest(module.f) == before
    assert code_digest(importlib.reload(module).f) != before


def test_a_users_view_inside_one_of_ours(egotaskqa):
    Path("second.py").write_text(
        "import numpy\nfrom harness.media.frames import Frames\n"
        "class One(Frames, frozen=True):\n    def indices(self, unit, draw):\n        return numpy.array([1])"
    )
    views = "from harness.media.frames import FrameNumbers; from harness.registry import load_object; "
    views += "self.views = {'n': FrameNumbers(load_object('second.py:One')())}"
    Path("fixed.py").write_text(FIXED.format(views, "int(units[0]['n'])"))
    assert answers(harness.run("fixed.py:Fixed", "indirect")) == {"1"}
    edit("second.py", "[1]", "[2]")
    assert answers(harness.run("fixed.py:Fixed", "indirect")) == {"2"}


def test_two_files_with_one_class_name_keep_their_own_checkpoints(egotaskqa):
    shutil.copy("toy.py", "variant.py")
    edit("variant.py", "[:, 0] + ", "[:, 0] - ")
    own = harness.train(TOY, "indirect")
    with pytest.raises(harness.HarnessError, match="No checkpoint"):
        harness.run("variant.py:Toy", "indirect")
    harness.train("variant.py:Toy", "indirect")
    assert harness.run(f"./{TOY}", "indirect").record.checkpoint == str(own.path.resolve())


def test_a_run_cannot_claim_another_training_than_its_checkpoint_had(egotaskqa):
    checkpoint = harness.train(TOY, "indirect")
    with pytest.raises(harness.HarnessError, match="was trained with epochs=3"):
        harness.run(TOY, "indirect", checkpoint=checkpoint, settings={"epochs": 40})


def test_a_table_whose_frames_were_edited_is_another_set_of_questions(egotaskqa):
    Path("fixed.py").write_text(FIXED.format("pass", "'yes'"))
    Path("q.csv").write_text("video,question,answer,start_frame\na.mp4,Who?,yes,3\n")
    before = harness.run("fixed.py:Fixed", "test", benchmark="./q.csv")
    edit("q.csv", ",3", ",9")
    after = harness.run("fixed.py:Fixed", "test", benchmark="q.csv")
    assert before.record.benchmark == after.record.benchmark
    assert before.record.hashes["annotations"] != after.record.hashes["annotations"]
    with pytest.raises(harness.HarnessError, match="answers other samples"):
        harness.score(before)


def test_a_run_that_is_scored_again_has_the_slices_of_today(egotaskqa):
    earlier = harness.run("most-likely", "indirect", protocol="published")
    path = egotaskqa / "qa/indirect/test_qas.json"
    path.write_text(json.dumps([each | {"semantic": "state"} for each in json.loads(path.read_text())]))
    assert harness.score(earlier).record.slices == harness.run("most-likely", "indirect").record.slices
