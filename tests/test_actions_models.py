"""The PNR, OSCC, LTA and AR models: parity with the official ones, and their behaviour in the engine."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import harness
from baselines.actions.resnet3d import SlowFast
from harness import registry
from harness.errors import HarnessError, UsageError
from harness.media.store import MediaStore
from harness.metrics.state_change import Change
from harness.samples import Query
from harness.settings import resolve
from tests import parity
from tests.test_actions_data import cases

ONE_EPOCH = {"epochs": 1}


def small(name, **assets):
    entry = registry.model(name)
    return entry.load()(resolve(entry.load().Settings, entry.small), assets).eval()


def official(case, model, tmp_path):
    """The model with a case's weights, and the case's input as frames [units, time, 3, height, width]."""
    taxonomy = {"verbs": list(map(str, range(115))), "nouns": list(map(str, range(478)))}
    (tmp_path / "fho_lta_taxonomy.json").write_text(json.dumps(taxonomy))
    weights = parity.build(case["weights"])
    weights |= {name: torch.zeros(spec["shape"]) for name, spec in case.get("buffers", {}).items()}
    loaded = parity.load_official(model, {f"model.{key}": weights[key] for key in weights}, tmp_path, data=tmp_path)
    (clips,) = parity.build(case["inputs"]).values()
    return loaded, {"frames": clips.flatten(0, -5).transpose(1, 2)}


def assert_matches(case, name, found):
    np.testing.assert_allclose(found.flatten(), case["outputs"][name]["values"], atol=1e-4, rtol=0)


@pytest.mark.slow
@torch.no_grad()
@pytest.mark.parametrize(
    ("name", "model", "logits", "features"),
    [
        ("pnr", "pnr-i3d", "logits", ("pnr", 683)),
        ("oscc", "oscc-i3d", "logits", ("lta", 127)),
        ("pnr_oscc_dual", "pnr-i3d", "keyframe_logits", None),
        ("pnr_oscc_dual", "oscc-i3d", "state_logits", None),
    ],
)
def test_i3d_parity(tmp_path, name, model, logits, features):
    case = parity.case(name)
    model, units = official(case, model, tmp_path)
    assert_matches(case, logits, model.logits([model.encode(units)], [Query()]))
    if features:
        task, step = features
        (tap,) = model.taps(task).values()
        assert_matches(case, f"features[:,:,::{step}]", tap.extract(units)[..., ::step])


@pytest.mark.slow
@torch.no_grad()
def test_recognition_parity(tmp_path):
    case = parity.case("ar")
    model, units = official(case, "ar-slowfast", tmp_path)
    logits = model.logits([model.encode(units)], [Query()])
    assert_matches(case, "verb_logits", logits[:, :115])
    assert_matches(case, "noun_logits[:,::4]", logits[:, 115::4])
    assert_matches(case, "features[:,::24]", model.taps("lta")["ar"].extract(units)[..., ::24])
    assert model.class_counts(model.state_dict()) == {"verb": 115, "noun": 478}


@pytest.mark.slow
@torch.no_grad()
def test_anticipation_parity(tmp_path):
    case = parity.case("lta")
    model, units = official(case, "lta-slowfast", tmp_path)
    features = model.encode({"lta": model.views["lta"].extract(units)})
    unwatched = torch.rand_like(features)
    logits = model.logits([[*unwatched, *features]], [Query()]).view(1, 20, 593)
    assert_matches(case, "verb_logits[:,:,::19]", logits[..., :115:19])
    assert_matches(case, "noun_logits[:,:,::53]", logits[..., 115::53])
    assert_matches(case, "features[:,:,::64]", model.tap_context(features.transpose(0, 1))[..., ::64])
    assert model.class_counts(model.state_dict()) == {"verb": 115, "noun": 478}


def test_an_official_recognition_checkpoint_gives_anticipation_its_whole_trunk_and_nothing_else():
    weights = {f"model.{name}": torch.empty(0) for name in parity.case("ar")["weights"]}
    trunk = SlowFast(8, (3, 4, 23, 3))
    assert set(registry.model("lta-slowfast").load().adapt(weights)) == set(trunk.state_dict(prefix="trunk."))


def test_an_official_checkpoint_runs_on_the_version_that_has_its_classes(workspace, tiny_data):
    data = shutil.copytree(tiny_data("ar") / "v2", workspace / "ego4d/v2").parent
    model = small("ar-slowfast", verb=5, noun=3)
    names = model.adapt({name: name for name in parity.case("ar")["weights"]})
    torch.save({names[name]: tensor for name, tensor in model.state_dict().items()}, "official.ckpt")
    with pytest.raises(HarnessError, match="5 verbs"):
        harness.run("ar-slowfast", "val", data=data, checkpoint="official.ckpt")
    annotations = shutil.copytree(data / "v2/annotations", data / "v1/annotations")
    (annotations / "fho_lta_taxonomy.json").write_text(json.dumps({"verbs": list("abcde"), "nouns": list("abc")}))
    assert harness.run("ar-slowfast", "val", data=data, checkpoint="official.ckpt").record.edition == "v1"


@cases("pnr")
def test_keyframe_scores_become_the_official_offsets(case):
    queries = [Query(frames=clip["parent_end_frame"] - clip["parent_start_frame"]) for clip in case["clips"]]
    predictions = small("pnr-i3d").decide(torch.tensor([clip["scores"] for clip in case["clips"]]), queries)
    assert [each.value for each in predictions] == [row["pnr_frame"] for row in case["expected"]["submission"]]


@cases("oscc")
def test_state_change_logits_become_the_official_verdicts(case):
    predictions = small("oscc-i3d").decide(torch.tensor(case["logits"]), [])
    assert [each.value for each in predictions] == [row["state_change"] for row in case["expected"]["submission"]]


@pytest.mark.parametrize(("keyframe", "label"), [(301, 0), (318, 0), (319, 1), (500, 15)])
def test_the_keyframe_label_is_the_nearest_sampled_frame(keyframe, label):
    # Frames 312, 324, ..., 492 are sampled.
    logits = torch.zeros(1, 16, requires_grad=True)
    small("pnr-i3d").criterion(logits, [Query(frames=192)], [Change(keyframe, 301, 30.0)]).backward()
    assert logits.grad.argmin() == label


def test_candidates_follow_the_softmax_and_depend_on_the_seed_alone():
    model = small("lta-slowfast", verb=2, noun=3)
    logits = torch.tensor([0.8, 0.2, 0.1, 0.0001, 0.9]).log().repeat(50, 20)
    queries = [Query(seed=seed) for seed in range(50)]
    drawn = model.decide(logits, queries)
    assert np.mean(np.array([each.value["verb"] for each in drawn]) == 0) == pytest.approx(0.8, abs=0.02)
    assert np.mean(np.array([each.value["noun"] for each in drawn]) == 2) == pytest.approx(0.9, abs=0.02)
    assert model.decide(logits[:1] + 1e-6 * torch.arange(100).cos(), queries[7:8]) == drawn[7:8] != drawn[8:9]


def test_fixed_positions(workspace, tiny_data):
    for settings, position in (({}, 0.5), ({"position": 7 / 16}, 7 / 16)):
        run = harness.run("pnr-center", "test", data=tiny_data("pnr"), settings=settings)
        assert [line.prediction for line in run.lines] == [position * row.query.frames for row in run.rows]


def test_most_likely_repeats_the_commonest_labels_in_order(workspace, tiny_data):
    data = tiny_data("lta")
    actions = json.loads((data / "v2/annotations/fho_lta_train.json").read_text())["clips"]
    prediction = harness.run("lta-most-likely", "val", data=data).lines[0].prediction
    counts = np.bincount([action["verb_label"] for action in actions])
    assert [counts[row[0]] for row in prediction["verb"][:4]] == sorted(counts, reverse=True)
    assert all(row == row[:1] * 20 for row in prediction["verb"] + prediction["noun"])


def test_anticipation_takes_the_recognisers_trunk_and_keeps_it_frozen(workspace, tiny_data):
    data, settings = tiny_data("lta"), {"trunk": "ar-slowfast", **ONE_EPOCH}
    with pytest.raises(HarnessError, match="harness train --model ar-slowfast"):
        harness.train("lta-slowfast", "train", data=data, settings=settings)
    checkpoint = harness.train("ar-slowfast", "train", data=data, settings=ONE_EPOCH)
    recogniser = load_file(checkpoint.path)
    trunk = [name for name in recogniser if name.startswith("trunk.")]
    assert any("running_mean" in name for name in trunk)
    for start in ({"settings": settings}, {"settings": ONE_EPOCH, "init": checkpoint}):
        forecaster = load_file(harness.train("lta-slowfast", "train", data=data, **start).path)
        assert all(torch.equal(forecaster[name], recogniser[name]) for name in trunk)
    with pytest.raises(UsageError, match="trained with width=8"):
        harness.train("lta-slowfast", "train", data=data, settings={**settings, "width": 16})


def test_the_full_recogniser_does_not_train_from_scratch_unasked(workspace, tiny_data):
    with pytest.raises(UsageError, match="Kinetics"):
        harness.train("ar-slowfast", "train", data=tiny_data("ar"), settings={"depths": "3,4,23,3"})


def test_each_action_is_read_once_and_candidates_do_not_depend_on_the_batch(workspace, tiny_data, monkeypatch):
    data, loaded, decode = shutil.copytree(tiny_data("lta"), "copy"), [], MediaStore.decode
    monkeypatch.setattr(MediaStore, "decode", lambda *arguments: loaded.append(arguments[1:]) or decode(*arguments))
    checkpoint = harness.train("lta-slowfast", "train", data=data, settings={"epochs": 3, "draws": 0})
    runs = [
        harness.run("lta-slowfast", "test", data=data, checkpoint=checkpoint, batch_size=size, runs=f"runs{size}")
        for size in (1, 3)
    ]
    # Three splits of two clips, each with two windows over nine actions.
    assert len(loaded) == len(set(loaded)) == 3 * 2 * 9
    assert runs[0].lines == runs[1].lines
