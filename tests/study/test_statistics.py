"""Intervals and cautions, on arrays whose laws are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import jaxrl_bounds as jb
from jaxrl_bounds.study import estimate
from jaxrl_bounds.study.cautions import cautions, few_runs, still_linear
from jaxrl_bounds.study.complexity import Needs, summarise_needs

TIMES = np.geomspace(10, 10**6, 51).round()


def students(samples):
    return stats.ttest_1samp(samples, 0).confidence_interval()


@pytest.mark.parametrize("power", [0.5, 1, 3])
def test_the_long_side_solves_halls_equation_and_the_short_side_is_students(power):
    samples = np.random.default_rng(0).exponential(size=40) ** power
    skew = stats.skew(samples, bias=False) / np.sqrt(40)

    def excess(mean):
        t = (samples.mean() - mean) / stats.sem(samples)
        return t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6 - stats.t.ppf(0.025, 39)

    ends = students(samples).low, optimize.brentq(excess, 0, 1e3)
    assert estimate(samples)[2:] == pytest.approx(ends)
    assert estimate(-samples)[2:] == pytest.approx((-ends[1], -ends[0]))


def test_the_interval_covers_a_skewed_mean_where_students_fails_and_costs_a_normal_one_little():
    normal = np.random.default_rng(1).normal(size=(100, 4000))

    def covered(low, high, mean):
        return np.mean((low <= mean) & (mean <= high))

    skewed, mean = np.exp(1.5 * normal), np.exp(1.5**2 / 2)
    assert covered(*students(skewed), mean) < 0.89 and covered(*estimate(skewed)[2:], mean) > 0.92
    assert 0.94 < covered(*estimate(normal)[2:], 0) < 0.965


@given(st.lists(st.integers(-(10**13), 10**13) | st.integers(0, 3), min_size=2, max_size=30))
def test_the_interval_holds_the_mean_and_stops_at_zero_only_if_every_sample_does(samples):
    free, stopped = estimate(samples), estimate(samples, nonnegative=True)
    assert free.low <= free.mean <= free.high == stopped.high
    assert stopped.low == (max(free.low, 0) if min(samples) >= 0 else free.low)


def test_a_mean_rests_on_a_few_runs_only_if_they_carry_it():
    rng = np.random.default_rng(2)
    row = few_runs(np.r_[np.full(98, 20.0), 1e4, 3e4])
    assert (row["few_runs"], row["largest_runs"], row["mean_of_rest"]) == (True, 5, 20)
    for sound in rng.exponential(size=100), rng.normal(size=100), rng.random(1000) < 0.2, np.zeros(9):
        assert few_runs(1.0 * sound)["few_runs"] is False


@pytest.mark.parametrize(
    ("curve", "linear"),
    [(0.3 * TIMES, True), (TIMES**0.9, True), (TIMES ** (2 / 3), False), (np.log(TIMES), False), (0 * TIMES, False)],
)
def test_growth_is_linear_from_an_exponent_of_four_fifths(curve, linear):
    assert still_linear(TIMES, curve * np.array([[1.0], [1.5]]))["still_linear"] is linear


def test_stuck_runs_are_counted_where_the_means_exponent_hides_them():
    row = still_linear(TIMES, np.r_[np.tile(100 * np.log(TIMES), (90, 1)), np.tile(TIMES / 100, (10, 1))])
    assert row["still_linear"] and row["growth"]["linear_runs"] == 10 and row["growth"]["exponent"] < 0.4
    assert row["growth"]["linear_share"] == pytest.approx(1e5 / (1e5 + 9000 * np.log(1e6)))


def test_noise_with_both_signs_is_not_linear_growth_and_does_not_hide_it():
    steps = np.random.default_rng(3).normal(size=(200, 50, TIMES.size)) * np.sqrt(np.diff(TIMES, prepend=0))
    noise = steps.cumsum(-1)
    assert np.mean([still_linear(TIMES, own + np.log(TIMES))["still_linear"] for own in noise]) < 0.02
    assert np.mean([still_linear(TIMES, own + TIMES / 200)["still_linear"] for own in noise]) > 0.95


def test_there_is_no_verdict_without_evidence():
    for times, curves in (TIMES, np.r_[[TIMES] * 5, [TIMES * np.nan]]), (np.array([0, 100]), np.array([[0.0, 9]])):
        row = cautions(times, curves)
        assert row["few_runs"] is None and row["still_linear"] is None


def test_the_median_of_samples_needed_survives_a_censored_minority():
    samples = np.array([10.0, 20, 50])
    assert summarise_needs(Needs(samples, samples, samples > 20), 0.1)["median"] == 20
    assert np.isnan(summarise_needs(Needs(samples, samples, samples > 10), 0.1)["median"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "learner", "horizon", "caution"),
    [
        ("riverswim", "ucrl2", 10**9, None),
        ("riverswim", "del", 10**6, None),
        ("queue", "uniform", 10**6, "still_linear"),
        ("queue", "psrl:prior=1,growth=1,reward_prior=1,temperature=1", 10**6, "still_linear"),
        ("three-state", "psrl:prior=1,growth=1,reward_prior=1,temperature=1", 10**6, "few_runs"),
    ],
)
def test_cautions_on_real_runs(model, learner, horizon, caution, optimised):
    (agent,) = jb.study.find_learners(learner).values()
    runs = jb.simulate(agent, jb.study.find_model(model), horizon, 300)
    rows = [cautions(runs.times, study) for study in np.split(runs.regret, 3)]
    if caution:
        assert sum(row[caution] for row in rows) >= 2
    else:
        assert not any(row["few_runs"] or row["still_linear"] for row in rows)
