import json
import shutil
import zipfile
from pathlib import Path

import nltk
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

import harness
from harness.benchmarks.qaego4d import QAEgo4D
from harness.metrics import text, wordnet
from harness.samples import Answer

CASES = json.loads((Path(__file__).parent / "data" / "metrics" / "qaego4d.json").read_text())
PAIRS = {pair["id"]: (pair["prediction"], pair["answer"]) for pair in CASES["pairs"]}
OFFICIAL = {"accuracy": ("plain_acc", 100), "bleu": ("BLEU", 1), "meteor": ("METEOR", 100), "rouge_l": ("ROUGE", 100)}


def scores(predictions, answers, protocol="default"):
    targets, weights = list(map(Answer, answers)), np.ones(len(answers))
    return {m.name: float(m.total(m.measure(predictions, targets), weights)) for m in QAEgo4D.metrics(protocol)}


def official(metrics):
    return pytest.approx({name: scale * metrics[key] for name, (key, scale) in OFFICIAL.items()}, abs=1e-9)


def score_file(pairs, name="mine"):
    rows = [
        {"video_id": f"clip{number // 2}", "sample_id": f"q{number}", "question": "Where?", "answer": answer}
        for number, (_, answer) in enumerate(pairs)
    ]
    Path("annotations.test.json").write_text(json.dumps(rows))
    Path(f"{name}.json").write_text(json.dumps({f"q{number}": pair[0] for number, pair in enumerate(pairs)}))
    return harness.score(f"{name}.json", "qaego4d", "test", data=".", name=name)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """A machine with no WordNet and no network. Yields where nltk looks for data."""
    folder = tmp_path / "nltk_data"
    (folder / "corpora").mkdir(parents=True)
    monkeypatch.setattr(wordnet, "DEBIAN", tmp_path / "absent")
    monkeypatch.setattr(nltk.data, "path", [str(folder)])
    monkeypatch.setattr(nltk, "download", lambda *_, **__: False)
    caches = text._meteor_scorer, wordnet._downloaded
    for cached in caches:
        cached.cache_clear()
    yield folder / "corpora"
    for cached in caches:
        cached.cache_clear()


@pytest.fixture(scope="module")
def wordnet_files(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("wordnet"), wordnet.load().root
    for part in ("adj", "adv", "noun", "verb"):
        for name in (f"index.{part}", f"data.{part}", f"{part}.exc"):
            with root.join(name).open() as file:
                (folder / name).write_bytes(file.read())
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("pair", CASES["pairs"], ids=lambda pair: pair["kind"])
def test_each_pair_scores_as_in_the_official_scorer(pair):
    assert scores([pair["prediction"]], [pair["answer"]]) == official(pair["metrics"])
    [counts] = text.BLEU_4.measure([pair["prediction"]], [Answer(pair["answer"])])
    assert counts[:8].tolist() == pair["bleu_ngrams"]["matches"] + pair["bleu_ngrams"]["totals"]


@pytest.mark.parametrize("corpus", CASES["corpora"], ids=lambda corpus: corpus["name"])
def test_each_corpus_scores_as_in_the_official_scorer(corpus):
    assert score_file([PAIRS[number] for number in corpus["ids"]]).metrics == official(corpus["metrics"])


@pytest.mark.parametrize("case", CASES["invalid_inputs"], ids=["no answer", "both empty", "no samples", "extra"])
def test_what_the_official_scorer_rejects_is_refused(case):
    rows = [
        {"video_id": "c", "sample_id": f"q{i}", "question": "?", "answer": a} for i, a in enumerate(case["answers"])
    ]
    Path("annotations.test.json").write_text(json.dumps(rows))
    Path("mine.json").write_text(json.dumps({f"q{i}": answer for i, answer in enumerate(case["predictions"])}))
    with pytest.raises(harness.HarnessError):
        harness.score("mine.json", "qaego4d", "test", data=".")


sentences = st.lists(st.sampled_from(["on", "the", "The", "top", "shelf", "3.5", "shelf.", "-"]), max_size=7).map(
    " ".join
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(sentences, sentences.filter(bool), st.integers(0, 3)), min_size=1, max_size=8))
def test_weighted_bleu_is_the_bleu_of_the_resampled_corpus(rows):
    predictions, answers, counts = zip(*rows, strict=True)
    measures = text.BLEU_4.measure(predictions, list(map(Answer, answers)))
    resampled, nothing = text.BLEU_4.total(measures, np.array([counts, [0] * len(rows)]))
    assert np.isnan(nothing)
    if any(counts):
        repeated = [np.repeat(texts, counts).tolist() for texts in (predictions, answers)]
        assert resampled == pytest.approx(BLEU().corpus_score(repeated[0], [repeated[1]]).score)


def test_only_the_free_text_protocol_forgives_form():
    predictions, answers = ["On the table.", "sink"], ["on the table", "sink"]
    assert scores(predictions, answers) == scores(predictions, answers, "published")
    assert scores(predictions, answers)["accuracy"] == 50
    assert scores(predictions, answers, "free-text") == scores(predictions, answers) | {"accuracy": 100}
    assert "1 of 2 answers" in score_file(list(zip(predictions, answers, strict=True))).record.remarks[0]


def test_without_wordnet_meteor_is_unavailable_and_the_rest_is_scored(wordnet_files, offline):
    run = score_file([("car", "auto"), ("sink", "sink")])
    assert run.metrics == {"accuracy": 50, "bleu": 0, "meteor": None, "rouge_l": 50}
    assert any("wordnet-base" in remark for remark in run.record.remarks)
    assert score_file([("car", "auto"), ("sink", "sink")]).folder == run.folder

    shutil.copytree(wordnet_files, offline / "wordnet")
    assert score_file([("car", "auto"), ("sink", "sink")]).metrics["meteor"] == 50


def test_wordnet_is_downloaded_on_first_use(wordnet_files, offline, monkeypatch):
    def download(name, **_):
        with zipfile.ZipFile(offline / f"{name}.zip", "w") as archive:
            archive.mkdir(name)
            for file in wordnet_files.iterdir():
                archive.write(file, f"{name}/{file.name}")

    monkeypatch.setattr(nltk, "download", download)
    assert scores(["car"], ["auto"])["meteor"] == 50


def test_another_release_of_wordnet_is_not_used(wordnet_files, offline):
    adjectives = shutil.copytree(wordnet_files, offline / "wordnet") / "data.adj"
    adjectives.write_bytes(adjectives.read_bytes().replace(b"WordNet 3.0", b"WordNet 3.1"))
    assert score_file([("car", "auto")]).metrics["meteor"] is None


@pytest.mark.parametrize("metric", OFFICIAL)
def test_compare_tests_each_metric(metric):
    answers = [f"on shelf number {number} here" for number in range(40)]
    good = score_file([(answer if number % 8 else "no", answer) for number, answer in enumerate(answers)], "good")
    poor = score_file(
        [("on the floor" if number % 5 else answer, answer) for number, answer in enumerate(answers)], "poor"
    )
    [test] = harness.compare("good", "poor", metric=metric).comparisons
    assert test.difference == pytest.approx(good.metrics[metric] - poor.metrics[metric])
    assert 0 < test.interval[0] < test.difference < test.interval[1]
    assert test.p_value < 0.01
