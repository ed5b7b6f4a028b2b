"""Running maxima against step-by-step NumPy on the same path, and the coverage check on those runs."""

import functools
import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrl_bounds as jb
from jaxrl_bounds import agents, concentration, study
from jaxrl_bounds.numerics import kernels, streams
from jaxrl_bounds.simulation import replicate_key
from jaxrl_bounds.simulation.watching import Watch, watched
from tests.concentration import definitions
from tests.concentration.definitions import BERNOULLI, FINITE, GAUSSIAN
from tests.simulation.test_laws import Prompt, Wanderer, keep_counts

HORIZON = 1100  # past two tapes
FEATURES = np.random.default_rng(1).normal(size=(4, 2, 3))


def formula(mdp, counts):
    log = np.log(counts.time)
    of_visits = 0.1 * 4 * definitions.total(np.log1p(counts.visits))
    return definitions.statistic(mdp, counts) - 2 - 0.5 * log - 3 * np.log1p(log) - of_visits


def own(visits, outcomes, delta):
    return math.log(1 / delta) + jnp.sqrt((visits * outcomes).sum()) / 10


CASES = {
    "mixture": (concentration.Mixture(), definitions.mixture),
    "published": (concentration.MagureanuCombesProutiere(), definitions.one_sided),
    "kaufmann-koolen": (concentration.KaufmannKoolen(), definitions.kaufmann_koolen),
    "hoeffding": (concentration.Hoeffding(count=20), functools.partial(definitions.hoeffding, count=20)),
    "l1": (concentration.L1(), definitions.l1),
    "axes": (
        concentration.SelfNormalised(0.5),
        functools.partial(definitions.self_normalised, features=np.eye(8).reshape(4, 2, 8), ridge=0.5),
    ),
    "features": (
        concentration.SelfNormalised(2.0, FEATURES),
        functools.partial(definitions.self_normalised, features=FEATURES, ridge=2.0),
    ),
    "formula": (concentration.Formula(2.0, 0.5, 3.0, 0.1), formula),
    "own": (own, lambda mdp, counts: definitions.statistic(mdp, counts) - np.sqrt(6 * counts.time) / 10),
}
THRESHOLDS = {name: threshold for name, (threshold, _) in CASES.items()}


def every_count(learner, mdp, seeds):
    times = np.arange(1, HORIZON + 1)
    return jb.simulate(learner, mdp, HORIZON, seeds, seed=5, times=times, record=keep_counts, engine="step").records


@pytest.fixture(scope="module")
def check():
    return study.Coverage(Wanderer(), BERNOULLI, HORIZON, THRESHOLDS, delta=0.2)


@pytest.fixture(scope="module")
def runs(check):
    return check.run(150, seed=5)


def test_every_peak_equals_numpy_on_the_path_of_simulate(runs):
    counts = every_count(Wanderer(), BERNOULLI, 12)
    for index, (name, (_, definition)) in enumerate(CASES.items()):
        path = definition(BERNOULLI, counts)
        expected = path[:, -1] if name == "published" else path.max(1)
        np.testing.assert_allclose(runs["excess"][:12, index], expected, atol=1e-9, err_msg=name)
        if name != "hoeffding":
            final = runs["statistic"] - runs["allowance"]
            np.testing.assert_allclose(final[:12, index], path[:, -1], atol=1e-9, err_msg=name)


def test_replicates_can_be_run_in_parts(check, runs):
    part = check.run(3, first=40, seed=5, workers=1)
    jax.tree.map(lambda some, whole: np.testing.assert_array_equal(some, whole[40:43]), part, runs)
    assert (check.run(3, first=40, seed=6)["statistic"] != part["statistic"]).any()


def test_theorems_hold_and_a_low_threshold_is_caught(check, runs):
    summary = json.loads(json.dumps(check.summarise(runs)))
    rows = summary["thresholds"]
    assert {name for name, row in rows.items() if not row["proved"]} == {"formula", "own"}
    assert all(row["verdict"] == "consistent" and row["slack"] > 0 for row in rows.values() if row["proved"])
    assert rows["own"]["verdict"] == "violated" and rows["own"]["slack_interval"][1] < 0
    assert len(study.coverage_figure(summary).axes) == len(CASES)


def test_verdicts_intervals_and_slack_on_known_samples(check):
    def judged(excess):
        columns = np.tile(np.asarray(excess, float)[:, None] + math.log(5), len(CASES))
        made = dict.fromkeys(("statistic", "allowance", "excess"), columns) | {"status": 5 * np.isnan(columns[:, 0])}
        return check.summarise(made, 0.9)["thresholds"]["mixture"]

    for crossings, verdict in (0, "consistent"), (12, "consistent"), (20, "too few runs"), (29, "violated"):
        row = judged(np.arange(100) - 99.5 + crossings)
        assert row["interval"] == pytest.approx(stats.binomtest(crossings, 100).proportion_ci(0.9))
        assert (row["rate"], row["verdict"]) == (crossings / 100, verdict)
        assert row["slack"] == pytest.approx(20.5 - crossings)
    fewest, most = stats.binom.interval(0.9, 100, 0.2)
    assert row["slack_interval"] == pytest.approx([fewest - 29.5, most - 28.5])
    assert judged([-1.0] * 5)["verdict"] == judged([-np.inf] * 100)["verdict"] == "too few runs"
    failing = judged([-1.0] * 80 + [np.nan] * 20)  # which might all have crossed
    assert failing["verdict"] == "too few runs" and np.isnan([failing["rate"], failing["slack"]]).all()


class Chaser(agents.Stepwise):
    """Changes action after a low reward."""

    def init(self, spec):
        return spec.mask, jnp.int64(0)

    def act(self, memory, state, key):
        return memory, memory[1] * memory[0][state, 1]

    def update(self, memory, transition):
        return memory[0], memory[1] ^ (transition.reward < 0.5)


@pytest.mark.parametrize("mdp", [GAUSSIAN, FINITE], ids=["gaussian", "finite"])
def test_a_stepwise_learner_at_checkpoints(mdp):
    times, counts = np.array([1, 700, HORIZON]), every_count(Chaser(), mdp, 3)
    found = jb.simulation.deviations(Chaser(), mdp, HORIZON, 3, seed=5, times=times)
    path = definitions.statistic(mdp, counts)
    assert concentration.kl_statistic(mdp, jax.tree.map(lambda x: x[0, 9], counts)) == pytest.approx(path[0, 9])
    np.testing.assert_allclose(found.statistic, path[:, times - 1], atol=1e-9)
    np.testing.assert_allclose(found.maximum, np.maximum.accumulate(path, 1)[:, times - 1], atol=1e-9)


class Counting(concentration.Gauge):
    """Shows one pair's visits and sum of rewards."""

    pair: tuple = (0, 0)
    every_step = False

    def measure(self, mdp, counts):
        return 1.0 * counts.visits[self.pair], counts.reward_sums[self.pair]


def test_gaussian_episodes_see_the_noise_that_is_watched(x64):
    gauges = concentration.Mixture(of="rewards"), concentration.Hoeffding(), Counting()
    watch = Watch(gauges, Prompt(), GAUSSIAN, 60, np.arange(1, 61))
    found = watch.batch(1000).run()
    path = found.statistic - found.allowance
    np.testing.assert_allclose(found.excess[..., :2], np.maximum.accumulate(path, 1)[..., :2], atol=1e-10)
    visits, sums = found.statistic[..., 2], found.allowance[..., 2]
    rewards = np.diff(sums, prepend=0)[np.diff(visits, prepend=0) == 1]
    assert stats.kstest(rewards, stats.norm(GAUSSIAN.rewards[0, 0], 2.5**0.5).cdf).pvalue > 0.01
    assert stats.kstest(rewards, stats.norm(GAUSSIAN.rewards[0, 0], 1.2 * 2.5**0.5).cdf).pvalue < 1e-3
    assert (found.excess[:, -1, 0] >= math.log(2)).mean() < 0.5 < (found.excess[:, -1, 0] >= -0.3).mean()


def test_lanes_in_lockstep_tape_the_same_steps(check, runs, x64):
    one = functools.partial(watched, 64, 50, [concentration.Mixture()], Wanderer(), check._watch.world)
    arguments = jnp.stack([streams.origin(replicate_key(5, index)) for index in range(3)]), np.array([HORIZON])
    program = jax.jit(jax.vmap(one, (0, None))).lower(*arguments)
    found = program.compile()(*arguments)
    for name in "excess", "statistic":
        np.testing.assert_allclose(getattr(found, name).ravel(), runs[name][:3, 0], atol=1e-9)
    assert "callback" not in program.as_text()


def test_all_thresholds_compile_to_one_function(check, x64):
    watch = check._watch
    one = functools.partial(watched, watch.length, None)
    program = jax.make_jaxpr(one)(watch.gauges, watch.learner, watch.world, np.uint64(0), watch.times)
    assert not kernels.unsupported_primitives(program.jaxpr)


@pytest.mark.parametrize(("states", "seeds", "verdict"), [(10, 75, "consistent"), (50, 4, "violated")])
def test_the_lectures_bound_fails_for_long_rows(optimised, states, seeds, verdict):
    mdp = jb.MDP.from_arrays(np.full((states, 2, states), 1 / states), np.zeros((states, 2)), "known")
    row = study.check_coverage(agents.Uniform(), mdp, 1e6, seeds, thresholds="lecture")["thresholds"]["lecture"]
    assert row["verdict"] == verdict and not row["proved"]
    assert row["statistic"] == pytest.approx(states * (states - 1), rel=0.05)  # half a chi-square


def test_a_threshold_that_is_nan_fails_its_runs():
    broken = concentration.Custom(lambda visits, *_: jnp.log(visits.sum() - 9.0), of="transitions")
    with pytest.warns(RuntimeWarning, match="2 of 2 replicates failed"):
        summary = study.check_coverage(Chaser(), FINITE, 20, 2, thresholds=broken)
    assert summary["status"] == "invalid_argument" and summary["thresholds"]["Custom"]["interval"] == [0, 1]


@pytest.mark.parametrize(
    ("mdp", "options", "message"),
    [
        (GAUSSIAN, {"thresholds": "magureanu-combes-proutiere"}, "only for the reward model bernoulli"),
        (FINITE, {"thresholds": "kaufmann-koolen"}, "bernoulli or gaussian, and this one is finite"),
        (FINITE, {"thresholds": "mixture:of=both"}, 'of is "all"'),
        (FINITE, {"thresholds": "l1:count=101"}, "count must be"),
        (FINITE, {"thresholds": "self-normalised:ridge=0"}, "ridge must be positive"),
        (FINITE, {"thresholds": concentration.SelfNormalised(1.0, np.ones((4, 2)))}, r"features must be \(4, 2, d\)"),
        (FINITE, {"thresholds": concentration.Formula(np.nan)}, "finite number"),
        (FINITE, {"thresholds": concentration.Mixture}, "a threshold is an instance"),
        (FINITE, {"thresholds": []}, "give from 1"),
        (FINITE, {"thresholds": lambda visits, *_: visits}, "must return one number"),
        (FINITE, {"thresholds": lambda visits, *_: math.log(visits.sum())}, "write it with jax.numpy"),
        (FINITE, {"delta": 1}, "delta must be"),
        (FINITE, {"horizon": 1e11}, "limit of 10,000,000,000"),
        (FINITE, {"horizon": 1, "thresholds": "lecture"}, "horizon of at least 2"),
        (FINITE.replace(reward_values=[0, 1, 1]), {}, "holds a value twice"),
        (jb.MDP.stack([FINITE] * 2), {}, "takes one model"),
    ],
)
def test_refusals(mdp, options, message):
    with pytest.raises(jb.InputError, match=message):
        study.check_coverage(Chaser(), mdp, **{"horizon": 100} | options)
