import numpy as np
import pytest
from scipy import linalg, stats

import jaxrl_bounds as jb
from jaxrl_bounds.linear import System, least_squares, measured_complexity, simulate_identification
from jaxrl_bounds.linear.frame import frame_of
from jaxrl_bounds.linear.system import one_system
from tests.linear import exact
from tests.linear.exact import jordan, rotation, turned
from tests.linear.noise import noise_of

MIXED = np.array([[1.2, 0.3], [0.2, 0.5]])


def exact_deviation(system, noise):
    """Least squares less the truth, on a path followed in the user's coordinates with every digit."""
    states, scale = len(system.dynamics), np.sqrt(system.input_variance / system.noise_variance)
    shocks, excitations = (
        exact.exact(noise[:, :states] @ frame_of(system).basis.T),
        exact.exact(scale * noise[:, states:]),
    )
    with exact.digits(system.dynamics + system.inputs @ system.feedback, len(noise)):
        truth, feedback = exact.exact(np.hstack([system.dynamics, system.inputs])), exact.exact(system.feedback)
        state, gram, cross = exact.exact(np.zeros(states)), 0, 0
        for shock, excitation in zip(shocks, excitations, strict=True):
            regressors = np.append(state, feedback @ state + excitation)
            state = truth @ regressors + shock
            gram, cross = gram + np.outer(regressors, regressors), cross + np.outer(state, regressors)
        return (cross @ exact.inverse(gram) - truth).astype(float)


SYSTEMS = {
    "stable": MIXED / 2,
    "growing and decaying, past float64's range": 2 * MIXED - 0.5 * np.eye(2),
    "double integrator": turned(jordan(1, 2)),
    "growing pair": 1.05 * rotation(1),
    "growing Jordan block": turned(jordan(1.1, 2)),
    "two rates of growth": np.array([[1.05, 0], [3, -1.4]]),
    "inputs and feedback": System(MIXED, [0, 2], feedback=[-0.8, -0.4], noise_variance=4, input_variance=0.5),
    "inputs that do not stabilise": System(MIXED, [0, 2], feedback=[0.1, 0]),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_errors_equal_those_of_the_same_path_in_extended_precision(name):
    system = one_system(SYSTEMS[name])
    runs = simulate_identification(system, 1100, 1, seed=3, first=70, times=[1, 21])
    noise = noise_of(3, 70, 1100, sum(system.inputs.shape))
    early, late = exact_deviation(system, noise[:21]), exact_deviation(system, noise)
    assert runs.errors[0] == pytest.approx([np.inf, np.linalg.norm(early), np.linalg.norm(late)], rel=1e-5, abs=0)
    assert runs.estimates[0] == pytest.approx(np.hstack([system.dynamics, system.inputs]) + late, abs=1e-10)


def test_the_operator_norm():
    runs = simulate_identification(MIXED, 50, 3, times=[50], norm="operator")
    assert runs.errors[:, 0] == pytest.approx(np.linalg.norm(runs.estimates - MIXED, 2, axis=(1, 2)))


@pytest.mark.parametrize("dynamics, horizon", [(turned(1.2 * np.eye(2)), 400), (turned(jordan(1, 2), 1), 2e6)])
def test_paths_that_float64_cannot_resolve_get_a_status(dynamics, horizon, optimised):
    with pytest.warns(RuntimeWarning, match="2 of 2 replicates failed"):
        runs = simulate_identification(dynamics, horizon, 2, times=[20])
    assert (runs.status == jb.Status.ILL_CONDITIONED).all() and np.isnan(runs.estimates).all()
    assert np.isfinite(runs.errors[:, 0]).all() and np.isnan(runs.errors[:, 1]).all()


def test_the_noise_is_standard_normal_and_independent():
    noise = noise_of(0, 0, 48_000, 2)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01 > stats.kstest(1.03 * noise.ravel(), "norm").pvalue
    blocks = noise.reshape(-1, 32)
    for values in blocks, blocks**2:
        assert abs(np.corrcoef(values.T) - np.eye(32)).max() < 4.5 / np.sqrt(len(blocks))


def test_a_replicate_depends_on_its_seed_and_number_alone():
    whole = simulate_identification(MIXED, 40, 200, seed=1).errors
    assert (simulate_identification(MIXED, 40, 77, seed=1, first=101, workers=1).errors == whole[101:178]).all()
    assert len({*whole[:, -1], *simulate_identification(MIXED, 40, 200, seed=2).errors[:, -1]}) == 400


def test_measured_complexity_follows_the_normal_limit_and_is_above_the_bound():
    """For A = 0, t times the squared error tends to chi-squared with four degrees of freedom."""
    runs = simulate_identification(np.zeros((2, 2)), 2000, 3000, times=np.arange(700, 1300, 10))
    measured = measured_complexity(runs.times, runs.errors, 0.1, 0.05)
    assert measured.low < stats.chi2.ppf(0.95, 4) / 0.1**2 <= measured.high < 1.2 * measured.low
    assert measured.low > jb.linear.sample_complexity_bound(np.zeros((2, 2)), 0.1, 0.05)


def test_measured_complexity_with_relapses_censoring_and_failures():
    times, errors = [1, 2, 3, 4], np.zeros((200, 4))
    errors[:100, 0] = errors[:30, 2] = errors[:10, 3] = 1
    assert measured_complexity(times, errors, 0.5, 0.05)[:4] == (4, 3, np.inf, False)
    assert measured_complexity(times, errors, 0.5, 0.3)[:4] == (2, 1, 2, False)
    assert measured_complexity(times, errors, 0.5, 0.01)[:4] == (np.inf, 4, np.inf, True)
    errors[-1, 3] = np.nan
    assert np.isnan(measured_complexity(times, errors, 0.5, 0.05).steps)
    assert measured_complexity(times, errors, 0.5, 0.3).steps == 2


def test_recorded_paths():
    generator = np.random.default_rng(0)
    inputs, states = generator.normal(size=(3, 200, 1)), generator.normal(size=(3, 201, 2))
    for time in range(200):
        states[:, time + 1] += states[:, time] @ MIXED.T * [[0.5], [0.8], [1]] + inputs[:, time]
    fit = least_squares(states, inputs, throw=False)
    for path in 0, 1:
        expected = linalg.lstsq(np.hstack([states[path, :-1], inputs[path]]), states[path, 1:])[0].T
        assert np.hstack([fit.dynamics[path], fit.inputs[path]]) == pytest.approx(expected)
    assert fit.status.tolist() == [0, 0, jb.Status.ILL_CONDITIONED] and np.isnan(fit.dynamics[2]).all()
    with pytest.raises(jb.SolverError, match=r"instance 0 .* pure feedback"):
        least_squares(states, states[:, :-1, :1] * 0.3)
    with pytest.raises(jb.InputError, match="inputs has shape"):
        least_squares(states, inputs[:, 1:])


@pytest.mark.parametrize(
    "system, options, message",
    [
        (System(MIXED, [0, 1], input_variance=0), {}, "cannot be told from A"),
        ([MIXED, MIXED], {}, "not a batch"),
        (MIXED, {"norm": "max"}, "norm must be"),
        (MIXED, {"first": -1}, "first replicate"),
        (MIXED, {"seeds": 1e8}, "past the limit"),
    ],
)
def test_bad_requests(system, options, message):
    with pytest.raises(jb.InputError, match=message):
        simulate_identification(system, 100, **options)
