import json
from pathlib import Path

import numpy as np
import pytest

import harness
from harness import registry
from perf.analysis import scored, write_questions

COMMITTED = Path(__file__).parents[1] / "results/snapshot.json"
FILE = Path("results/snapshot.json")

MODEL = """
from harness.model import Model
from harness.samples import Prediction

class Constant(Model):
    def predict(self, encoded, queries):
        return [Prediction("yes", 0.75) for _ in queries]
"""


@pytest.fixture
def data(workspace):
    write_questions(workspace / "questions", 100, recordings=10)
    return workspace / "questions"


def edit(change):
    document = json.loads(FILE.read_text())
    change(document)
    FILE.write_text(json.dumps(document))


def test_a_moved_score_fails_until_it_is_updated(data, cli):
    hits = np.arange(100) % 2 == 0
    scored(data, "mine", hits)
    assert "--update" in cli("snapshot").err
    assert cli("snapshot", "--update").code == cli("snapshot").code == 0
    hits[1] = True
    scored(data, "mine", hits)
    moved = cli("snapshot")
    assert (moved.code, "50.0" in moved.out, "51.0" in moved.out) == (1, True, True)
    assert cli("snapshot", "--update").code == cli("snapshot").code == 0


def test_tolerances_are_stated_in_the_file_and_kept(data):
    scored(data, "mine", np.arange(100) < 50)
    harness.snapshot(update=True)
    scored(data, "mine", (np.arange(100) < 50) & (np.arange(100) > 0))
    edit(lambda document: document["tolerances"]["metrics"].update(accuracy=10))
    assert [move.what for move in harness.snapshot().moved] == ["output 0"]
    edit(lambda document: document["tolerances"].update(changed_answers=1))
    assert harness.snapshot().holds
    harness.snapshot(update=True)
    assert json.loads(FILE.read_text())["tolerances"]["metrics"] == {"accuracy": 10}


def test_missing_and_new_runs_fail(data, cli):
    old = scored(data, "old", np.ones(100))
    scored(data, "kept", np.ones(100))
    harness.snapshot(update=True)
    (old.folder / "run.json").unlink()
    scored(data, "new", np.ones(100))
    assert [move["now"] for move in cli("snapshot", "--json").json["moved"]] == ["missing", "present"]
    assert cli("snapshot", "--model", "kept").code == 0
    assert cli("snapshot", "--model", "nobody").code == 1
    harness.snapshot(update=True, model="new")
    assert [case["model"] for case in json.loads(FILE.read_text())["cases"].values()] == ["kept", "new", "old"]


def test_an_edited_model_is_run_again(data):
    Path("constant.py").write_text(MODEL)
    harness.run("constant.py:Constant", "indirect", data=data)
    harness.snapshot(update=True)
    before = sorted(Path("runs").iterdir())
    Path("constant.py").write_text(MODEL.replace("0.75", "0.751"))
    assert "output mean confidence" in {move.what for move in harness.snapshot().moved}
    assert sorted(Path("runs").iterdir()) == before


def test_a_run_is_repeated_in_its_own_precision(data, monkeypatch):
    Path("constant.py").write_text(MODEL)
    harness.run("constant.py:Constant", "indirect", data=data, precision="fp16")
    repeated, run = [], harness.run
    monkeypatch.setattr(harness, "run", lambda *args, **options: repeated.append(run(*args, **options)) or repeated[-1])
    harness.snapshot(update=True)
    assert [each.record.precision for each in repeated] == ["fp16"]


def test_a_damaged_or_newer_file_is_explained(data, cli):
    scored(data, "mine", np.ones(100))
    harness.snapshot(update=True)
    edit(lambda document: document["tolerances"].update(output=1))
    assert "unknown field `output`" in cli("snapshot").err
    edit(lambda document: document.update(format=2))
    assert "Upgrade" in cli("snapshot").err


def test_the_committed_snapshot_covers_all_that_is_registered():
    cases = json.loads(COMMITTED.read_text())["cases"].values()
    runnable = [entry for entry in registry.models().values() if not entry.name.endswith(":")]
    assert {(case["model"], case["benchmark"]) for case in cases} == {
        (entry.name, benchmark) for entry in runnable for benchmark in entry.benchmarks
    }
    assert {case["benchmark"] for case in cases} == set(registry.benchmarks())


@pytest.mark.slow
def test_the_committed_snapshot_holds():
    drift = harness.snapshot(COMMITTED)
    assert drift.holds, str(drift)


def break_the_metric(patch):
    patch.setattr("harness.metrics.answers.fold", lambda answer: len(answer) > 3)


def break_the_frame_sampling(patch):
    from harness.media import frames

    spread = frames.spread
    patch.setattr(frames, "spread", lambda *arguments: np.maximum(spread(*arguments) - 1, 0))


def break_the_prior(patch):
    from baselines.mfas import grid

    prior = grid.prior
    patch.setattr(grid, "prior", lambda *arguments: prior(*arguments).flip(0))


def stop_the_mask_growing(patch):
    from baselines.mfas import grid

    select = grid.select
    patch.setattr(grid, "select", lambda scores, k: select(scores, 0))


@pytest.mark.slow
@pytest.mark.parametrize("damage", [break_the_metric, break_the_frame_sampling, break_the_prior, stop_the_mask_growing])
def test_damage_is_noticed(damage, monkeypatch, cli):
    command = ("snapshot", "--file", COMMITTED, "--model", "mfas", "--benchmark", "egotaskqa")
    assert cli(*command).code == 0
    damage(monkeypatch)
    result = cli(*command)
    assert (result.code, "moved. If that is intended" in result.out) == (1, True)
