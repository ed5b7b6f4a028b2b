"""Costs with a singular R, or a cross term."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

import jaxrl_bounds as jb
from jaxrl_bounds.cli import main
from jaxrl_bounds.linear import CertaintyEquivalence, System, ThompsonSampling, simulate_control, solve_riccati
from jaxrl_bounds.study.running.identity import digest
from tests.linear.noise import noise_of

CASES = Path(__file__).parents[1] / "data" / "cases"
A, B, Q = np.array([[1.2, 0.3], [0.2, 0.5]]), np.array([[0.5], [1.0]]), np.diag([2.0, 0.5])
FEEDBACK = np.array([[-0.9, -0.3]])
COSTS = [([[0.0]], [[0.0], [0.0]]), ([[1e-20]], [[0.0], [0.0]]), ([[3.0]], [[1.5], [-0.5]])]  # R and N


def scipy_solution(a, b, q, r, n):
    cost_to_go = linalg.solve_discrete_are(a, b, q, r, s=n)
    return cost_to_go, -np.linalg.solve(r + b.T @ cost_to_go @ b, b.T @ cost_to_go @ a + np.transpose(n))


@pytest.mark.parametrize("name, cost, gain", [("lq_free_input", 1, -2), ("lq_cross_term", 2.0809586, -0.972798)])
def test_the_command_on_files(name, cost, gain, capsys):
    assert main(["regulate", str(CASES / f"{name}.npz"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["cost_to_go"][0][0], found["gain"][0][0]) == pytest.approx((cost, gain), rel=1e-7)


def test_a_cross_term_in_text(tmp_path):
    (path := tmp_path / "plant.txt").write_text("A = [1.2 0.3; 0.2 0.5]\nB = [0.5; 1]\nN = [0.25; -0.5]")
    expected = scipy_solution(A, B, np.eye(2), np.eye(1), [[0.25], [-0.5]])[0]
    assert solve_riccati(jb.linear.load(path)).cost_to_go == pytest.approx(expected)


@given(st.integers(0, 10**6), st.sampled_from([0.3, 1]), st.integers(2, 6), st.integers(0, 2), st.booleans())
def test_the_cost_of_any_outputs_agrees_with_scipy(seed, scale, outputs, rank, crossed):
    """The cost is |C x + D u|^2, or that without its cross term, for a D of any rank."""
    a, b, c, d, mix = np.random.default_rng(seed).normal(size=(5, 6, 4))
    c, d = c[:outputs], d[:outputs, :rank] @ mix[:rank, :2]
    matrices = scale * a[:4], b[:4, :2], c.T @ c, d.T @ d, crossed * c.T @ d
    found = solve_riccati(*matrices)
    for ours, theirs in zip((found.cost_to_go, found.gain), scipy_solution(*matrices), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6 * (abs(theirs).max() + 1))


def test_a_cross_term_that_cancels_the_cost():
    """(c x + u)^2 is 0 under u = -c x, which is stable. Rounded to float32, that cost is slightly indefinite."""
    c = np.array([[0.9, 0.3]])
    for kind, error in (np.float64, 1e-12), (np.float32, 1e-6):
        found = solve_riccati(A, B, (c.T @ c).astype(kind), 1, c.T.astype(kind))
        assert found.cost_to_go == pytest.approx(0, abs=error) and found.gain == pytest.approx(-c, abs=error)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((A, B, Q, 1, [2, 0]), "N .* too large for Q and R"),
        ((A, B, Q, 0, [1e-4, 0]), "N .* too large for Q and R"),
        ((A, B, Q, -1), "R .* semidefinite"),
        ((A, B, Q, 1, 0.5), r"N .* needs \(2, 1\)"),
        ((A, B, 0, 0), "gain is not unique"),
        ((np.eye(4) / 2, np.ones((4, 2)), 1, 0), "gain is not unique"),
        ((System(A, cross_cost=[1, 0]),), "N .* needs inputs"),
        ((System(A, B), B), "a System alone"),
        ((A, B, Q, 1, None, B), "A, B, Q, R and N"),
    ],
)
def test_costs_that_are_refused(arguments, message):
    with pytest.raises(jb.InputError, match=message):
        solve_riccati(*arguments)


def test_the_gradient_agrees_with_differences_of_scipy(x64):
    def figure(solve, step, r, n):
        cost_to_go, gain = solve(A + step * Q, B * (1 + step), Q + step, r + step * r + step**2, n * (1 - 3 * step))
        return cost_to_go.trace() + gain[0, 1]

    def ours(*matrices):
        return (best := solve_riccati(*matrices)).cost_to_go, best.gain

    slope = jax.jit(jax.grad(figure, 1), static_argnums=0)
    for r, n in (map(np.array, costs) for costs in COSTS):
        expected = (figure(scipy_solution, 1e-5, r, n) - figure(scipy_solution, -1e-5, r, n)) / 2e-5
        assert slope(ours, 0.0, r, n) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("r, n", COSTS)
def test_certainty_equivalence_equals_a_plain_loop_on_the_same_noise(r, n):
    system = System(A, B, Q, r, FEEDBACK, cross_cost=n)
    runs = simulate_control(CertaintyEquivalence(10), system, 300, 1, seed=2, first=5, times=[300])
    cost_to_go, gain = scipy_solution(A, B, Q, r, n)[0], FEEDBACK
    state, gram, moments, regret, paid, ends, volume = np.zeros(2), np.eye(3), 0, 0, 0, 10, np.inf
    for time, noise in enumerate(noise_of(2, 5, 300, 3)):
        if time >= ends or np.linalg.det(gram) > 2 * volume:
            gain = scipy_solution(*np.hsplit(moments @ np.linalg.inv(gram), [2]), Q, r, n)[1]
            ends, volume = 2 * time, np.linalg.det(gram)
        action = gain @ state + noise[2:] * (1 if time < 10 else (time + 1) ** -0.25)
        cost, expected = state @ Q @ state + action @ r @ action + 2 * state @ n @ action, A @ state + B @ action
        regret += cost + expected @ cost_to_go @ expected - state @ cost_to_go @ state
        regressors, state, paid = np.append(state, action), expected + noise[:2], paid + cost
        gram, moments = gram + np.outer(regressors, regressors), moments + np.outer(state, regressors)
    assert runs.regret[0, 0] == pytest.approx(regret, rel=1e-6)
    assert runs.realised_regret[0, 0] == pytest.approx(paid - 300 * np.trace(cost_to_go), rel=1e-6)
    assert runs.gains[0] == pytest.approx(gain)


@pytest.mark.parametrize("r, n", COSTS)
def test_thompson_sampling_finds_the_optimal_gain(r, n):
    runs = simulate_control(ThompsonSampling(), System(A, B, Q, r, FEEDBACK, cross_cost=n), 8000, 20)
    best, plain = (scipy_solution(A, B, Q, *costs)[1] for costs in ((r, n), ([[3.0]], 0 * B)))
    assert abs(runs.gains.mean(0) - best).max() < 0.05 < abs(best - plain).max() / 2


def test_only_a_cross_term_changes_a_systems_fingerprint(tmp_path):
    """The two constants are those that release 0.5.1 stored."""

    def fingerprint(text):
        (path := tmp_path / "plant.txt").write_text(text)
        return digest(jb.linear.load(path))

    plant = "A=[1.2 0.3; 0.2 0.5]\nB=[0.5; 1]\nK=[-0.9 -0.3]\n"
    assert fingerprint("A=[0.9 0.3; 0.2 0.5]") == "#db2b6122d3f7378058c5"
    assert fingerprint(plant) == "#13c639b68421f810dcd4" != fingerprint(plant + "N=[0; 0.1]")


@pytest.mark.parametrize("line", ["Nxu = [0.5]", "noise_variance=4", "discount=.9"])
def test_a_setting_is_not_passed_over_as_a_title(tmp_path, line):
    (path := tmp_path / "plant.txt").write_text(f"{line}\nA = 1.2\nB = 1")
    with pytest.raises(jb.InputError, match=r"line 1: \w+ is not one of"):
        jb.linear.load(path)
