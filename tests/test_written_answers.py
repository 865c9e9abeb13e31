"""The generative models and the two ranking losses."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from transformers import LongformerConfig, LongformerModel, PreTrainedTokenizerFast, T5Config
from transformers import T5ForConditionalGeneration as T5

import harness
from baselines.mfas.ranking import FrameRanking, target_frames
from baselines.moments import contrast
from baselines.t5.pretrained import MINIATURES
from baselines.t5.ranking import ranking_loss, row_scores, target_rows
from baselines.writing import Vocabulary, whole_words
from harness.engine.checkpoint import Checkpoint
from harness.engine.feed import Feed
from harness.engine.models import model_on_benchmark
from harness.engine.runtime import Runtime, seeded
from harness.media.store import MediaStore
from harness.samples import Answer, Query
from harness.workspace import Workspace

WRITERS = ["mfas-generative", "blindvqa", "simplevqa", "longformer"]
QUESTIONS = [Query("Where did I put the keys?", seed=1), Query("What colour?", seed=2)]


@pytest.fixture
def data(workspace, tiny_data):
    return tiny_data("qaego4d")


def open_model(name, data=None, checkpoint=None, init=None, **settings):
    source, benchmark = model_on_benchmark(Workspace.open(), name, "qaego4d", "test", "test", settings, data)
    with seeded(0):
        loaded = source.load(checkpoint, torch.device("cpu")) if checkpoint else source.start(init)
    return loaded.model.eval(), benchmark.samples("test")


def encode(model, samples):
    feed = Feed(model, MediaStore(Workspace.open()), Runtime.start("cpu"))
    [inputs] = feed.batches([[(sample.units[0], None) for sample in samples]])
    return [[encoding] for encoding in feed.encode(inputs, 32)]


def ranking_by_logit():
    """A ranking head whose logit for a frame is the frame's one feature."""
    ranking = FrameRanking(1)
    ranking.mlp = torch.nn.Identity()
    return ranking


def test_equation_12_gives_the_value_worked_out_by_hand():
    # The softmax turns these logits into the scores 0.1, 0.4, 0.2, 0.05 and 0.25. Frames 10 and 20 are the targets.
    frames = torch.tensor([2.0, 8, 4, 1, 5]).log()[None, :, None]
    loss = ranking_by_logit()(frames, torch.tensor([[0, 10, 20, 30, 40]]), [Query()], [Answer("", (9.5, 20))])
    # log(1 + e^-0.3 + e^-0.35 + e^-0.15 + e^-0.1 + e^-0.15 + e^0.05)
    assert loss.item() == pytest.approx(math.log(1 + 0.740818 + 0.704688 + 2 * 0.860708 + 0.904837 + 1.051271))


def test_equation_12_takes_two_negatives_per_target_and_skips_samples_without_a_moment():
    frames, numbers = torch.zeros(3, 32, 1), torch.arange(32).expand(3, -1) * 450
    targets = [Answer("", (450, 1350)), Answer("", (500, 510)), Answer("")]
    # With equal scores each pair adds 1: three targets against six negatives, then one against two.
    loss = ranking_by_logit()(frames, numbers, [Query()] * 3, targets)
    assert loss.item() == pytest.approx((math.log(1 + 18) + math.log(1 + 2)) / 3)


@pytest.mark.parametrize(
    ("evidence", "frames", "rows"),
    [
        ((10, 40), [0, 1], [0, 1, 2]),
        ((16, 32), [1], [1]),
        ((32, 32), [1], [2]),
        ((41, 44), [2], [2]),
        ((99, 99), [2], [3]),
    ],
)
def test_every_moment_has_a_target(evidence, frames, rows):
    assert np.flatnonzero(target_frames(np.array([10, 30, 50]), evidence)).tolist() == frames
    assert np.flatnonzero(target_rows(4, evidence)).tolist() == rows


def test_negatives_are_distinct_seeded_and_outside_the_moment():
    is_target = np.isin(np.arange(32), [4, 5])
    draws = [tuple(contrast(is_target, seed)[1]) for seed in (0, 0, *range(1, 100))]
    assert draws[0] == draws[1]
    assert {len(set(draw)) for draw in draws} == {4}
    assert set().union(*draws) == set(range(32)) - {4, 5}


def test_the_t5_ranking_loss_gives_the_value_worked_out_by_hand():
    # Two heads over three rows and one question token; the second answer position is padding.
    odds = torch.tensor([[2.0, 1, 1, 99], [1, 3, 1, 99]]).log() / 10
    attention = torch.stack([odds, odds.flip(1)], 1)[None]
    [scores] = row_scores([attention], [3], torch.tensor([[True, False]]))
    assert scores.tolist() == pytest.approx([2 * 2 / 4 - 1, 2 * 3 / 5 - 1, 2 * 1 / 4 - 1], abs=1e-6)
    expected = (math.log1p(math.exp(20 * 0.2)) + math.log1p(math.exp(20 * -0.5))) / 2
    assert ranking_loss(scores, (0, 10), seed=0).item() == pytest.approx(expected, abs=1e-4)
    assert ranking_loss(scores, (0, 48), seed=0) == ranking_loss(scores, None, seed=0) == 0


def test_whole_words_write_any_training_answer_exactly():
    answers = ["On the man's table.", "$2.50", "jalapeño 冰箱", "on the table"]
    words = Vocabulary(whole_words(answers))
    assert words.texts(words.ids(answers, "cpu", end=True)[0]) == answers


@pytest.mark.parametrize("name", WRITERS)
def test_a_decoder_cannot_see_the_words_that_it_has_yet_to_write(name, data):
    model, samples = open_model(name, data)
    encoded, logits = encode(model, samples[:1]), []
    output = model.decoder.out if name == "mfas-generative" else model.t5.lm_head
    output.register_forward_hook(lambda _module, _inputs, result: logits.append(result[0]))
    for answer in ("yes yes yes yes", "yes yes no no"):
        model.loss(encoded, QUESTIONS[:1], [Answer(answer)])
    # Position 2 predicts the first word that differs, and position 3 is the first to have read it.
    assert torch.equal(logits[0][:3], logits[1][:3])
    assert not torch.allclose(logits[0][3], logits[1][3])


def test_the_lstm_writes_word_by_word_what_it_finds_likeliest_in_training(data):
    decoder = open_model("mfas-generative", data)[0].decoder
    with seeded(0):
        video, question = torch.randn(2, 8, decoder.lstm.hidden_size)
    written = decoder.write(video, question, 6)
    logits, _ = decoder(torch.nn.functional.pad(written[:, :-1], (1, 0)), question, decoder.start(video))
    assert torch.equal(logits.argmax(-1), written)


@pytest.mark.parametrize("name", ["simplevqa", "longformer"])
def test_clips_of_other_lengths_in_the_batch_change_nothing(name, data):
    model, _ = open_model(name, data, ranking_weight=2)
    with seeded(0):
        encoded = [[model.encode({"features": torch.randn(1, rows, 2304)})[0]] for rows in (5, 40)]
    targets = [Answer("yes", (0, 20)), Answer("yes no yes", (300, 400))]
    alone = [
        model.loss([video], [query], [target]) for video, query, target in zip(encoded, QUESTIONS, targets, strict=True)
    ]
    assert model.loss(encoded, QUESTIONS, targets).item() == pytest.approx(sum(alone).item() / 2, rel=1e-5)
    assert model.predict(encoded, QUESTIONS)[:1] == model.predict(encoded[:1], QUESTIONS[:1])


@pytest.mark.parametrize("name", WRITERS)
def test_an_overflow_is_never_written_as_an_answer(name, data):
    model, samples = open_model(name, data)
    (model.decoder.embed if name == "mfas-generative" else model.t5.shared).weight.data.fill_(torch.inf)
    with pytest.raises(FloatingPointError):
        model.predict(encode(model, samples[:1]), QUESTIONS[:1])


@pytest.mark.parametrize("name", ["blindvqa", "simplevqa", "longformer"])
def test_t5s_large_values_survive_float16(name, data):
    model, samples = open_model(name, data)
    for key, weight in model.t5.named_parameters():
        if key.endswith("wo.weight"):
            weight.data *= 1e6
    expected = model.loss(encode(model, samples[:1]), QUESTIONS[:1], [Answer("yes")]).item()
    with torch.autocast("cpu", torch.float16):
        encoded = encode(model, samples[:1])
        assert model.loss(encoded, QUESTIONS[:1], [Answer("yes")]).item() == pytest.approx(expected, rel=0.01)
        assert len(model.predict(encoded, QUESTIONS[:1])) == 1


@pytest.mark.parametrize("name", ["mfas", "mfas-generative", "egovlpv2"])
def test_training_at_32_frames_starts_from_a_checkpoint_of_16(name, data, tiny_data):
    small = {"epochs": 1, "width": 16, "size": 16, "draws": 0}
    parent = "mfas" if name == "mfas-generative" else name
    first = harness.train(parent, "direct", data=tiny_data("egotaskqa"), settings=small | {"frames": 16, "epochs": 1})
    settings = small | {"frames": 32, "ranking_weight": 2, "learning_rate": 0}
    second = harness.train(name, benchmark="qaego4d", data=data, init=first, settings=settings)
    before, after = (load_file(each.path)["towers.video.time_position"][0] for each in (first, second))
    assert (len(before), len(after)) == (16, 32)
    assert torch.allclose(after[[0, -1]], before[[0, -1]])
    assert harness.run(name, "test", benchmark="qaego4d", data=data, checkpoint=second).record.settings["frames"] == 32


def save_pretrained(network, folder):
    network.save_pretrained(folder)
    tokenizer = Tokenizer.from_str(whole_words(["yes no red green blue"]))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return network.state_dict()


def test_pretrained_folders_are_loaded_whole_and_the_checkpoint_does_not_need_them(data):
    t5 = T5(T5Config(vocab_size=8, tie_word_embeddings=False, **MINIATURES["t5"]))
    t5.lm_head.weight = torch.nn.Parameter(torch.randn(8, 32))
    longformer = LongformerModel(LongformerConfig(vocab_size=8, **MINIATURES["longformer"]))
    saved = {"t5": save_pretrained(t5, "t5"), "longformer": save_pretrained(longformer, "longformer")}
    settings = {"source": "t5", "encoder": "longformer", "epochs": 1, "learning_rate": 0}
    checkpoint = harness.train("longformer", data=data, settings=settings)
    assert checkpoint.info.start == "pretrained"
    for folder in saved:
        Path(folder).rename(f"moved-{folder}")
    model, _ = open_model("longformer", data, checkpoint)
    for part, weights in saved.items():
        for name, tensor in getattr(model, part).state_dict().items():
            assert torch.equal(tensor, weights[name]), name
    with pytest.raises(harness.HarnessError, match="a t5 model is needed"):
        harness.train("blindvqa", data=data, settings={"source": "moved-longformer"})


@pytest.mark.slow
@pytest.mark.hub
def test_blindvqa_fine_tunes_from_t5_small(data):
    source = "google-t5/t5-small"
    untrained, _ = open_model("blindvqa", data, source=source)
    assert "Dank" in untrained.predict([[None]], [Query("translate English to German: Thank you.")])[0].value
    settings = {"source": source, "epochs": 6, "learning_rate": 1e-3, "batch_size": 4, "max_answer_tokens": 8}
    checkpoint = harness.train("blindvqa", data=data, settings=settings)
    assert checkpoint.history["loss"].iloc[-1] < checkpoint.history["loss"].iloc[0] / 2
    answers = harness.run("blindvqa", "test", data=data, checkpoint=checkpoint).predictions
    assert set(answers[answers["question"].str.startswith("Did")]["prediction"]) <= {"yes", "no"}


def target_score(run):
    """The mean score of the frames that show the answer, over the test questions that have one."""
    model, samples = open_model(run.record.model, checkpoint=Checkpoint.open(Path(run.record.checkpoint)))
    with torch.no_grad():
        encoded = encode(model, samples)
        fused, _ = model.fuse(encoded, [sample.query for sample in samples])
        scores = model.ranking.scores(fused.frames.amax(2))
    numbers = torch.stack([numbers for [(_, numbers)] in encoded])
    first, last = torch.tensor([sample.target.evidence for sample in samples]).T[..., None]
    return scores[(first <= numbers) & (numbers <= last)].mean().item()


@pytest.mark.slow
def test_in_the_demo_both_decoders_beat_the_blind_model_and_the_ranking_loss_finds_the_moment(tmp_path, monkeypatch):
    demo = harness.demo(tmp_path, benchmark="qaego4d")
    monkeypatch.chdir(tmp_path)
    [blind] = [run for run in demo.runs if run.record.model == "blindvqa"]
    seeing = [run for run in demo.runs if run.record.model not in ("blindvqa", "most-likely")]
    assert len(seeing) == 12
    for run in seeing:
        assert run.metrics["accuracy"] > blind.metrics["accuracy"] + 25, run
        assert None not in run.metrics.values()
        if "frames" in run.record.settings and run.record.model != "hcrn":
            seen, unseen = run.slices.loc[["evidence seen", "evidence not seen"], "accuracy"]
            assert seen > unseen
        if "ps" in run.record.settings and run.record.settings["ranking_weight"]:
            # A head that has learnt nothing gives each frame the same share.
            assert target_score(run) > 2 / run.record.settings["frames"]
