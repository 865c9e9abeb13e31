from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from harness.metrics.base import Metric, Ratio
from harness.metrics.text import Bleu
from harness.metrics.two_class import MeanAveragePrecision
from harness.stats.inference import holm, paired_test, score_interval
from harness.stats.jackknife import jackknife, over_seeds

MEAN, ACCURACY = Ratio("mean"), Ratio("accuracy", ceiling=100)


def estimate(scores, recording, metric=MEAN):
    return jackknife(metric, np.column_stack([scores, np.ones(len(scores))]), recording, recording.max() + 1)


def test_one_sample_per_recording_is_the_paired_t_test():
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    gap = paired_test(estimate(a, np.arange(50)), estimate(b, np.arange(50)))
    expected = stats.ttest_rel(a, b)
    assert gap.p_value == pytest.approx(expected.pvalue)
    assert gap.interval == pytest.approx(tuple(expected.confidence_interval()))


@pytest.mark.parametrize(("sizes", "tolerance"), [(np.full(200, 7), 1e-9), (1 + np.arange(200) % 30, 0.01)])
def test_clustered_interval_agrees_with_statsmodels(sizes, tolerance):
    rng, recording = np.random.default_rng(1), np.arange(200).repeat(sizes)
    a, b = rng.normal(size=(2, 200))[:, recording] + rng.normal(size=(2, len(recording)))
    gap = paired_test(estimate(a, recording), estimate(b, recording))
    fit = sm.OLS(a - b, np.ones(len(a))).fit(cov_type="cluster", cov_kwds={"groups": recording}, use_t=True)
    expected = fit.params[0], fit.bse[0], fit.pvalues[0]
    assert (gap.value, gap.error.size, gap.p_value) == pytest.approx(expected, rel=tolerance)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_lies_between_no_correction_and_bonferroni(p_values):
    adjusted = holm([*p_values, None])
    assert adjusted.pop() is None
    assert all(p <= q <= min(1, p * len(p_values)) for p, q in zip(p_values, adjusted, strict=True))


def test_holm_agrees_with_statsmodels():
    p_values = np.random.default_rng(2).random(40) ** 6
    assert holm(list(p_values)) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_seeds_and_recordings_are_a_two_way_random_effects_model():
    rng = np.random.default_rng(10)
    scores = rng.normal(size=(5, 1)) + rng.normal(size=50) + rng.normal(0, 3, (5, 50))
    table = {"score": scores.ravel(), "seed": np.arange(5).repeat(50), "recording": np.tile(np.arange(50), 5)}
    seeds, recordings, both = sm.stats.anova_lm(ols("score ~ C(seed) + C(recording)", pd.DataFrame(table)).fit())[
        "mean_sq"
    ]
    gap = paired_test(
        over_seeds([estimate(run, np.arange(50)) for run in scores]), estimate(np.zeros(50), np.arange(50))
    )
    assert gap.error.size**2 == pytest.approx((seeds + recordings - both) / scores.size)


def test_a_few_unanimous_recordings_prove_nothing():
    recording = np.arange(4).repeat(50)
    gap = paired_test(*(estimate(np.full(200, score), recording, ACCURACY) for score in (100, 0)))
    assert gap.p_value == stats.permutation_test((np.ones(4),), np.sum, permutation_type="samples").pvalue
    assert gap.interval == (0, 100)


@pytest.mark.parametrize("hits", [0, 1, 150, 445, 448])
def test_a_percentage_has_wilsons_interval(hits):
    found = score_interval(estimate(100.0 * (np.arange(448) < hits), np.arange(448), ACCURACY))
    assert found == pytest.approx(100 * np.array(proportion_confint(hits, 448, method="wilson")), abs=0.02)


def test_no_variance_is_no_certainty():
    recording = np.arange(2000)
    perfect, useless = (estimate(np.full(2000, score), recording, ACCURACY) for score in (100, 0))
    apart, equal = paired_test(perfect, useless), paired_test(perfect, perfect)
    assert 0 < apart.p_value < 1e-300
    assert 99 < apart.interval[0] < apart.interval[1] == 100
    assert equal.interval == pytest.approx((-0.19, 0.19), abs=0.01)
    unbounded = estimate(np.full(2000, 0.1), recording)
    assert score_interval(unbounded) is paired_test(unbounded, unbounded).interval is None


def test_rounding_between_equal_seeds_is_no_difference():
    (a, _), recording = talkers(np.random.default_rng(8), 40)
    run = jackknife(MeanAveragePrecision("map"), a, recording, 40)
    assert paired_test(replace(run, by_seed=run.by_seed + 1e-13), run).p_value == 1


def test_map_tells_apart_rankings_of_the_same_scores():
    label, recording = np.arange(400) % 2, np.arange(40).repeat(10)
    runs = (np.column_stack([scores, label]) for scores in (label, 1 - label))
    assert paired_test(*(jackknife(MeanAveragePrecision("map"), run, recording, 40) for run in runs)).p_value < 0.001


def test_a_recording_weighs_as_many_items_as_it_holds():
    frames = np.array([1000.0, 1000, 1, 1, 0])
    found = jackknife(ACCURACY, np.column_stack([50 * frames, frames]), np.arange(5), 5)
    assert (found.recordings, found.freedom) == (4, pytest.approx(1, abs=0.01))


def test_equal_runs_and_a_single_recording():
    scores = np.random.default_rng(3).random(40)
    assert paired_test(*[estimate(scores, np.arange(40))] * 2).p_value == 1
    gap = paired_test(estimate(scores, np.zeros(40, int)), estimate(scores / 2, np.zeros(40, int)))
    assert (gap.interval, gap.detectable(), gap.p_value) == (None, None, None)


def test_a_slice_counts_only_its_own_recordings():
    scores = np.random.default_rng(4).random(10)
    found = score_interval(jackknife(MEAN, np.column_stack([scores, np.ones(10)]), np.arange(10) * 50, 1000))
    assert found == pytest.approx(tuple(stats.ttest_1samp(scores, 0).confidence_interval()))


def test_a_metric_that_does_not_decompose_takes_the_same_road():
    @dataclass(frozen=True)
    class WholeMean(Metric):
        def total(self, measures, weights):
            return weights @ measures[:, 0] / weights.sum(-1)

    rng = np.random.default_rng(5)
    scores, recording = rng.random(900), rng.integers(60, size=900)
    whole = estimate(scores, recording, WholeMean("mean"))
    assert score_interval(whole) == pytest.approx(score_interval(estimate(scores, recording)))


def test_map_agrees_with_a_bootstrap_over_recordings():
    metric, (a, b), recording = MeanAveragePrecision("map"), *talkers(np.random.default_rng(6), 150)

    def gap(drawn):
        weights = np.bincount(drawn, minlength=150)[recording].astype(float)
        return metric.total(a, weights) - metric.total(b, weights)

    expected = stats.bootstrap((np.arange(150),), gap, n_resamples=400, vectorized=False, method="percentile", rng=0)
    found = paired_test(jackknife(metric, a, recording, 150), jackknife(metric, b, recording, 150))
    assert found.error.size == pytest.approx(expected.standard_error, rel=0.2)


def talkers(rng, recordings):
    """Two equally good detectors, each with recordings that suit it."""
    recording = np.arange(recordings).repeat(1 + rng.poisson(15, recordings))
    label = rng.random(len(recording)) < 0.4
    skill = 1 + rng.normal(0, 0.6, (2, recordings))[:, recording]
    scores = stats.norm.cdf(label * skill + rng.normal(size=skill.shape))
    return [np.column_stack([row, label]) for row in scores], recording


def simulate(trials, seeds, by_video, by_seed, lead=0.0, recordings=200, skewed=False, largest=0):
    """How often the test is significant, and how often the interval holds the true difference."""
    rng, claims, covered = np.random.default_rng(0), 0, 0
    offsets = np.array(by_seed) * (np.array(seeds) > 1)
    # An answer is right when the sum of independent normal terms is positive, which gives the true accuracy.
    truth = np.subtract(*stats.norm.cdf(np.array([lead, 0]) / np.sqrt(3 + by_video**2 + offsets**2)))
    for _ in range(trials):
        sizes = 1 + (rng.lognormal(2, 1.2, recordings).astype(int) if skewed else rng.poisson(9, recordings))
        sizes[0] = largest or sizes[0]
        recording = np.arange(recordings).repeat(sizes)
        shared = rng.normal(size=recordings)[recording] + rng.normal(size=len(recording))
        methods = []
        for skill, count, offset in zip((lead, 0), seeds, offsets, strict=True):
            suited = skill + shared + rng.normal(0, by_video, recordings)[recording]
            runs = suited + rng.normal(0, offset, (count, 1)) + rng.normal(size=(count, len(recording)))
            methods.append(over_seeds([estimate(run > 0, recording) for run in runs]))
        gap = paired_test(*methods)
        claims += gap.p_value < 0.05
        covered += gap.interval[0] <= truth <= gap.interval[1]
    print(f"significant {claims / trials:.1%}, covered {covered / trials:.1%}")
    return claims / trials, covered / trials


def test_false_claims_are_rare_when_models_differ_by_video_and_seed():
    claims, covered = simulate(800, (3, 3), by_video=0.6, by_seed=0.08, recordings=100)
    assert claims <= 0.06
    assert 0.94 <= covered <= 0.98


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        {"seeds": (1, 1), "by_video": 0.6, "by_seed": 0},
        {"seeds": (1, 1), "by_video": 0.6, "by_seed": 0, "recordings": 30, "skewed": True},
        {"seeds": (1, 1), "by_video": 0.6, "by_seed": 0, "recordings": 8},
        {"seeds": (1, 1), "by_video": 0.6, "by_seed": 0, "recordings": 40, "largest": 200},
        {"seeds": (2, 2), "by_video": 0.3, "by_seed": 0.3},
        {"seeds": (3, 3), "by_video": 0.3, "by_seed": 0.04},
        {"seeds": (3, 3), "by_video": 0.3, "by_seed": 0.2},
        {"seeds": (5, 5), "by_video": 0.6, "by_seed": 0.08},
        {"seeds": (2, 2), "by_video": 0.3, "by_seed": (0.3, 0)},
        {"seeds": (2, 5), "by_video": 0.3, "by_seed": (0.3, 0.03)},
        {"seeds": (3, 5), "by_video": 0.3, "by_seed": (0.3, 0.03)},
        {"seeds": (2, 1), "by_video": 0.3, "by_seed": 0.3},
        {"seeds": (3, 1), "by_video": 0.3, "by_seed": 0.3},
        {"seeds": (5, 1), "by_video": 0.3, "by_seed": 0.3},
    ],
    ids=str,
)
def test_false_positives_and_coverage(setting):
    claims, covered = simulate(4000, **setting)
    assert claims <= 0.06
    assert 0.94 <= covered <= 0.985


@pytest.mark.slow
def test_a_real_lead_is_found_and_covered():
    claims, covered = simulate(2000, (3, 3), by_video=0.3, by_seed=0.04, lead=0.3)
    assert claims > 0.8
    assert 0.94 <= covered <= 0.985


@pytest.mark.slow
def test_false_positives_of_map():
    rng, metric, p_values = np.random.default_rng(0), MeanAveragePrecision("map"), []
    for _ in range(8000):
        detectors, recording = talkers(rng, 50)
        p_values.append(paired_test(*(jackknife(metric, each, recording, 50) for each in detectors)).p_value)
    print(f"significant {np.mean(np.less(p_values, 0.05)):.1%}")
    assert 0.02 <= np.mean(np.less(p_values, 0.05)) <= 0.06


@pytest.mark.slow
def test_false_positives_of_bleu():
    rng, recording, p_values = np.random.default_rng(0), np.arange(160).repeat(11), []
    for _ in range(1500):
        length = rng.choice([1, 2, 3, 4], len(recording), p=[0.4, 0.2, 0.3, 0.1])
        grams = np.maximum(length[:, None] - np.arange(4), 0)
        right = rng.normal(0, 0.5, (2, 160))[:, recording] + rng.normal(size=(2, len(recording))) > 1.3
        runs = (np.column_stack([grams * hit[:, None], grams, length, np.ones(len(hit))]) for hit in right)
        p_values.append(paired_test(*(jackknife(Bleu("bleu"), run, recording, 160) for run in runs)).p_value)
    print(f"significant {np.mean(np.less(p_values, 0.05)):.1%}")
    assert 0.02 <= np.mean(np.less(p_values, 0.05)) <= 0.06


def test_the_interval_of_a_rare_score_holds():
    rng, recording = np.random.default_rng(9), np.arange(40).repeat(3)
    truth = 100 * stats.norm.cdf(-3 / np.sqrt(2))
    runs = rng.normal(size=(1000, 40))[:, recording] + rng.normal(size=(1000, 120)) > 3
    intervals = [score_interval(estimate(100.0 * run, recording, ACCURACY)) for run in runs]
    assert 0.94 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.985


def test_the_detectable_difference_is_found_four_times_in_five():
    rng, recording = np.random.default_rng(7), np.arange(100)
    nothing = estimate(np.zeros(100), recording)
    noise = rng.normal(size=(1000, 100))
    size = np.mean([paired_test(estimate(row, recording), nothing).detectable() for row in noise])
    found = [paired_test(estimate(row + size, recording), nothing).p_value < 0.05 for row in noise]
    assert np.mean(found) == pytest.approx(0.8, abs=0.04)
