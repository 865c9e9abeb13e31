"""Damaged videos, bad checkpoints, full disks and stale results."""

import argparse
import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace

import harness
from harness import registry
from harness.benchmarks.egotaskqa import EgoTaskQA
from harness.engine.weights import read_weights
from harness.media.cache import Cache
from harness.runs.record import Run
from tests import parity

TOY = "toy.py:Toy"
RUN = ("run", "--model", TOY, "--split", "indirect", "--json")


@pytest.fixture
def trained(egotaskqa):
    return harness.train(TOY, "indirect")


@pytest.fixture
def video(egotaskqa):
    """One of the two clips of the test split."""
    return egotaskqa / "qa_videos/demo-002|P1|0|40.mp4"


def configure(line):
    Path("harness.toml").write_text(f"{line}\n{Path('harness.toml').read_text()}")


def predictions_in(runs="runs"):
    (path,) = Path(runs).glob("*/predictions.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("damage", [None, "damaged.mp4", "truncated_clean.mp4", "zero_bytes.mp4"])
def test_a_bad_video_is_named_and_blocks_the_score_until_it_is_mended(damage, trained, video, cli):
    expected = harness.run(TOY, "indirect", checkpoint=trained, runs="intact")
    video.rename("intact.mp4")
    if damage:
        shutil.copy(parity.DATA / "awkward" / damage, video)
    checked = cli("check", "--benchmark", "egotaskqa")
    assert checked.code == 1
    assert str(video) in checked.out

    failed = cli(*RUN)
    assert (failed.code, failed.out) == (1, "")
    assert str(video) in failed.err
    assert len(predictions_in()) == 7
    (folder,) = Path("runs").glob("Toy-*")
    assert (Run.open(folder).record.status, Run.open(folder).metrics) == ("failed", {})

    Path("intact.mp4").replace(video)
    mended = cli(*RUN)
    assert "7 of 14 predictions are there" in mended.err
    assert Run.open(mended.json["run"]).lines == expected.lines


def test_unreadable_samples_count_as_wrong_only_on_request(trained, video, cli):
    video.unlink()
    result = cli(*RUN, "--unreadable-as-wrong").json
    run = Run.open(result["run"])
    right = sum(line.prediction == row.target["text"] for line, row in zip(run.lines, run.rows, strict=True))
    assert (result["n"], result["unreadable"], result["metrics"]["accuracy"]) == (14, 7, 100 * right / 14)
    assert "Unreadable samples are scored as wrong" in cli("table").out
    assert cli(*RUN).code == 1


def test_a_submission_cannot_do_without_unreadable_samples(trained, video, cli, monkeypatch):
    read = EgoTaskQA.read
    monkeypatch.setattr(EgoTaskQA, "read", lambda *given: [replace(each, target=None) for each in read(*given)])
    video.unlink()
    result = cli(*RUN, "--unreadable-as-wrong")
    assert result.code == 1
    assert "no submission" in result.err
    assert "--unreadable-as-wrong" not in result.err


def test_a_stop_during_validation_saves_at_once(trained, cli, monkeypatch):
    toy, batches = registry.model(TOY).load(), []
    predict = toy.predict

    def signalled(*arguments):
        batches.append(signal.raise_signal(signal.SIGTERM))
        return predict(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(toy, "predict", signalled)
        with pytest.raises(harness.HarnessError, match="Stopped at step 5 and saved"):
            harness.train(TOY, "indirect", runs="stopped")
    assert len(batches) == 1
    assert "Not resuming" in cli("train", *RUN[1:], "--runs", "stopped", "--set", "epochs=1").err
    resumed = harness.train(TOY, "indirect", runs="stopped")
    torch.testing.assert_close(read_weights(resumed.path), read_weights(trained.path), atol=0, rtol=0)


def test_a_death_at_any_rename_loses_nothing_and_leaves_nothing(egotaskqa, monkeypatch):
    """Every file is written by a rename, so these are all the states that a kill can leave on disk."""

    def job(runs):
        checkpoint = harness.train(TOY, "indirect", settings={"epochs": 2}, runs=runs)
        return checkpoint.path, harness.run(TOY, "indirect", runs=runs).lines

    def die_at_zero(source, target):
        nonlocal left
        shutil.copy(source, source.with_name(".killed.tmp.pt"))
        rename(source, target)
        if (left := left - 1) == 0:
            raise SystemExit

    rename, (weights, lines) = Path.replace, job("whole")
    for moment in itertools.count(1):
        left = moment
        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(Path, "replace", die_at_zero)
            job(f"killed{moment}")
        if left:
            break
        resumed, again = job(f"killed{moment}")
        torch.testing.assert_close(read_weights(resumed), read_weights(weights), atol=0, rtol=0)
        assert again == lines
        left = {path.name for path in resumed.parent.iterdir()}
        assert left == {"model.safetensors", "history.jsonl", "asked.txt", "tensorboard"}
    assert moment > 10


def test_training_names_a_bad_video_before_its_first_step(egotaskqa, cli):
    (egotaskqa / "qa_videos/demo-000|P1|0|40.mp4").write_bytes(b"")
    result = cli("train", "--model", TOY, "--split", "indirect")
    assert result.code == 1
    assert "demo-000|P1|0|40.mp4" in result.err
    assert "epoch" not in result.err


@pytest.mark.slow
@pytest.mark.parametrize(("trouble", "message"), [("hang", "timed out after 30 s"), ("crash", "decoder crashed")])
def test_a_stuck_or_crashed_decoder_costs_one_video(trouble, message, trained, video, cli, monkeypatch):
    toy, troubled = registry.model(TOY).load(), registry.load_object("toy.py:Troubled")
    build = toy.__init__

    def build_troubled(self, *arguments):
        build(self, *arguments)
        self.views = {"frames": troubled(trouble=trouble)}

    monkeypatch.setattr(toy, "__init__", build_troubled)
    configure("decode_timeout = 30")
    result = cli(*RUN)
    assert result.code == 1
    assert f"{video}: " in result.err
    assert message in result.err
    assert len(predictions_in()) == 7


def test_a_frame_over_the_size_limit_is_refused(trained, monkeypatch, cli):
    monkeypatch.setattr("harness.media.video.MAX_PIXELS", 100)
    configure("workers = 0")
    assert "80x64 is over the limit" in cli(*RUN).err


def test_edited_predictions_are_not_taken_for_the_scored_ones(trained):
    folder = harness.run(TOY, "indirect").folder
    with (folder / "predictions.jsonl").open("a") as file:
        file.write('{"id": "x", "prediction": "yes"}\n')
    with pytest.raises(harness.HarnessError, match="was changed"):
        harness.compare(folder, folder)


class Explosive:
    def __reduce__(self):
        return Path("exploded").touch, ()


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path, ours: path.write_text("\n<!DOCTYPE html><p>Quota exceeded"), "is an HTML page"),
        (lambda path, ours: path.write_bytes(ours.read_bytes()[:-100]), "damaged or cut short"),
        (lambda path, ours: path.write_bytes(b""), "damaged, cut short or not a checkpoint"),
        (lambda path, ours: torch.save({"state_dict": Explosive()}, path), "would run code"),
        (lambda path, ours: torch.save({"epoch": 3}, path), "holds no weights"),
        (lambda path, ours: torch.save({"norm.weight": torch.ones(3)}, path), "towers.norm.weight is [3], not [64]"),
        (lambda path, ours: shutil.copy(ours, path), "is a checkpoint of Toy, not of mfas"),
        (lambda path, ours: None, "There is no checkpoint"),
    ],
)
def test_a_bad_checkpoint_is_refused_with_the_cause(write, message, trained, cli):
    write(Path("bad.pth"), trained.path)
    result = cli("run", "--model", "mfas", "--split", "indirect", "--checkpoint", "bad.pth")
    assert result.code == 1
    assert "bad.pth" in result.err
    assert message in result.err
    assert not Path("exploded").exists()
    assert not list(Path("runs").glob("mfas*"))


@pytest.mark.parametrize("zipped", [True, False])
def test_the_bookkeeping_in_official_files_is_passed_over(zipped, tmp_path):
    extras = {"args": argparse.Namespace(lr=1), "mAP": np.float64(0.5), "folder": tmp_path, "curve": np.ones(3)}
    others = {f"{kind}_state_dict": {"a": torch.ones(1)} for kind in ("optimizer", "lr_scheduler", "ema")}
    content = {**others, "state_dict": {"module.w": torch.ones(2)}, **extras}
    torch.save(content, tmp_path / "official.pth", _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(read_weights(tmp_path / "official.pth"), {"w": torch.ones(2)})


def test_a_full_disk_loses_nothing(trained, cli, monkeypatch):
    expected = harness.run(TOY, "indirect", checkpoint=trained, runs="roomy").lines
    harness.cache(clear=True)
    real_open, appends = Path.open, []

    def filling(path, mode="r", *arguments, **options):
        appends.extend([path] * ("a" in mode))
        if set(mode) & set("wa") and (len(appends) > 1 or "arrays" in path.parts):
            with real_open(path, "ab") as file:
                file.write(b'{"id": "3')
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real_open(path, mode, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", filling)
        result = cli(*RUN)
    assert result.code == 1
    assert "No space left on device" in result.err
    assert "cannot be written to" in result.err
    resumed = cli(*RUN)
    assert "5 of 14 predictions are there" in resumed.err
    assert Run.open(resumed.json["run"]).lines == expected


def test_half_written_cache_entries_are_decoded_again(trained):
    harness.cache(clear=True)
    expected = harness.run(TOY, "indirect").lines
    cut, zeroed = (path for path in harness.cache().folder.rglob("*") if path.is_file())
    cut.write_bytes(cut.read_bytes()[:100])
    zeroed.write_bytes(bytes(100) + zeroed.read_bytes()[100:])
    assert harness.run(TOY, "indirect", checkpoint=trained, runs="again").lines == expected


def test_the_cache_keeps_its_limit_and_evicts_only_what_the_job_has_not_used(tmp_path):
    earlier = Cache(tmp_path, 10_000)
    for key in ("aa", "bb", "cc"):
        earlier.put(key, np.zeros(3000, np.uint8))
        os.utime(earlier.folder / key / key, (1, 1))
    cache = Cache(tmp_path, 10_000)
    assert cache.get("aa") is not None
    for key in ("dd", "ee", "ff"):
        cache.put(key, np.zeros(3000, np.uint8))
    assert [key for key in ("aa", "bb", "cc", "dd", "ee", "ff") if cache.touch(key)] == ["aa", "dd", "ee"]
    assert cache.usage()[1] <= 10_000


def test_nothing_is_written_into_the_data_folder(egotaskqa):
    def listing():
        return {path: path.stat().st_mtime_ns for path in (egotaskqa, *egotaskqa.rglob("*"))}

    before = listing()
    harness.train(TOY, "indirect")
    harness.run(TOY, "indirect", protocol="published")
    assert harness.check("egotaskqa").ok
    assert listing() == before


@pytest.mark.slow
def test_two_commands_in_one_workspace_make_one_run(trained):
    environment = os.environ | {"TOY_SLEEP": "1"}
    command = [sys.executable, "-m", "harness", *RUN]
    processes = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (json.loads(process.communicate()[0]) for process in processes)
    assert first == second
    assert len(predictions_in()) == 14


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cache_size = 3", "harness.toml: Object contains unknown field `cache_size`"),
        ("decode_timeout = inf", "decode_timeout"),
        ("[models.MFAS]\nepochs = 1", "did you mean [models.mfas] by [models.MFAS]?"),
        ("[models.mfas.egotaskq]\nepochs = 1", "did you mean [models.mfas.egotaskqa]"),
    ],
)
def test_a_wrong_configuration_is_named(text, message, egotaskqa, cli):
    Path("harness.toml").write_text(text)
    result = cli("train", "--model", "mfas", "--split", "indirect", "--data", egotaskqa)
    assert result.code == 1
    assert message in result.err


def test_a_fault_in_a_users_file_keeps_its_traceback(egotaskqa):
    Path("broken.py").write_text("import toy\n\nclass Broken(")
    with pytest.raises(SyntaxError) as caught:
        harness.run("broken.py:Broken", "indirect")
    assert (Path(caught.value.filename).name, caught.value.lineno) == ("broken.py", 3)
