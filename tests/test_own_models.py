"""A model in one file: the example, and what `check` says of faulty copies of it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness import registry
from harness.engine.conformance import check_model
from harness.engine.feed import Feed
from harness.engine.runtime import Runtime, seeded
from harness.media.store import MediaStore
from harness.model import Setup
from harness.workspace import Workspace

pytestmark = pytest.mark.usefixtures("workspace")

EXAMPLE = Path(__file__).parents[1] / "examples" / "qa_model.py"
VIDEO = "video = stack(encoded)[:, 0]"


def problems(data, right="", wrong=""):
    source = EXAMPLE.read_text()
    assert right in source
    Path("model.py").write_text(source.replace(right, wrong))
    cls = registry.model("model.py:WordsAndFrames").load()
    workspace = Workspace.open()
    benchmark = workspace.benchmark("qaego4d", data)
    setup = Setup(lambda: benchmark, "train", trained=None)
    with seeded(0):
        model = cls(cls.Settings(), cls.prepare(cls.Settings(), setup))
    findings = check_model(Feed(model, MediaStore(workspace), Runtime.start("cpu")), benchmark, setup.train)
    return {finding.name: finding.problem for finding in findings if finding.problem}


def test_the_example_is_short_and_sound(tiny_data):
    assert len(EXAMPLE.read_text().splitlines()) < 50
    assert problems(tiny_data("qaego4d")) == {}


@pytest.mark.parametrize(
    ("right", "wrong", "check", "message"),
    [
        (VIDEO, "video = stack(encoded)", "shapes", r"model.py, line 42, in logits: RuntimeError"),
        ("], dim=1))", "], dim=1))[:1]", "shapes", "one Prediction for each"),
        (VIDEO, f"{VIDEO}; video = nn.functional.dropout(video)", "repeatability", "On a second run"),
        (VIDEO, f"{VIDEO}; video = video - video.mean(0)", "batch independence", "Alone in its batch"),
        ("nn.EmbeddingBag(BUCKETS, width)", "nn.EmbeddingBag(BUCKETS, width).forward", "checkpoint", "Rebuilt"),
        ("], dim=1))", "], dim=1)).detach()", "gradients", "depends on no parameter"),
        (VIDEO, f"{VIDEO}; video = video + (0 * video).abs().sqrt()", "gradients", "not finite for picture"),
    ],
)
def test_each_fault_is_found_by_its_check(tiny_data, right, wrong, check, message):
    found = problems(tiny_data("qaego4d"), right, wrong)
    assert next(iter(found)) == check
    assert message in found[check]


def test_the_example_learns_a_users_own_table(tiny_data):
    data = tiny_data("qaego4d-closed")
    rows = harness.dataset("qaego4d-closed", "test", data=data)
    # The same videos are asked in two wordings, so that a few epochs suffice.
    lines = [
        f"{row['video']},{opening}{row['question']},{row['choices'][row['answer']]},{split}"
        for split, opening in (("train", ""), ("test", "What "))
        for row in rows
    ]
    Path("colours.csv").write_text("\n".join(["video,question,answer,split", *lines]))
    model = f"{EXAMPLE}:WordsAndFrames"
    harness.train(model, "train", benchmark="colours.csv", settings={"epochs": 40, "draws": 0})
    assert harness.run(model, "test", benchmark="colours.csv").metrics == {"accuracy": 100}


def test_an_installed_package_adds_a_model_by_its_entry_point():
    information = Path("site/mine-1.0.dist-info")
    information.mkdir(parents=True)
    (information / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (information / "entry_points.txt").write_text("[ego_harness.models]\nmine = my_package:MODELS\n")
    Path("site/my_package.py").write_text(
        "from harness.registry import ModelEntry\n"
        "MODELS = [ModelEntry('mine', 'my_model:Mine', 'My own model', {'egotaskqa': {}})]"
    )
    command = [sys.executable, "-c", "from harness.cli import main; main(['list', 'models'])"]
    listed = subprocess.run(command, env=os.environ | {"PYTHONPATH": "site"}, capture_output=True, text=True)
    assert "My own model" in listed.stdout, listed.stderr
