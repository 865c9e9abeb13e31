"""Task translators: frozen task models, cached features, ablations, sliding windows and a user's own task."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import harness
from baselines.translators.fusion import Fusion
from baselines.translators.settings import TranslatorSettings
from baselines.translators.sliding import Sliding
from harness import registry
from harness.errors import HarnessError, UsageError
from harness.media.frames import FrameNumbers, Frames
from harness.media.store import MediaStore
from harness.media.windows import ActionFrames
from harness.samples import Unit

EXAMPLE = Path(__file__).parents[1] / "examples" / "auxiliary_task.py"


@pytest.fixture
def train(workspace, tiny_data):
    def one_epoch(model, *, benchmark="pnr", init=None, **settings):
        return harness.train(model, data=tiny_data(benchmark), init=init, settings={"epochs": 1, **settings})

    return one_epoch


@pytest.fixture
def decoded(monkeypatch, tmp_path):
    """The units that are read from a video, starting with an empty cache."""
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    units, decode = [], MediaStore.decode

    def recording(store, view, unit, draw):
        units.append(unit)
        return decode(store, view, unit, draw)

    monkeypatch.setattr(MediaStore, "decode", recording)
    return units


def test_task_models_stay_frozen_and_their_features_are_computed_once(train, decoded, tiny_data):
    task_models = {name: load_file(train(name, draws=0).path) for name in ("pnr-i3d", "oscc-i3d")}
    decoded.clear()
    train("translator-pnr", draws=3, epochs=3)
    assert len({unit for unit in decoded if unit.start % 240 or unit.stop % 240}) > 2 * 4 + 4, "several crops each"

    decoded.clear()
    longer = train("translator-pnr", draws=3, epochs=4)
    alone = train("translator-pnr", draws=3, auxiliaries="")
    assert not decoded
    assert not any("oscc" in name for name in load_file(alone.path))
    weights = load_file(longer.path)
    for model, own in task_models.items():
        trunk = {name: tensor for name, tensor in own.items() if name.startswith("trunk.")}
        assert any("running_mean" in name for name in trunk)
        assert all(torch.equal(weights[f"experts.{model}.model.{name}"], tensor) for name, tensor in trunk.items())

    train("oscc-i3d", epochs=2)
    with pytest.raises(UsageError, match=r"(?s)several ways.*oscc-i3d=FILE"):
        train("translator-pnr")
    decoded.clear()
    train("translator-pnr", draws=3, auxiliaries=f"oscc-i3d={train('oscc-i3d', epochs=2).path}")
    assert decoded, "other weights give other features"


def test_a_checkpoint_carries_its_task_models(train, tiny_data):
    folders = [train(name).path.parent for name in ("pnr-i3d", "oscc-i3d")]
    first = train("translator-pnr")
    for folder in folders:
        shutil.rmtree(folder)
    assert harness.run("translator-pnr", "val", data=tiny_data("pnr")).record.n == 4
    before, after = (load_file(each.path) for each in (first, train("translator-pnr", init=first)))
    assert {name.partition(".")[0] for name in before if not torch.equal(before[name], after[name])} == {"fusion"}


def test_a_users_own_task_becomes_an_auxiliary(train, tiny_data):
    own = f"{EXAMPLE}:EarlyNet"
    train(own)
    assert "accuracy" in harness.run(own, "val", data=tiny_data("pnr")).metrics
    train("pnr-i3d")
    trained = train("translator-pnr", auxiliaries=own)
    assert load_file(trained.path)["fusion.streams.EarlyNet/early/0.projection.weight"].shape == (32, 16)
    assert harness.run("translator-pnr", "val", data=tiny_data("pnr")).metrics["error_s"] >= 0


@pytest.mark.parametrize("remedy", ["--set", "harness.toml", "moved"])
def test_a_checkpoint_from_elsewhere_runs_no_file_that_the_user_has_not_named(train, tiny_data, cli, remedy):
    shutil.copy(EXAMPLE, "own.py")
    train("own.py:EarlyNet")
    train("pnr-i3d")
    checkpoint = shutil.copy(train("translator-pnr", auxiliaries="own.py:EarlyNet").path, "received.safetensors")
    Path("own.py").write_text(f"{EXAMPLE.read_text()}\nopen('imported', 'w').close()\n")
    run = "run", "--model", "translator-pnr", "--split", "val", "--data", tiny_data("pnr"), "--checkpoint", checkpoint

    for refused in (cli(*run), cli(*run, "--set", "primary=pnr-i3d")):
        assert refused.code == 1
        assert "--set auxiliaries=own.py:EarlyNet" in refused.err
    assert not Path("imported").exists()

    if remedy == "harness.toml":
        config, table = Path("harness.toml"), "[models.translator-pnr]\n"
        config.write_text(config.read_text().replace(table, f'{table}auxiliaries = ["own.py:EarlyNet"]\n'))
        assert cli(*run).code == 0
    else:
        file = shutil.move("own.py", "moved.py") if remedy == "moved" else "own.py"
        assert cli(*run, "--set", f"auxiliaries={file}:EarlyNet").code == 0
    assert Path("imported").exists()


def test_a_primary_of_another_taxonomy_is_refused(workspace, tiny_data):
    data = shutil.copytree(tiny_data("lta") / "v2", workspace / "ego4d/v2").parent
    older = shutil.copytree(data / "v2/annotations", data / "v1/annotations")
    (older / "fho_lta_taxonomy.json").write_text(json.dumps({"verbs": list("abcde"), "nouns": list("abc")}))
    primary = harness.train("lta-slowfast", data=data, edition="v1", settings={"epochs": 1})
    alone = {"epochs": 1, "auxiliaries": ""}
    first = harness.train("translator-lta", data=data, edition="v1", settings=alone)
    with pytest.raises(harness.HarnessError, match="train --model lta-slowfast --split train --edition v2"):
        harness.train("translator-lta", data=data, settings=alone)
    for init, named in ((None, {"primary": f"lta-slowfast={primary.path}"}), (first, {})):
        with pytest.raises(UsageError, match="other classes than lta has in v2"):
            harness.train("translator-lta", data=data, init=init, settings=alone | named)


def test_a_short_sighted_model_slides_over_the_whole_window(train, monkeypatch):
    train("pnr-i3d")
    train("ar-slowfast", benchmark="ar", span=64)
    lengths, forward = set(), Fusion.forward

    def recording(fusion, features):
        lengths.update(len(rows) for rows in features["ar-slowfast/ar/0"])
        return forward(fusion, features)

    monkeypatch.setattr(Fusion, "forward", recording)
    train("translator-pnr", auxiliaries="ar-slowfast", draws=0)
    assert lengths == {1}
    train("translator-pnr", auxiliaries="ar-slowfast", draws=0, sliding="ar-slowfast", stride=44)
    assert max(lengths) == 5


def test_the_papers_example_of_resampling():
    """A model of 8 s at 2 frames a second, on 16 s of video."""
    view = Sliding(FrameNumbers(Frames(count=16)), span=240, stride=120)
    unit = Unit(Path("clip.mp4"), 300, 780)
    assert [(window.start, window.stop) for window in view.windows(unit)] == [(300, 540), (420, 660), (540, 780)]
    assert (np.diff(view.load(unit, None)) == 15).all()


@given(st.integers(1, 500), st.integers(1, 100), st.integers(1, 100))
def test_windows_cover_the_unit_and_nothing_else(length, span, stride):
    windows = Sliding(ActionFrames(), span, min(stride, span)).windows(Unit(Path("clip.mp4"), 7, 7 + length))
    assert {frame for window in windows for frame in range(window.start, window.stop)} == set(range(7, 7 + length))
    assert {window.stop - window.start for window in windows} == {min(span, length)}
    assert len(set(windows)) == len(windows)


@pytest.mark.parametrize("variant", [{}, {"prenorm": True}, {"positions": 1, "sinusoid": True}])
def test_padding_changes_no_logit(variant):
    torch.manual_seed(0)
    fusion = Fusion({"a": 3, "b": 5}, 2, TranslatorSettings(dim=16, layers=2, heads=2, **variant)).eval()
    features = {"a": [torch.randn(n, 3) for n in (2, 40, 9)], "b": [torch.randn(n, 5) for n in (7, 1, 9)]}
    with torch.no_grad():
        alone = [fusion({name: rows[i : i + 1] for name, rows in features.items()}) for i in range(3)]
        torch.testing.assert_close(fusion(features), torch.cat(alone))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "harness train --model pnr-i3d"),
        ({"auxiliaries": "pnr-i3d"}, "each task model once"),
        ({"sliding": "ar-slowfast"}, "not among"),
        ({"primary": "oscc-i3d", "auxiliaries": ""}, "not a model for pnr"),
        ({"auxiliaries": "a.py:Net,b.py:Net"}, "different names"),
        ({"primary": "pnr-i3e"}, "Did you mean 'pnr-i3d'"),
        ({"primary": "pnr-center", "auxiliaries": ""}, "cannot be a task model"),
    ],
)
def test_a_wrong_configuration_is_explained(train, settings, words):
    with pytest.raises(HarnessError, match=words):
        train("translator-pnr", **settings)


@pytest.mark.slow
@pytest.mark.parametrize(("benchmark", "margin"), [("ttm", 5), ("pnr", 0.2), ("lta", 0.05)])
def test_auxiliaries_help_in_the_demo(benchmark, margin, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    demo = harness.demo(tmp_path / "demo", benchmark=benchmark)
    runs = [run for run in demo.runs if run.record.model == f"translator-{benchmark}"]
    metric = registry.benchmark(benchmark).load().metrics("default")[0]
    scores = {bool(run.record.settings["auxiliaries"]): run.metrics[metric.name] for run in runs if run.metrics}
    assert (scores[True] - scores[False]) * (1 if metric.higher_is_better else -1) > margin
    (submission,) = (path for path in demo.submissions if "translator" in path.name)
    assert harness.validate(submission, benchmark, data=runs[0].record.data).valid
