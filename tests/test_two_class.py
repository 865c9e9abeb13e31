"""Two-class mAP and accuracy against the official scorers."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.benchmarks.asd import ActiveSpeaker
from harness.benchmarks.ttm import TalkingToMe

CASES = json.loads((Path(__file__).parent / "data" / "metrics" / "ego4d.json").read_text())
FAULTY_FILES = {"missing_prediction_row", "wrong_key_same_row_count", "label_column_not_all_1", "box_mismatch"}
ROWS = st.lists(st.tuples(st.sampled_from([0, 0.2, 0.5, 0.7, 1]), st.booleans(), st.integers(0, 3)), min_size=1)


def scores(predictions, targets, protocol="default", weights=None, benchmark=TalkingToMe):
    weights = np.ones(len(targets)) if weights is None else np.array(weights)
    return {m.name: m.total(m.measure(predictions, targets), weights) for m in benchmark.metrics(protocol)}


def joined(case):
    """Each row of ground truth with the first prediction of its key."""
    predicted = {tuple(row[:-2]): row[-1] for row in reversed(case["predictions"])}
    return [predicted[tuple(row[:-1])] for row in case["ground_truth"]], [row[-1] == 1 for row in case["ground_truth"]]


def by_definition(predictions, targets):
    """Each threshold in turn, with the best precision at it or below."""

    def average_precision(values, relevant):
        precision = {value: relevant[values >= value].mean() for value in values}
        return np.mean([max(p for other, p in precision.items() if other <= value) for value in values[relevant]])

    return 50 * (average_precision(predictions, targets) + average_precision(-predictions, ~targets))


@pytest.mark.parametrize("protocol", ["default", "published"])
@pytest.mark.parametrize(
    "case", [case for case in CASES["ttm"] + CASES["lam"] if case["name"] not in FAULTY_FILES], ids=lambda c: c["name"]
)
def test_official_cases(case, protocol):
    predictions, targets = joined(case)
    result, expected = scores(predictions, targets, protocol), case["expected"]
    if "raises" in expected:
        assert np.isnan(result["map"])
        return
    right = expected["mAP"]
    if case["depends_on_tie_order"]:
        grouped = by_definition(np.array(predictions), np.array(targets)) / 100
        right = case["mAP_with_ties_in_ground_truth_order"] if protocol == "published" else grouped
    assert result == pytest.approx({"map": 100 * right, "accuracy": 100 * expected["accuracy"]}, abs=1e-9)


@pytest.mark.parametrize("case", CASES["asd"], ids=lambda case: case["name"])
def test_active_speaker_accuracy_counts_frames(case):
    speaking, labels = 1 / (1 + np.exp(-np.diff(case["logits"])[:, 0])), case["labels"]
    result = scores([speaking[:1], speaking[1:]], [labels[:1], labels[1:]], benchmark=ActiveSpeaker)
    assert result["accuracy"] == pytest.approx(100 * case["expected"]["correct_frames"] / case["expected"]["frames"])


@pytest.mark.parametrize("value", [0, 0.5, 1])
def test_a_constant_predictor_scores_50(value):
    assert scores([value] * 9, [True] * 2 + [False] * 7)["map"] == pytest.approx(50)


def test_tiny_scores_keep_their_order():
    assert scores([1e-20, 1e-30], [True, False])["map"] == 100


@settings(max_examples=100, derandomize=True, deadline=None)
@given(ROWS)
def test_a_weight_counts_as_that_many_copies(rows):
    predictions, targets, weights = map(np.array, zip(*rows, strict=True))
    copies = predictions.repeat(weights), targets.repeat(weights)
    grouped, ordered = (scores(predictions, targets, protocol, weights)["map"] for protocol in ("default", "published"))
    if len(set(copies[1])) < 2:
        assert np.isnan(grouped) and np.isnan(ordered)
    else:
        assert grouped == pytest.approx(by_definition(*copies))
        assert ordered == pytest.approx(scores(*copies, "published")["map"])


def test_many_rows_of_weights_score_as_each_alone():
    rng = np.random.default_rng(0)
    predictions, targets, weights = rng.random(3000).round(2), rng.random(3000) < 0.3, rng.poisson(1, (2, 30, 3000))
    together = scores(predictions, targets, weights=weights)["map"]
    assert together.shape == (2, 30)
    assert together[1, 17] == pytest.approx(scores(predictions, targets, weights=weights[1, 17])["map"])
