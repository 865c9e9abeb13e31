import os
import subprocess
import sys

import pytest

import harness


@pytest.mark.slow
def test_the_demo_ends_in_a_workspace_where_the_headline_command_works(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    printed = cli("demo").out
    for text in ("PPM", "Synthetic", "report.html", "cd demo && harness run --model mfas --split indirect"):
        assert text in printed
    monkeypatch.chdir("demo")
    scores = {
        model: cli("run", "--model", model, "--split", "indirect", "--json").json["metrics"]["accuracy"]
        for model in ("mfas", "bert", "most-likely")
    }
    assert scores["mfas"] > max(scores["bert"], scores["most-likely"]) + 40
    assert harness.run("mfas", "indirect").record.slices["change"]["accuracy"] > 80, "it needs the order of the frames"
    assert cli("compare", "mfas", "bert", "--json").json["comparisons"][0]["p_adjusted"] < 0.01


def test_the_demo_leaves_a_real_workspace_alone(tmp_path, cli):
    (tmp_path / "harness.toml").write_text('runs = "mine"\n')
    result = cli("demo", tmp_path)
    assert result.code == 1
    assert "already a workspace" in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["harness.toml"]
    assert "is a file" in cli("demo", tmp_path / "harness.toml").err


def test_synthetic_videos_do_not_depend_on_what_lies_in_memory(tmp_path):
    code = "import pathlib, sys; from harness.synthetic import egotaskqa as e; e.write(pathlib.Path(sys.argv[1]), True)"
    written = []
    for filler in ("1", "165"):
        subprocess.run([sys.executable, "-c", code, tmp_path / filler], env=os.environ | {"MALLOC_PERTURB_": filler})
        written.append([path.read_bytes() for path in sorted((tmp_path / filler).rglob("*.mp4"))])
    assert written[0]
    assert written[0] == written[1]
