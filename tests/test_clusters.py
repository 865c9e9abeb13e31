"""Kills and ranks, with real processes."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import harness
from harness.engine.weights import read_weights
from harness.runs.record import Run

pytestmark = pytest.mark.slow

TOY = "toy.py:Toy"
HARNESS = [sys.executable, "-m", "harness"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


@pytest.fixture
def trained(egotaskqa):
    """A checkpoint, and a test split of 331 questions: a prime number of them."""
    path = egotaskqa / "qa/indirect/test_qas.json"
    questions = json.loads(path.read_text())
    clips = [question["interval"] for question in json.loads((egotaskqa / "qa/indirect/train_qas.json").read_text())]
    more = [
        {"question_id": 1000 + i, "question": f"What is {i}?", "interval": clips[i % len(clips)]} for i in range(331)
    ]
    path.write_text(json.dumps([questions[i % 14] | changed for i, changed in enumerate(more)]))
    return harness.train(TOY, "indirect")


def run_command(checkpoint, runs):
    return [
        "run",
        "--model",
        TOY,
        "--split",
        "indirect",
        "--checkpoint",
        str(checkpoint.path),
        "--runs",
        runs,
        "--json",
    ]


def start(command, **environment):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen(command, env=os.environ | environment, **options)


def finish(process):
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    return out


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)


def saved_lines(runs):
    return sum(path.read_bytes().count(b"\n") for path in Path(runs).glob("*/predictions.jsonl"))


def test_a_run_killed_20_times_ends_with_the_same_predictions(trained):
    expected = harness.run(TOY, "indirect")
    rng, command = random.Random(0), [*HARNESS, *run_command(trained, "killed")]
    # The last kill leaves a second of work, so that a busy machine cannot finish the run first.
    for lines in [0, *sorted(rng.sample(range(1, 250), 19))]:
        process = start(command, TOY_SLEEP="0.07")
        wait_until(
            lambda lines=lines: list(Path("killed").glob("*/run.json")) and saved_lines("killed") >= lines, process
        )
        time.sleep(rng.uniform(0, 0.07))
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    process = start(command)
    out, err = process.communicate()
    assert "Resuming" in err
    assert Run.open(json.loads(out)["run"]).lines == expected.lines


TRAIN = ["train", "--model", TOY, "--split", "indirect", "--set", "epochs=8", "--json"]


def epochs_saved(runs):
    return sum(path.read_bytes().count(b"\n") for path in Path(runs).glob("checkpoints/*/history.jsonl"))


def test_a_training_killed_5_times_and_stopped_once_ends_with_the_same_weights(egotaskqa):
    expected = harness.train(TOY, "indirect", settings={"epochs": 8})
    rng, command = random.Random(0), [*HARNESS, *TRAIN, "--runs", "killed"]
    for epoch in range(1, 7):
        before = epochs_saved("killed")
        process = start(command, TOY_SLEEP="0.04")
        wait_until(lambda before=before: epochs_saved("killed") > before, process)
        time.sleep(0.2 if epoch == 3 else rng.uniform(0, 0.6))
        os.killpg(process.pid, signal.SIGTERM if epoch == 3 else signal.SIGKILL)
        _, err = process.communicate()
        assert ("and saved" in err) == (epoch == 3)
    resumed = Path(json.loads(finish(start(command)))["checkpoint"])
    torch.testing.assert_close(read_weights(resumed), read_weights(expected.path), atol=0, rtol=0)
    history = [json.loads(line) for line in resumed.with_name("history.jsonl").read_text().splitlines()]
    assert [epoch["loss"] for epoch in history] == list(expected.history["loss"])


def test_any_number_of_ranks_gives_the_same_predictions(trained):
    expected = harness.run(TOY, "indirect").lines
    for ranks in ("2", "3"):
        out = finish(start([*HARNESS, *run_command(trained, ranks), "--gpus", ranks, "--device", "cpu"]))
        assert Run.open(json.loads(out)["run"]).lines == expected

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    meeting = ["--nnodes", "2", "--master-addr", "127.0.0.1", "--master-port", port]
    command = ["-m", "harness", *run_command(trained, "nodes"), "--device", "cpu"]
    nodes = [start([*TORCHRUN, *meeting, "--node-rank", node, *command], GLOO_SOCKET_IFNAME="lo") for node in "01"]
    first, second = map(finish, nodes)
    assert second == ""
    assert Run.open(json.loads(first)["run"]).lines == expected


def test_a_run_whose_rank_was_killed_resumes_on_another_number_of_ranks(trained):
    expected = harness.run(TOY, "indirect").lines
    command = [*HARNESS, *run_command(trained, "ranks"), "--device", "cpu", "--gpus"]
    process = start([*command, "3"], TOY_DIE="1:12")
    out, _ = process.communicate(timeout=600)
    assert (process.returncode, out) == (1, "")
    process = start([*command, "2"])
    out, err = process.communicate(timeout=600)
    assert "Resuming" in err
    assert Run.open(json.loads(out)["run"]).lines == expected


def test_two_ranks_train_as_one_does(egotaskqa):
    expected = harness.train(TOY, "indirect", settings={"epochs": 8})
    out = finish(start([*HARNESS, *TRAIN, "--runs", "two", "--gpus", "2", "--device", "cpu"]))
    found = read_weights(Path(json.loads(out)["checkpoint"]))
    torch.testing.assert_close(found, read_weights(expected.path), atol=1e-4, rtol=1e-3)


def test_ranks_validate_the_model_that_is_saved(egotaskqa):
    command = ["train", "--model", "toy.py:Normed", "--split", "indirect", "--gpus", "2", "--device", "cpu"]
    finish(start([*HARNESS, *command]))
    assert Path("validated-0").read_text() == Path("validated-1").read_text()


def test_ranks_save_when_their_launcher_is_told_to_stop(egotaskqa):
    process = start([*HARNESS, *TRAIN, "--gpus", "2", "--device", "cpu"], TOY_SLEEP="0.2")
    wait_until(lambda: epochs_saved("runs"), process)
    process.terminate()
    out, err = process.communicate(timeout=600)
    assert (process.returncode, out) == (1, "")
    assert "and saved" in err
    assert "Traceback" not in err
    resumed = harness.train(TOY, "indirect", settings={"epochs": 8})
    assert resumed.history["step"].tolist() == list(range(5, 41, 5))
