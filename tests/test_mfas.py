"""The parts of MFAS that no parity case covers: the paper's own variant, initial values and starts."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import harness
from baselines.mfas import grid
from baselines.mfas.attention import divided_attention
from baselines.mfas.settings import FusionSettings
from baselines.mfas.towers import Fusion
from harness.engine.models import model_on_benchmark
from harness.engine.weights import read_weights
from harness.media.frames import Frames, spread
from harness.media.video import read_frames
from harness.samples import Unit
from harness.workspace import Workspace
from tests import parity

SMALL = {"frames": 3, "size": 48, "patch": 8, "width": 16, "heads": 2, "depth": 6, "fused": 4, "vocabulary": 20}


def test_the_prior_holds_every_cell_that_overlaps_the_region_of_eq_4():
    for side in (4, 6, 14):
        cells = itertools.product(range(side), repeat=2)
        expected = [row + 1 > side / 3 and side / 6 < column + 1 and column < 5 * side / 6 for row, column in cells]
        assert grid.prior(side).flatten().tolist() == expected
    assert grid.prior(14).nonzero()[[0, -1]].tolist() == [[4, 2], [13, 11]]


def test_eq_5_adds_the_two_streams_distributions():
    fine, coarse = torch.zeros(1, 1, 16), torch.tensor([[[0, math.log(3), 0, 0]]])
    fine[0, 0, 0] = math.log(5)
    expected = torch.full((4, 4), 1 / 20 + 1 / 24)
    expected[0, 0], expected[:2, 2:] = 5 / 20 + 1 / 24, 1 / 20 + 3 / 24
    torch.testing.assert_close(grid.merged_scores(fine, coarse).view(4, 4), expected)


@given(st.integers(0, 2**16), st.integers(0, 40))
def test_eq_6_follows_the_papers_algorithm(seed, k):
    scores = torch.randperm(5 * 196, generator=torch.Generator().manual_seed(seed)).view(5, 196).float()
    selected = {(row, column) for row in range(4, 14) for column in range(2, 12)}
    for frame, mask in zip(scores, grid.select(scores[None], k)[0], strict=True):
        best = {divmod(cell, 14) for cell in frame.argsort(descending=True)[:k].tolist()}
        selected |= {(r, c) for r, c in best if selected & {(r - 1, c), (r + 1, c), (r, c - 1), (r, c + 1)}}
        assert set(map(tuple, mask.nonzero().tolist())) == selected


@pytest.mark.parametrize("over_time", [False, True])
def test_divided_attention_is_full_attention_under_a_mask(over_time):
    torch.manual_seed(0)
    qkv, keep = torch.randn(2, 13, 3, 2, 4), torch.rand(2, 13) < 0.6
    keep[:, 0] = True
    group = torch.arange(12) % 4 if over_time else torch.arange(12) // 4
    allowed = F.pad(group[:, None] == group, (1, 0, 1, 0), value=True) & keep[:, None, None]
    expected = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4), allowed).transpose(1, 2).flatten(2)
    torch.testing.assert_close(divided_attention(qkv, 3, over_time, keep), expected)


def test_a_new_model_starts_as_a_vit_on_each_frame_that_ignores_the_question():
    towers = Fusion(FusionSettings(**SMALL)).eval()
    video = towers.video
    gates = [tensor for name, tensor in towers.named_parameters() if name.endswith("gate")]
    assert len(gates) == 8
    for tensor in (*gates, video.cls, video.time_position, video.coarse_to_fine, video.coarse_from_fine):
        assert not tensor.any()
    for block in (*video.blocks, *video.coarse_blocks):
        assert not block.time.qkv.weight.any()
        assert (block.time.out.weight == 1).all()
        assert not block.time(torch.randn(1, 13, 16), 3, None)[0].any()
    clips = towers.encode(torch.randn(1, 3, 3, 48, 48))
    first, second = towers(clips * 2, torch.randint(20, (2, 5)), torch.ones(2, 5, dtype=torch.bool)).cls
    torch.testing.assert_close(first, second)


@pytest.mark.parametrize(
    "change", [{"k": 0}, {"mask_time": False}, {"shift_scores": True}, {"ppm": False}, {"ps": False}, {"ha": False}]
)
def test_each_switch_changes_the_output(change):
    torch.manual_seed(0)
    paper, other = (Fusion(FusionSettings(**SMALL | {"k": 12} | each)).eval() for each in ({}, change))
    paper.video.open_gates()
    other.load_state_dict(paper.state_dict(), strict=False)
    frames, ids = torch.randn(1, 3, 3, 48, 48), torch.randint(20, (1, 5))
    outputs = [towers(towers.encode(frames), ids, ids >= 0).cls for towers in (paper, other)]
    assert (outputs[0] - outputs[1]).abs().max() > 1e-4


def started(model, init, **settings):
    return model_on_benchmark(Workspace.open(), model, None, "indirect", "train", settings)[0].start(init).model


def test_init_copies_the_blocks_and_stretches_the_time_embedding(egotaskqa):
    checkpoint = harness.train("egovlpv2", "indirect", settings={"epochs": 1})
    weights = read_weights(checkpoint.path)
    video = started("mfas", checkpoint.path, frames=7).towers.video
    assert torch.equal(video.coarse_blocks[0].expand.weight, weights["towers.video.blocks.0.expand.weight"])
    times = weights["towers.video.time_position"][0]
    torch.testing.assert_close(video.time_position[0, ::2], times)
    torch.testing.assert_close(video.time_position[0, 1], times[:2].mean(0))
    released = started("mfas-released", checkpoint.path).towers.video
    assert not torch.equal(released.coarse_blocks[0].expand.weight, released.blocks[0].expand.weight)
    with pytest.raises(harness.HarnessError, match=r"missing: towers\.video\.blocks"):
        started("mfas", checkpoint.path, depth=6)


def test_frames_are_the_official_ones():
    expected = [13, 40, 68, 95, 123, 150, 178, 205, 233, 261, 288, 316, 343, 371, 398, 426]
    assert spread(441, 16).tolist() == expected
    assert spread(5, 8).tolist() == [0, 0, 1, 1, 2, 3, 3, 4]
    draws = np.array([spread(64, 16, np.random.default_rng(seed)) for seed in range(50)]) - np.arange(0, 64, 4)
    assert set(draws.flat) == {0, 1, 2}


@pytest.mark.parametrize("name", ["no_audio.mp4", "odd_size.mp4", "five_frames.mp4"])
def test_pixels_are_those_of_the_official_transform(name):
    unit, view = Unit(parity.DATA / "awkward" / name), Frames()
    indices = view.indices(unit, None)
    pictures = dict(read_frames(unit.path, indices))
    video = torch.from_numpy(np.stack([pictures[i] for i in indices])).permute(0, 3, 1, 2) / 255
    width = int(256 * video.shape[3] / video.shape[2])
    left = round((width - 256) / 2)
    square = F.interpolate(video, (256, width), mode="bilinear")[..., left : left + 256]
    mean, std = torch.tensor([view.mean, view.std])[..., None, None]
    expected = (F.interpolate(square, (224, 224), mode="bilinear") - mean) / std
    torch.testing.assert_close(view.finish(torch.from_numpy(view.load(unit, None))), expected, atol=2e-4, rtol=0)


def test_ask_answers_and_draws_the_selection(egotaskqa, cli):
    harness.train("mfas", "indirect", settings={"epochs": 1})
    run = harness.run("mfas", "indirect")
    sample = Workspace.open().benchmark("egotaskqa").samples("indirect/test")[0]
    reply = cli("ask", sample.units[0].path, sample.query.text, "--model", "mfas", "--picture", "seen.png", "--json")
    assert reply.json == {"answer": run.lines[0].prediction, "confidence": pytest.approx(run.lines[0].confidence, 1e-4)}
    assert (egotaskqa.parents[1] / "seen.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.hub
def test_full_size_mfas_takes_a_step_from_the_real_vit_and_roberta(egotaskqa):
    from transformers import AutoModel

    (egotaskqa.parents[1] / "harness.toml").write_text('[data]\negotaskqa = "data/egotaskqa"\n')
    towers = started("mfas", "imagenet", frames=1, ppm=False).towers.eval()
    frame, ids = torch.randn(1, 3, 224, 224), torch.tensor([[0, 354, 5, 37377, 490, 868, 116, 2]])
    with torch.no_grad():
        vit = AutoModel.from_pretrained("google/vit-base-patch16-224", layer_norm_eps=1e-5)
        expected = vit(frame, output_hidden_states=True).hidden_states[6]
        torch.testing.assert_close(towers.video(frame[None])[0], expected, atol=2e-3, rtol=1e-3)
        roberta = AutoModel.from_pretrained("FacebookAI/roberta-base")(ids, output_hidden_states=True)
        torch.testing.assert_close(towers.text(ids, ids >= 0), roberta.hidden_states[6], atol=1e-3, rtol=1e-3)
    before = towers.video.blocks[0].expand.weight.clone()
    del towers, vit, roberta

    for part in ("train", "val"):
        path = egotaskqa / f"qa/indirect/{part}_qas.json"
        harness.files.write_json(path, harness.files.read_json(path)[:2])
    recipe = {"epochs": 1, "micro_batch_size": 1, "warmup": 0}
    checkpoint = harness.train("mfas", "indirect", init="imagenet", settings=recipe)
    assert checkpoint.info.start == "imagenet"
    assert math.isfinite(checkpoint.history["loss"][0])
    weights = read_weights(checkpoint.path)
    checkpoint.path.unlink()
    for blocks in ("blocks", "coarse_blocks"):
        assert (weights[f"towers.video.{blocks}.0.expand.weight"] - before).abs().max() < 3e-4
    assert not torch.equal(weights["towers.video.blocks.0.expand.weight"], before)


@pytest.mark.slow
def test_compiled_blocks_give_the_same_outputs_and_gradients(monkeypatch):
    monkeypatch.setattr("baselines.mfas.compiling.COMPILE_FROM", 1000)
    torch.manual_seed(0)
    towers = Fusion(FusionSettings(**SMALL, text_dropout=0))
    towers.video.open_gates()
    frames, ids, weights = torch.randn(2, 3, 3, 48, 48), torch.randint(20, (4, 5)), torch.randn(16)

    def step():
        cls = towers(towers.encode(frames) * 2, ids, ids >= 0).cls
        return cls, torch.autograd.grad((cls @ weights).sum(), towers.video.patches.weight)

    expected = step()
    towers.compile_blocks()
    torch.testing.assert_close(step(), expected, atol=1e-3, rtol=1e-3)
