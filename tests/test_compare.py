import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import harness
from harness.files import write_jsonl
from harness.workspace import Workspace
from perf.analysis import scored, write_questions
from tests.test_snapshot import MODEL

N = 400


@pytest.fixture
def data(workspace):
    write_questions(workspace / "questions", N, recordings=40)
    return workspace / "questions"


def right(share, seed=0):
    return np.random.default_rng(seed).random(N) < share


def test_two_runs_overall_and_by_type(data, cli):
    a, b = right(0.7), right(0.4, 1)
    scored(data, "good", a), scored(data, "poor", b)
    found = cli("compare", "good", "poor", "--json").json
    (overall,) = found["comparisons"]
    expected = stats.ttest_rel(*(100 * run.reshape(-1, 40).mean(0) for run in (a, b)))
    assert (overall["a"], overall["b"], overall["metric"], overall["winner"]) == ("good", "poor", "accuracy", "good")
    assert overall["difference"] == pytest.approx(100 * (a.mean() - b.mean()))
    assert overall["interval"] == pytest.approx(list(expected.confidence_interval()))
    assert overall["p_value"] == overall["p_adjusted"] < 0.001
    assert {"world", "counterfactual", "open"} <= {test["slice"] for test in found["slices"]}
    assert all(test["p_adjusted"] >= test["p_value"] for test in found["slices"])
    assert "good is significantly better than poor" in cli("compare", "poor", "good").out


def test_slices_are_those_of_the_run(data):
    a, b = scored(data, "a", right(0.5)), scored(data, "b", right(0.5)[::-1])
    result = harness.compare(a, b)
    frame = result.frame.set_index("slice").loc[a.slices.index]
    assert frame["score_a"].tolist() == pytest.approx(a.slices["accuracy"].tolist())
    assert frame["n"].tolist() == b.slices["n"].tolist()
    assert "cannot be told apart" in result.verdict
    assert f"could detect one of about {result.comparisons[0].detectable:.2f}" in result.verdict


def test_too_few_recordings_are_named_as_the_reason(data):
    write_questions(data, N, recordings=4)
    result = harness.compare(scored(data, "a", right(0.9)), scored(data, "b", right(0.1)))
    assert result.comparisons[0].detectable is None
    assert "as could any on 4 recordings" in result.verdict


def test_samples_pair_by_id_in_any_order(data):
    first = scored(data, "first", right(0.5))
    path = data / "qa/indirect/test_qas.json"
    path.write_text(json.dumps(json.loads(path.read_text())[::-1]))
    (test,) = harness.compare(first, scored(data, "second", right(0.5))).comparisons
    assert (test.difference, test.detectable, test.p_value) == (0, None, 1)
    assert test.interval == pytest.approx((-1, 1), abs=0.02)


def test_a_name_stands_for_its_seeds_and_their_variance_counts(data):
    runs = [scored(data, "shaky", right(share, seed), seed=seed) for seed, share in enumerate([0.8, 0.4, 0.7])]
    steady = scored(data, "steady", right(0.5, 9))
    (lucky,) = harness.compare(runs[0].folder, steady).comparisons
    (method,) = harness.compare("shaky", "steady").comparisons
    assert method.score_a == pytest.approx(np.mean([run.metrics["accuracy"] for run in runs]))
    assert (lucky.winner, method.winner) == (str(runs[0].folder), None)


def test_a_corrected_file_is_never_averaged_with_a_guess(data, cli):
    old = [scored(data, "mine", right(0.5, seed), seed=seed) for seed in range(3)]
    new = scored(data, "mine", right(0.8), seed=1)
    scored(data, "base", right(0.3))
    refused = cli("compare", "mine", "base")
    assert refused.code == 2
    assert all(run.folder.name in refused.err for run in (*old, new))
    rows = harness.table(layout="main", cited=False).frame.query("slice == 'all' and model == 'mine'")
    assert rows["seeds"].tolist() == [1] * 4
    assert [harness.compare(name, "base").comparisons[0].score_a for name in rows["method"]] == rows["value"].tolist()
    shutil.rmtree(old[1].folder)
    expected = np.mean([run.metrics["accuracy"] for run in (old[0], new, old[2])])
    assert harness.compare("mine", "base").comparisons[0].score_a == pytest.approx(expected)


def test_a_name_outlives_a_change_of_code_that_changes_no_score(data, cli):
    def run_with(source):
        Path("constant.py").write_text(source)
        return harness.run("constant.py:Constant", "indirect", data=data)

    scored(data, "base", right(0.3))
    first, second = run_with(MODEL), run_with(f"{MODEL}# A comment")
    assert first.folder != second.folder
    assert [run.folder for run in harness.compare("Constant", "base").methods[0].runs] == [second.folder]
    changed = run_with(MODEL.replace("yes", "no"))
    name = f"Constant code={changed.record.hashes['code'][:8]}"
    assert name in cli("compare", "Constant", "base").err
    assert harness.compare(name, "base").comparisons[0].score_a == 0


def test_runs_scored_by_other_code_say_so(data):
    old, new = scored(data, "old", right(0.5)), scored(data, "new", right(0.6))
    assert "code changed" not in str(harness.compare(old, new))
    old.record.hashes["scoring"] = "0" * 32
    assert "code changed" in str(harness.compare(old, new))


def test_many_runs_are_one_family(data, cli):
    for seed, (name, share) in enumerate({"a": 0.8, "b": 0.79, "c": 0.5}.items()):
        scored(data, name, right(share, seed))
    found = cli("compare", "a", "b", "c", "--json").json
    smallest = min(found["comparisons"], key=lambda test: test["p_value"])
    assert smallest["p_adjusted"] == pytest.approx(3 * smallest["p_value"], abs=0)
    assert [test["winner"] for test in found["comparisons"]] == [None, "a", "b"]
    assert "cannot be told apart from" in found["verdict"]
    assert "counterfactual" in cli("compare", "a", "b", "c", "--slices").out


def test_settings_pick_a_variant(data, cli):
    for k in (3, 5):
        run = scored(data, "model", right(k / 6))
        run.record.settings = {"k": k, "rate": 2e-4}
        run.save()
    refused = cli("compare", "model", "model k=5")
    assert (refused.code, "k=3" in refused.err) == (2, True)
    assert harness.compare("model k=5 rate=2e-4", "model k=3").comparisons[0].winner == "model k=5 rate=2e-4"
    scored(data, "model", right(0.1))
    assert harness.compare("model k=None", "model k=3").comparisons[0].winner == "model k=3"
    assert "No run of model" in cli("compare", "model k=4", "model k=5").err


def test_a_name_means_its_runs_that_the_others_can_meet(data, cli):
    scored(data, "wide", right(0.9))
    expected = scored(data, "wide", right(0.6), protocol="published").metrics["accuracy"]
    scored(data, "narrow", right(0.5), protocol="published")
    assert harness.compare("wide", "narrow").comparisons[0].score_a == expected
    scored(data, "narrow", right(0.5))
    assert "wide protocol=published" in cli("compare", "wide", "narrow").err
    assert harness.compare("wide protocol=published", "narrow").comparisons[0].score_a == expected


def test_what_cannot_be_compared_is_refused(data, cli):
    scored(data, "base", right(0.5))
    scored(data, "other-protocol", right(0.5), protocol="published")
    path = data / "qa/indirect/test_qas.json"
    path.write_text(path.read_text().replace('"r7|', '"r8|'))
    regrouped = scored(data, "regrouped", right(0.5))
    relabelled = scored(data, "relabelled", right(0.5))
    relabelled.record.hashes["annotations"] = "0" * 32
    for run in (regrouped, relabelled):
        run.record.edition = harness.compare("base", "base").methods[0].record.edition
        run.save()
    for arguments, code, reason in [
        (["other-protocol"], 1, "differ in protocol (default and published)"),
        (["regrouped"], 1, "different recordings"),
        (["relabelled"], 1, "different samples or labels"),
        (["bse"], 2, "Did you mean 'base'?"),
        (["base", "--metric", "bleu"], 2, "Unknown metric"),
        ([], 2, "two or more"),
    ]:
        result = cli("compare", "base", *arguments)
        assert (result.code, reason in result.err) == (code, True), result.err


def invented(benchmark, split, data, name, predict):
    samples = Workspace.open().benchmark(benchmark, data).samples(split)
    write_jsonl(
        data_file := Workspace.open().folder / f"{name}.jsonl",
        ({"id": s.id, "prediction": predict(s)} for s in samples),
    )
    return harness.score(data_file, benchmark, split, data=data)


@pytest.mark.parametrize(
    ("benchmark", "good", "poor"),
    [
        ("qaego4d", lambda sample: sample.target.text, lambda sample: "in the far corner"),
        ("ttm", lambda sample: 0.1 + 0.8 * sample.target, lambda sample: 0.5),
        ("pnr", lambda sample: sample.target.frame - sample.target.start, lambda sample: 0),
    ],
)
def test_every_kind_of_metric(benchmark, good, poor, workspace, tiny_data):
    runs = [invented(benchmark, "val", tiny_data(benchmark), *each) for each in (("good", good), ("poor", poor))]
    result = harness.compare(*runs)
    scores = {name: value for name, value in runs[0].metrics.items() if value is not None}
    gaps = {name: value - runs[1].metrics[name] for name, value in scores.items()}
    assert {test.metric: test.difference for test in result.comparisons} == pytest.approx(gaps)
    assert "Synthetic data" in str(result)
    assert harness.table(cited=False, layout="main").frame.query("place == 1")["method"].unique().tolist() == ["good"]


def test_analysis_imports_little(data):
    scored(data, "a", right(0.5)), scored(data, "b", right(0.5, 1))
    code = "import harness as h, sys; str(h.compare('a', 'b')), str(h.table()), h.report(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "pandas", "scipy.stats"} & set(loaded)
