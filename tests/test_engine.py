"""The loops' promises: shared work is done once, and memory, overflow and settings never change a result."""

import gc
import json
import math
import random
import signal
import sys
import types
import weakref
from collections import Counter
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness import registry
from harness.engine.batches import Curriculum
from harness.engine.evaluate import Evaluator, plan_jobs, share_of
from harness.engine.feed import Feed
from harness.engine.optimise import learning_rate
from harness.engine.runtime import Runtime
from harness.engine.weights import read_weights
from harness.media.store import MediaStore
from harness.media.view import View
from harness.metrics.base import Ratio
from harness.model import Model
from harness.samples import Prediction, Query, Sample, Unit
from harness.settings import Recipe, Settings
from harness.workspace import Config, Workspace

TOY = "toy.py:Toy"


class Start(View, frozen=True):
    """A unit's first frame number, one to three times: units of unlike shapes cannot share a batch."""

    decodes: ClassVar[bool] = False

    def load(self, unit, draw):
        return np.full(1 + unit.start % 3, unit.start)


class Echo(Model):
    def __init__(self):
        super().__init__(Settings(), {})
        self.views, self.encoded = {"start": Start()}, Counter()

    def encode(self, units):
        self.encoded.update(starts := units["start"][:, 0].tolist())
        return starts

    def predict(self, encoded, queries):
        return [Prediction(list(units)) for units in encoded]


def windows(starts):
    units = ([Unit(Path(f"video{start // 10}"), start) for start in each] for each in starts)
    return [Sample(str(id), tuple(each), Query(), None, "") for id, each in enumerate(units)]


STARTS = st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=4), min_size=1, max_size=30)


@given(STARTS, st.integers(1, 9))
def test_samples_that_share_several_units_encode_each_once(starts, batch_size):
    model, store = Echo(), MediaStore(Workspace(Path(), Config(), Path()))
    evaluator = Evaluator(Feed(model, store, Runtime.start("cpu")), batch_size)
    assert [prediction.value for prediction in evaluator.predict_all(windows(starts))] == starts
    assert model.encoded == Counter({start for each in starts for start in each})
    assert not evaluator._encodings
    assert not evaluator._inputs


@given(STARTS, st.integers(1, 9), st.integers(1, 5))
def test_ranks_divide_the_samples_and_never_a_unit(starts, batch_size, ranks):
    samples = windows(starts)
    jobs = plan_jobs(samples, batch_size)
    shares = [[sample for job in share_of(jobs, rank, ranks) for sample in job] for rank in range(ranks)]
    assert sorted(sample.id for share in shares for sample in share) == sorted(sample.id for sample in samples)
    units = [{unit for sample in share for unit in sample.units} for share in shares]
    assert sum(map(len, units)) == len(set().union(*units))


def test_predictions_do_not_depend_on_order_or_on_the_cache(egotaskqa, cli):
    checkpoint = harness.train("mfas", "indirect", settings={"epochs": 1})
    assert harness.cache().entries > 0
    assert cli("cache", "--clear", "--json").json["entries"] == 0
    cold, warm = (harness.run("mfas", "indirect", checkpoint=checkpoint, runs=runs) for runs in ("cold", "warm"))
    assert cold.lines == warm.lines
    path = egotaskqa / "qa/indirect/test_qas.json"
    questions = json.loads(path.read_text())
    random.Random(0).shuffle(questions)
    path.write_text(json.dumps(questions))
    shuffled = harness.run("mfas", "indirect", checkpoint=checkpoint, runs="shuffled", batch_size=3)
    assert {line.id: line.prediction for line in shuffled.lines} == {line.id: line.prediction for line in cold.lines}


def test_run_prints_the_papers_table_and_one_json_document(egotaskqa, cli):
    table = cli("run", "--model", "most-likely", "--split", "indirect").out
    for text in ("multi-agent", "counterfactual", "binary", "all", "84-questions", "Synthetic data"):
        assert text in table
    document = cli("run", "--model", "most-likely", "--split", "indirect", "--json").json
    assert (document["n"], document["slices"]["binary"]["n"]) == (14, 4)
    assert document["metrics"] == json.loads(Path(document["run"], "run.json").read_text())["metrics"]


def test_run_takes_each_seed_and_asks_when_settings_differ(egotaskqa, cli):
    first, second = (harness.train(TOY, "indirect", seed=seed) for seed in (0, 1))
    assert not torch.equal(*(read_weights(each.path)["video.weight"] for each in (first, second)))
    result = cli("run", "--model", TOY, "--split", "indirect", "--json")
    assert [run["seed"] for run in result.json["runs"]] == [0, 1]
    assert str(second.path) in result.err

    harness.train(TOY, "indirect", settings={"frames": 3})
    ambiguous = cli("run", "--model", TOY, "--split", "indirect")
    assert ambiguous.code == 2
    assert "frames=2" in ambiguous.err
    assert "frames=3" in ambiguous.err
    assert harness.run(TOY, "indirect", settings={"frames": "3"}).record.settings["frames"] == 3
    assert "--set frames=4" in cli("run", "--model", TOY, "--split", "indirect", "--set", "frames=4").err


def test_training_keeps_the_epoch_that_validates_best(egotaskqa, monkeypatch):
    def train(epochs, **settings):
        return harness.train(
            TOY, "indirect", settings={"epochs": epochs, "schedule": "constant", "warmup": 0} | settings
        )

    after_three = train(3)
    kept = after_three.info.epoch
    assert after_three.history["metrics.accuracy"][kept - 1] == harness.run(TOY, "indirect/val").metrics["accuracy"]
    assert list(after_three.path.parent.glob("tensorboard/events.*"))

    scores = iter([10, 30, 20, 30, 20, 10, 20, 30, 40])
    monkeypatch.setattr(Ratio, "of_sums", lambda *_: next(scores))
    stopped = train(9, patience=3)
    assert (len(stopped.history), stopped.info.epoch, stopped.info.metrics) == (5, 4, {"accuracy": 30})
    torch.testing.assert_close(read_weights(stopped.path), read_weights(train(4).path), atol=0, rtol=0)


def test_the_api_leaves_the_callers_state_alone(egotaskqa):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return torch.get_rng_state().tolist(), random.getstate(), handlers, gc.get_threshold(), torch.is_grad_enabled()

    gc.set_threshold(700)
    before = state()
    harness.train(TOY, "indirect", settings={"epochs": np.int64(1)})
    harness.score(harness.run(TOY, "indirect"))
    assert state() == before


def test_the_schedule_is_the_official_one():
    from transformers import get_cosine_schedule_with_warmup

    optimizer = torch.optim.SGD([torch.zeros(1)], 2e-4)
    schedule = get_cosine_schedule_with_warmup(optimizer, 7, 70)
    for step in range(70):
        assert learning_rate(Recipe(learning_rate=2e-4), step, 7) == pytest.approx(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()


def test_each_epoch_holds_each_sample_once_and_draws_from_a_bounded_pool(egotaskqa):
    benchmark = Workspace.open().benchmark("egotaskqa")
    samples = benchmark.samples("indirect/train")
    encodings = {}
    for group in (1, 7):
        curriculum = Curriculum(benchmark, samples, Recipe(batch_size=7, draws=3, group=group), seed=0)
        epochs = [curriculum.batches(epoch) for epoch in range(5)]
        orders = [[example.sample.id for batch in batches for example in batch] for batches in epochs]
        assert all(sorted(order) == sorted(sample.id for sample in samples) for order in orders)
        assert orders[0] != orders[1]
        used = {request for batches in epochs for batch in batches for each in batch for request in each.requests}
        assert used == set(curriculum.pool())
        assert len(used) == 3 * len(samples) // 7
        encodings[group] = max(len({each.requests[0] for each in batch}) for batch in epochs[0])
    assert encodings[7] == 1 < encodings[1]


def patch_logits(monkeypatch, change):
    toy = registry.model(TOY).load()
    logits = toy.logits
    monkeypatch.setattr(toy, "logits", lambda self, *arguments: change(logits(self, *arguments)))


def test_running_out_of_memory_shrinks_the_batch_and_changes_nothing(egotaskqa, monkeypatch):
    expected = harness.train(TOY, "indirect", settings={"micro_batch_size": 2, "batch_size": 4})
    answers = [line.prediction for line in harness.run(TOY, "indirect").lines]
    room = 2

    failed = weakref.WeakSet()

    def cramped(logits):
        assert not failed, "the pass that ran out of memory still holds its tensors"
        if len(logits) > room:
            logits.cycle = logits
            failed.add(logits)
            raise torch.OutOfMemoryError
        return logits

    patch_logits(monkeypatch, cramped)
    squeezed = harness.train(TOY, "indirect", settings={"micro_batch_size": 4, "batch_size": 4}, runs="cramped")
    torch.testing.assert_close(read_weights(squeezed.path), read_weights(expected.path))
    assert [line.prediction for line in harness.run(TOY, "indirect", runs="cramped").lines] == answers
    room = 0
    with pytest.raises(harness.HarnessError, match="One sample does not fit"):
        harness.run(TOY, "indirect/val")
    monkeypatch.setattr(Model, "to", lambda *_: cramped(torch.ones(1)))
    with pytest.raises(harness.HarnessError, match="The model does not fit"):
        harness.run(TOY, "indirect/val")


def test_fp16_on_a_cpu_runs_an_lstm():
    with Runtime.start("cpu", "fp16").computing():
        assert torch.nn.LSTM(4, 4)(torch.ones(3, 2, 4))[0].isfinite().all()


def test_a_view_from_a_notebook_is_loaded_and_never_taken_for_an_earlier_one(workspace, monkeypatch):
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    for value in (1, 2):
        vars(notebook).update(View=View, np=np)
        exec(f"class Cell(View, frozen=True):\n def load(self, unit, draw): return np.array([{value}])", vars(notebook))
        assert MediaStore(Workspace.open()).load(notebook.Cell(), Unit(Path("a.mp4")), None) == [value]


def test_an_overflow_is_redone_in_float32_and_never_scored(egotaskqa, monkeypatch):
    harness.train(TOY, "indirect")
    expected = harness.run(TOY, "indirect")
    patch_logits(monkeypatch, lambda logits: logits * 1e9 / 1e9)
    half = harness.run(TOY, "indirect", precision="fp16")
    assert half.record.precision == "fp16"
    assert [line.prediction for line in half.lines] == [line.prediction for line in expected.lines]
    patch_logits(monkeypatch, lambda logits: logits * math.nan)
    with pytest.raises(harness.HarnessError, match="NaN or infinite in float32"):
        harness.run(TOY, "indirect/val", precision="fp16")
    with pytest.raises(harness.HarnessError, match="loss became NaN"):
        harness.train(TOY, "indirect", seed=1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("epoch=3", "Did you mean 'epochs'?"),
        ("epochs=three", "Expected `int`"),
        ("epochs=0", ">= 1"),
        ("learning_rate=inf", "finite"),
        ("optimizer=adamW2", "adamw"),
        ("heads=5", "multiple of heads"),
        ("epochs", "key=value"),
    ],
)
def test_a_mistyped_setting_is_named(setting, message, egotaskqa, cli):
    result = cli("train", "--model", "mfas", "--split", "indirect", "--set", setting)
    assert result.code == 2
    assert message in result.err
