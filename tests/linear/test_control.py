import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

import jaxrl_bounds as jb
from jaxrl_bounds.linear import CertaintyEquivalence, System, ThompsonSampling, simulate_control, solve_riccati
from tests.linear.exact import jordan, turned
from tests.linear.noise import noise_of

A, B, Q, R = np.array([[1.2, 0.3], [0.2, 0.5]]), np.array([[0.5], [1.0]]), np.diag([2.0, 0.5]), np.array([[3.0]])
SYSTEM = System(A, B, Q, R, feedback=np.array([[-0.9, -0.3]]), noise_variance=4.0, input_variance=2.0)


def scipy_solution(a, b, q=Q, r=R):
    """With one Newton step, since SciPy alone can be off by 1e-8 on a badly scaled system."""

    def gain(cost_to_go):
        return -np.linalg.solve(r + b.T @ cost_to_go @ b, b.T @ cost_to_go @ a)

    first = linalg.solve_discrete_are(a, b, q, r)
    loop = a + b @ gain(first)
    residual = q + gain(first).T @ r @ gain(first) + loop.T @ first @ loop - first
    cost_to_go = first + linalg.solve_discrete_lyapunov(loop.T, residual)
    return cost_to_go, gain(cost_to_go)


def assert_agrees(*matrices):
    found = solve_riccati(*matrices)
    for ours, theirs in zip((found.cost_to_go, found.gain), scipy_solution(*matrices), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-8 * abs(theirs).max() + 1e-12)


@given(st.integers(0, 10**6), st.sampled_from([0.3, 1, 3]), st.integers(1, 4), st.sampled_from([1e-3, 1, 1e3]))
def test_riccati_agrees_with_scipy(seed, scale, rank, price):
    a, b, c, d = np.random.default_rng(seed).normal(size=(4, 4, 4))
    assert_agrees(scale * a, b[:, :2], c[:rank].T @ c[:rank], price * d[:2] @ d[:2].T)


@pytest.mark.parametrize(
    "matrices",
    [
        (A, B, 0 * Q, R),  # only the need to be stable makes the input worth its cost
        (A / 2, B, 0 * Q, R),
        (np.diag([2.0, 0.5]), B, np.diag([0.0, 1.0]), R),
        (np.diag([2.0, 0.5]), np.array([[1.0], [0]]), Q, R),
        (jordan(1, 2), B, Q * 1e-6, R),
        (jordan(0, 2), B, Q, R),
        (A / 2, 0 * B, Q, R),
    ],
)
def test_riccati_on_degenerate_systems(matrices):
    assert_agrees(*matrices)


@pytest.mark.parametrize(
    "system, message",
    [
        (System(np.diag([0.5, 2]), [1, 0]), "cannot be stabilised"),
        (System(np.diag([0.5, 1]), [1, 0]), "cannot be stabilised"),
        (System(1.1 * np.eye(2), [0.3, 0.7]), "cannot be stabilised"),
        (System(turned(np.diag([0.5, 1.5])), turned(np.diag([1, 0]))[:, 0]), "cannot be stabilised"),
        (System(np.diag([0.5, 1]), B, 0), "modulus 1 has no cost"),
        (System(A, B, [[1, 2], [2, 1]]), "Q .* semidefinite"),
        (System(A, B, [[1, 0.5], [0, 1]]), "Q .* symmetric"),
        (System(A, B, Q, -1), "R .* positive semidefinite"),
        (A, "needs inputs"),
    ],
)
def test_systems_with_no_solution(system, message):
    with pytest.raises(jb.InputError, match=message):
        solve_riccati(system)


def test_a_free_marginal_mode_gives_the_limit_of_the_stabilising_solutions():
    found = solve_riccati(np.diag([0.5, 1]), B, np.diag([1, 0]), R).cost_to_go
    alone = linalg.solve_discrete_are([[0.5]], B[:1], [[1]], R)
    assert found == pytest.approx(linalg.block_diag(alone, 0), abs=1e-7)


def test_riccati_gradient(x64):
    def figure(step):
        best = solve_riccati(A + step * Q, B * (1 + step), Q + step * np.ones((2, 2)), R - step)
        return best.average_cost + best.gain[0, 1]

    assert jax.jit(jax.grad(figure))(0.0) == pytest.approx((figure(1e-6) - figure(-1e-6)) / 2e-6, rel=1e-6)


def test_certainty_equivalence_equals_a_plain_loop_on_the_same_noise():
    runs = simulate_control(CertaintyEquivalence(10, exploration=0.7), SYSTEM, 300, 1, seed=2, first=5, times=[300])
    (cost_to_go, best), gain = scipy_solution(A, B), SYSTEM.feedback
    state, gram, cross, regret, paid, ends, volume = np.zeros(2), 4 * np.eye(3), 0, 0, 0, 10, np.inf
    for time, noise in enumerate(2 * noise_of(2, 5, 300, 3)):
        if time >= ends or np.linalg.det(gram) > 2 * volume:
            gain = scipy_solution(*np.hsplit(cross @ np.linalg.inv(gram), [2]))[1]
            ends, volume = 2 * time, np.linalg.det(gram)
        action = gain @ state + noise[2:] * np.sqrt(0.5 if time < 10 else 0.7 / np.sqrt(time + 1))
        cost, expected = state @ Q @ state + action @ R @ action, A @ state + B @ action
        regret += cost + expected @ cost_to_go @ expected - state @ cost_to_go @ state
        regressors, state, paid = np.append(state, action), expected + noise[:2], paid + cost
        gram, cross = gram + np.outer(regressors, regressors), cross + np.outer(state, regressors)
    assert runs.regret[0, 0] == pytest.approx(regret, rel=1e-6)
    assert runs.realised_regret[0, 0] == pytest.approx(paid - 300 * 4 * np.trace(cost_to_go), rel=1e-6)
    assert runs.gains[0] == pytest.approx(gain) and runs.gains[0] == pytest.approx(best, abs=0.3)


def test_thompson_sampling_draws_from_the_posterior():
    """A draw is off by the estimate's error and an independent one as large, so its variance is twice as great."""
    best, errors = scipy_solution(A, B)[1], []
    for learner in CertaintyEquivalence(400), ThompsonSampling(400):
        errors.append(((simulate_control(learner, SYSTEM, 401, 600).gains - best) ** 2).mean())
    assert errors[1] / errors[0] == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("learner", [CertaintyEquivalence(), ThompsonSampling()])
def test_regret_grows_as_the_square_root(learner):
    runs = simulate_control(learner, SYSTEM, 16_000, 30, times=[250, 1000, 4000])
    late, early = np.diff(runs.regret.mean(0))[[2, 0]]
    assert 2.5 < late / early < 6.5  # 4 for the square root, 16 for linear regret and 1 for logarithmic
    again = simulate_control(learner, SYSTEM, 1000, 3, first=9, times=[77])
    assert (again.regret[:, -1] == runs.regret[9:12, 1]).all()


def test_a_diverging_run_gets_a_status():
    open_loop = SYSTEM.replace(feedback=None)
    with pytest.warns(RuntimeWarning, match="3 of 3 .* state passed"), pytest.warns(jb.AssumptionWarning):
        runs = simulate_control(ThompsonSampling(500, escape=1e12), open_loop, 1000, 3, times=[10])
    assert (runs.status == jb.Status.DIVERGED).all() and np.isfinite(runs.regret[:, 0]).all()
    assert np.isnan(runs.regret[:, 1]).all() and np.isnan(runs.gains).all()
    summary = jb.study.summarise_control(open_loop, runs.times, {"x": runs.regret}, {"x": runs.status})["agents"]["x"]
    assert (summary["failed"], summary["status"], summary["median"]) == (3, "diverged", np.inf)
    with pytest.warns(jb.AssumptionWarning):
        assert not simulate_control(ThompsonSampling(500), open_loop, 1000, 3).status.any()


@pytest.mark.parametrize("learner", ["thompson", ThompsonSampling(prior_variance=0), CertaintyEquivalence(decay=-1)])
def test_bad_learners(learner):
    with pytest.raises(jb.InputError, match=r"learner|prior_variance|decay"):
        simulate_control(learner, SYSTEM, 10)
