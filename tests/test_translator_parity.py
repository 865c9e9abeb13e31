"""The translators compute what the released code does, from its weights and through the loader that users call."""

import json

import pytest
import torch

import harness
from tests import parity

VARIANTS = {
    "egot2s_ttm_3task": "translator-ttm",
    "egot2s_ttm_2task": "translator-ttm-2task",
    "egot2s_pnr_2task": "translator-pnr",
    "egot2s_pnr_2task_prenorm": "translator-pnr-prenorm",
    "egot2s_pnr_3task": "translator-pnr-3task",
    "egot2s_lta_2task": "translator-lta",
    "egot2s_lta_4task": "translator-lta-4task",
}


def official_weights(case):
    """As the released files have them: with the fixed tables, under Lightning's prefix."""
    tables = {key: torch.zeros(buffer["shape"]) for key, buffer in case.get("buffers", {}).items()}
    weights = parity.build(case["weights"]) | tables
    return {f"model.{key}": tensor for key, tensor in weights.items()} | {"criterion.weight": torch.ones(2)}


def tap_inputs(view, inputs):
    """The case's tensors as a batch of units for one task model."""
    if view.endswith("/asd"):
        return {"faces": inputs["faces"], "mfcc": inputs["mfcc"]}
    if "video" in inputs:
        return {"faces": inputs["video"]}
    frames = inputs["frames"] if "i3d" in view else inputs.get("clips", inputs.get("clip"))
    return {"frames": frames.flatten(0, -5).transpose(1, 2)}


@pytest.mark.slow
@pytest.mark.parametrize("name", VARIANTS)
def test_parity(name, tmp_path):
    case = parity.case(name)
    taxonomy = {"verbs": list(map(str, range(115))), "nouns": list(map(str, range(478)))}
    (tmp_path / "fho_lta_taxonomy.json").write_text(json.dumps(taxonomy))
    model = parity.load_official(VARIANTS[name], official_weights(case), tmp_path, data=tmp_path)
    assert model.class_counts(model.state_dict()) == ({"verb": 115, "noun": 478} if "lta" in name else {})

    inputs = parity.build(case["inputs"])
    with torch.no_grad():
        units = model.encode({view: tap.extract(tap_inputs(view, inputs)) for view, tap in model.views.items()})
        logits = model.logits([units] if "lta" in name else [[unit] for unit in units])

    expected = parity.build(case["outputs"])
    if "lta" in name:
        verbs, nouns = logits.reshape(1, 20, -1).split([115, 478], -1)
        found = {"verb_logits[:,:,::19]": verbs[:, :, ::19], "noun_logits[:,:,::53]": nouns[:, :, ::53]}
    else:
        found = {"logits": logits.reshape(expected["logits"].shape)}
    for key, values in found.items():
        torch.testing.assert_close(values, expected[key], atol=1e-4, rtol=0)


@pytest.mark.slow
def test_an_official_file_needs_no_other_checkpoint(tiny_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = tiny_data("ttm")
    torch.save({"state_dict": official_weights(parity.case("egot2s_ttm_3task"))}, "released.ckpt")
    run = harness.run("translator-ttm", "test", checkpoint="released.ckpt", data=data)
    assert harness.validate(harness.export(run, "submit.json").path, "ttm", data=data).valid
    tuned = harness.train("translator-ttm", init="released.ckpt", data=data, settings={"epochs": 1})
    assert tuned.info.assets["task_models"]["asd-talknet"]["settings"]["released"]
