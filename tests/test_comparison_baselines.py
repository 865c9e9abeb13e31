import json
import pickle
import shutil

import h5py
import numpy as np
import pytest
import torch
from nltk.tokenize import NLTKWordTokenizer
from safetensors.torch import load_file

import harness
from baselines.classic import MODELS
from baselines.classic.base import split_words
from baselines.classic.hcrn import Clips, random_integers
from harness import registry
from harness.benchmarks.egotaskqa_features import CLIP_FEATURES, GLOVE
from harness.errors import HarnessError
from harness.samples import FeatureStore, Query, Unit
from harness.synthetic.workspace import write_part
from tests import parity

NAMES = [entry.name for entry in MODELS]
UNTRAINED = {"epochs": 1, "learning_rate": 0}


def write_case(case, folder):
    """A parity case as a download, with the lists that the official preprocessing adds."""
    split, features = folder / "qa/direct", folder / "features"
    recording = features / "video_features/r/fpv1"
    split.mkdir(parents=True)
    recording.mkdir(parents=True)
    intervals = [f"r|P1|{20 * number}|{20 * number + 20}" for number in range(len(case["questions"]))]
    tags = {"type": "descriptive", "category": "world", "semantic": "state", "structural": "verify"}
    records = [
        {"question_id": n, "video_id": n, "interval": interval, "question": text, "answer": "no", "reference": "direct"}
        | tags
        for n, (interval, text) in enumerate(zip(intervals, case["questions"], strict=True))
    ]
    (split / "test_qas.json").write_text(json.dumps(records))
    (split / "vid_intervals.json").write_text(json.dumps(intervals))
    for name, key in (("answer_set", "answers"), ("vocab", "words"), ("char_vocab", "letters")):
        (split / f"{name}.txt").write_text("\n".join(case[key]) + "\n")
    for name, rows in parity.build(case["inputs"]).items():
        file, key = CLIP_FEATURES.get(name, (recording / "resnet101_feat.h5", name))
        with h5py.File(features / file, "a") as stored:
            stored[key] = (rows.flatten(0, 1) if name == "frames" else rows).numpy()
    if "tokenizer" not in case:
        return case["settings"]
    (folder / "tokenizer.json").write_text(case["tokenizer"])
    return {**case["settings"], "tokenizer": str(folder)}


def expected(case):
    return next(iter(parity.build(case["outputs"]).values()))


@pytest.mark.parametrize("name", NAMES)
@torch.no_grad()
def test_logits_match_the_official_code_together_and_alone(name, tmp_path):
    case = parity.case(name.replace("-", "_"))
    settings = write_case(case, tmp_path)
    weights = parity.build(case["weights"])
    model = parity.load_official(name, weights, tmp_path, data=tmp_path, split="direct/test", **settings)
    queries = [Query(text, seed=seed) for text, seed in zip(case["questions"], case["seeds"], strict=True)]
    encoded = [[each] for each in (model.encode(parity.build(case["inputs"])) if model.views else [None] * 3)]
    together = model.logits(encoded, queries)
    alone = torch.cat([model.logits([units], [query]) for units, query in zip(encoded, queries, strict=True)])
    for logits in (together, alone):
        outputs = logits if "logits" in case["outputs"] else logits.log_softmax(-1)
        torch.testing.assert_close(outputs, expected(case), atol=1e-4, rtol=0)


def test_an_official_checkpoint_runs_as_its_script_saved_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = parity.case("hme")
    settings = write_case(case, tmp_path / "data")
    saved = {"my_rnn_state_dict": parity.build(case["weights"]), "optimizer_state_dict": {}, "loss": torch.ones(())}
    torch.save(saved, "model_4000.tar")
    run = harness.run("hme", "direct", checkpoint="model_4000.tar", data="data", settings=settings)
    confidence, best = expected(case).softmax(-1).max(-1)
    predictions = run.predictions
    assert list(predictions["prediction"]) == [case["answers"][column] for column in best]
    assert list(predictions["confidence"]) == pytest.approx(confidence.tolist(), abs=1e-4)

    (tmp_path / "data/qa/direct/vocab.txt").unlink()
    with pytest.raises(HarnessError, match=r"needs the vocab\.txt"):
        harness.run("hme", "direct", checkpoint="model_4000.tar", data="data", settings=settings)


@pytest.mark.parametrize(
    "question",
    [
        *parity.case("hme")["questions"],
        "What can't the person's knife2 cut, if he cannot see what they've done?",
    ],
)
def test_words_are_those_of_nltk(question):
    assert split_words(question) == NLTKWordTokenizer().tokenize(question.lower()[:-1])


def test_random_integers_are_splitmix64():
    numbers = random_integers(torch.tensor([1234567]), 3)[0].numpy().view(np.uint64)
    assert numbers.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


@pytest.mark.parametrize("count", [4, 128, 896])
def test_hcrn_averages_any_number_of_rows_in_order(count, tmp_path):
    class Counting(FeatureStore, frozen=True):
        def read(self, name, unit):
            return np.arange(count, dtype=np.float16)[:, None]

    clips = Clips("slowfast").load(Unit(tmp_path, store=Counting()), None)
    assert clips.shape == (8, 16, 1)
    assert clips.mean() == pytest.approx((count - 1) / 2)
    assert (np.diff(clips.flatten()) >= 0).all()


def test_training_starts_from_glove(workspace, tiny_data):
    data = tiny_data("egotaskqa")
    checkpoint = harness.train("hga", "direct", data=data, settings=UNTRAINED)
    glove = pickle.loads((data / "features" / GLOVE).read_bytes())
    table, words = load_file(checkpoint.path)["embedding.weight"], checkpoint.info.assets["words"]
    assert table[words.index("kettle")].tolist() == glove["kettle"].tolist()
    assert not table[words.index("<UNK>")].any()


def test_missing_downloads_are_named_and_the_blind_model_needs_none(workspace, tiny_data, cli):
    shutil.copytree(tiny_data("egotaskqa") / "qa", "questions/qa")
    command = ("train", "--split", "direct", "--data", "questions", "--set", "epochs=1", "--model")
    assert "video_feature_20.h5 is missing" in cli(*command, "hme").err
    assert "--set glove=FILE" in cli(*command, "hcrn-blind").err
    assert cli(*command, "hcrn-blind", "--init", "random").code == 0


def test_hcrn_trains_when_a_batch_holds_one_question(workspace, tiny_data):
    settings = {"epochs": 1, "micro_batch_size": 31}
    checkpoint = harness.train("hcrn", "direct", data=tiny_data("egotaskqa"), settings=settings)
    assert np.isfinite(checkpoint.history["loss"]).all()


def test_visualbert_starts_from_a_pretrained_folder(workspace, tiny_data):
    from transformers import VisualBertForPreTraining

    data = tiny_data("egotaskqa")
    info = harness.train("visualbert", "direct", data=data, settings=UNTRAINED).info
    cls = registry.model("visualbert").load()
    pretrained = VisualBertForPreTraining(cls(cls.Settings(**info.settings), info.assets).bert.config)
    pretrained.save_pretrained("pretrained")
    settings = {**UNTRAINED, "pretrained": "pretrained"}
    weights = load_file(harness.train("visualbert", "direct", data=data, settings=settings).path)
    projection = pretrained.visual_bert.embeddings.visual_projection.weight
    assert torch.equal(weights["bert.embeddings.visual_projection.weight"], projection)
    with pytest.raises(HarnessError, match="Cannot load pretrained"):
        harness.train("visualbert", "direct", data=data, settings={**settings, "layers": 3})


@pytest.fixture(scope="module")
def demo_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "egotaskqa"
    write_part(registry.load_object(registry.benchmark("egotaskqa").demo), folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_each_learns_the_demo_data(name, workspace, demo_data):
    def accuracy(model):
        return harness.run(model, "indirect", data=demo_data).metrics["accuracy"]

    harness.train(name, "indirect", data=demo_data)
    # From the question alone, chance is a third for four of the seven questions and a half for the rest: 40%.
    score = accuracy(name)
    assert score > accuracy("most-likely") + 15
    assert score < 47 if name == "hcrn-blind" else score > (50 if name == "visualbert" else 70)
