"""What an earlier release stored still opens. Never regenerate these samples: add new ones beside them."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import harness
from harness.engine.checkpoint import Checkpoint
from harness.reporting.snapshot import Snapshot, case_of
from harness.runs.record import Run
from tests.parity import DATA

SAMPLES = DATA / "formats"


def test_a_run_and_a_snapshot_of_format_1(workspace):
    run = Run.open(shutil.copytree(SAMPLES / "run-1", "runs/old"))
    assert run.metrics == {"accuracy": pytest.approx(300 / 14)}
    assert list(run.predictions["prediction"][2:4]) == ["yes", "Wash bowl"]
    assert "21.43" in str(harness.table(cited=False))
    (committed,) = Snapshot.open(SAMPLES / "snapshot-1.json").cases.values()
    assert committed.scores == pytest.approx(case_of(run).scores, abs=1e-4)
    assert committed.outputs == pytest.approx(case_of(run).outputs, abs=1e-4)


def test_a_checkpoint_of_format_1_answers_as_it_did(workspace):
    checkpoint = Checkpoint.open(SAMPLES / "checkpoint-1.safetensors")
    assert (checkpoint.info.split, checkpoint.info.settings["batch_size"]) == ("indirect/train", 32)
    reply = harness.ask(DATA / "awkward/no_audio.mp4", "Is the other person present?", "mfas", checkpoint=checkpoint)
    assert (reply.answer, reply.confidence) == ("yes", pytest.approx(0.1394, abs=1e-3))


def test_a_newer_format_asks_for_an_upgrade(egotaskqa):
    def from_the_future(text):
        return json.dumps({"format": 99, "unheard_of": json.loads(text)})

    record = shutil.copytree(SAMPLES / "run-1", Path("future")) / "run.json"
    record.write_text(from_the_future(record.read_text()))
    Path("snapshot.json").write_text(from_the_future((SAMPLES / "snapshot-1.json").read_text()))
    with safe_open(SAMPLES / "checkpoint-1.safetensors", "pt") as file:
        metadata = {key: from_the_future(text) for key, text in file.metadata().items()}
    save_file(load_file(SAMPLES / "checkpoint-1.safetensors"), "future.safetensors", metadata)
    for attempt in (
        lambda: harness.compare("future", "future"),
        lambda: harness.snapshot("snapshot.json"),
        lambda: harness.run("mfas", "indirect", checkpoint="future.safetensors"),
    ):
        with pytest.raises(harness.HarnessError, match=r"has format 99.*Upgrade ego-harness"):
            attempt()
