"""Full-size models against what the official code computed, through the loader that users call."""

import shutil

import pytest
import torch

from harness.engine.models import model_on_benchmark
from harness.engine.runtime import Runtime
from harness.workspace import Config, Workspace
from tests import parity

pytestmark = pytest.mark.slow

CASES = [("mfas-released", "mfas"), ("egovlpv2", "egovlpv2")]


@pytest.fixture
def data(tiny_data, tmp_path):
    """With an answer list as long as the cases' heads."""
    folder = shutil.copytree(tiny_data("egotaskqa"), tmp_path / "data")
    (folder / "qa/direct/answer_set.txt").write_text("".join(f"answer {i}\n" for i in range(64)))
    return folder


def load(model, case, tmp_path, data):
    weights = {f"module.{name}": tensor for name, tensor in parity.build(case["weights"]).items()}
    return parity.load_official(model, weights, tmp_path, data=data, split="direct/test", tokenizer="words")


def logits(model, case):
    inputs = {name: tensor.to(model.device) for name, tensor in parity.build(case["inputs"]).items()}
    with torch.no_grad():
        # A batch of one clip would not take the compiled path.
        clip, *_ = model.towers.encode(inputs["video"].repeat(2 if model.device.type == "cuda" else 1, 1, 1, 1, 1))
        fused = model.towers([clip, clip], inputs["input_ids"], inputs["attention_mask"].bool())
        return model.head(fused.cls).float().cpu(), clip


@pytest.mark.parametrize(("name", "case"), CASES)
def test_logits_are_the_official_ones(name, case, tmp_path, data):
    case = parity.case(case)
    model, expected = load(name, case, tmp_path, data), parity.build(case["outputs"])
    found, clip = logits(model, case)
    torch.testing.assert_close(found, expected["logits"], atol=1e-4, rtol=0)
    if name == "mfas-released":
        selected = model.selection((clip, None)).sum((1, 2))
        assert selected.tolist() == expected["selected sub-patches per frame"].tolist()


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "case"), CASES)
def test_the_tuned_path_is_within_one_percent(name, case, tmp_path, data):
    case = parity.case(case)
    model, expected = load(name, case, tmp_path, data).cuda(), parity.build(case["outputs"])["logits"]
    with Runtime.start("cuda").computing():
        eager = logits(model, case)[0]
        model.compile_blocks()
        compiled = logits(model, case)[0]
    errors = [float((found - expected).norm() / expected.norm()) for found in (eager, compiled)]
    print(name, "relative error, eager and compiled:", errors)
    assert max(errors) < 0.01


def test_egovlp_starts_from_its_pretrained_file(tmp_path, data):
    case = parity.case("egovlp")
    weights = {f"module.{name}": tensor for name, tensor in parity.build(case["weights"]).items()}
    torch.save({"state_dict": weights}, tmp_path / "egovlp.pth")
    workspace = Workspace(tmp_path, Config(), tmp_path)
    source, _ = model_on_benchmark(workspace, "egovlp", None, "direct", "train", {"tokenizer": "words"}, data)
    towers = source.start(tmp_path / "egovlp.pth").model.eval().towers
    (tmp_path / "egovlp.pth").unlink()
    inputs, expected = parity.build(case["inputs"]), parity.build(case["outputs"])
    with torch.no_grad():
        video = towers.embed_video(inputs["video"])
        text = towers.embed_text(inputs["input_ids"], inputs["attention_mask"].bool())
    torch.testing.assert_close(video, expected["video_embedding"], atol=1e-4, rtol=0)
    torch.testing.assert_close(text, expected["text_embedding"], atol=1e-4, rtol=0)
