import json

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import jaxrl_bounds as jb
from jaxrl_bounds.bounds import simplified_bound
from jaxrl_bounds.cli import main
from jaxrl_bounds.structures import Distances, Lipschitz
from tests import programs, references
from tests.structures.examples import assert_confusing, reference

MDP, SMOOTH, _ = reference("smooth-3x2")


@pytest.mark.parametrize("name", ["lipschitz-bandit", "smooth-3x2", pytest.param("smooth-4x3", marks=pytest.mark.slow)])
def test_reference_values_lie_in_the_bracket(name):
    mdp, structure, constant = reference(name)
    bound = jb.lower_bound(mdp, structure)
    assert bound.tight and bound.lower <= bound.upper <= bound.lower * (1 + 1e-5)
    assert bound.lower * (1 - 1e-4) <= constant <= bound.upper * (1 + 1e-4)  # the reference's own accuracy
    assert (bound.rates * bound.gaps).sum() == pytest.approx(bound.value, rel=1e-5)
    assert bound.weights.sum() == pytest.approx(bound.value, rel=1e-4)
    assert_confusing(mdp, structure, bound)


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_bandits_give_the_lipschitz_program(seed):
    rng = np.random.default_rng(seed)
    places, slope = np.sort(rng.random(6)), rng.uniform(0.2, 0.9)
    means = 0.5 + np.cumsum(slope * rng.uniform(-1, 1, 6) * np.diff(places, prepend=0.0)) / 2
    worse = means < means.max()
    raised = np.maximum(means, means.max() - slope * np.abs(places[:, None] - places))
    gaps, divergences = (means.max() - means)[worse], references.kl(means, raised)[worse][:, worse]
    program = optimize.linprog(gaps / np.diag(divergences), -divergences / np.diag(divergences), -np.ones(5))
    bound = jb.lower_bound(jb.models.bandit(means), Lipschitz([0.0], places, 1.0, slope))
    assert bound.lower * (1 - 1e-7) <= program.fun <= bound.upper * (1 + 1e-7) <= bound.lower * 1.001


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.floats(1, 3))
def test_orderings_and_relabelling(seed, looser):
    rng = np.random.default_rng(seed)
    rows, means = references.random_model(seed, 3, 2)
    mdp = jb.MDP.from_arrays(0.7 * MDP.transitions + 0.3 * rows, 0.7 * MDP.rewards + 0.3 * means)
    tight = Lipschitz(np.sort(rng.random(3)), [0.0, 1.0]).tightest(mdp)

    def scaled(factor):
        return tight.replace(
            state_constant=factor * tight.state_constant, action_constant=factor * tight.action_constant
        )

    least, more, huge, plain = (jb.lower_bound(mdp, each) for each in (tight, scaled(looser), scaled(1e9), None))
    assert least.lower <= more.upper and more.lower <= plain.upper
    assert huge.value == pytest.approx(plain.value, rel=1e-5)
    assert least.upper <= least.simplified <= plain.simplified * (1 + 1e-12) and least.simplified <= least.closed_form
    assert huge.simplified == pytest.approx(plain.simplified)
    assert_confusing(mdp, tight, least)

    order = rng.permutation(3)
    relabelled = jb.MDP.from_arrays(mdp.transitions[order][..., order], mdp.rewards[order])
    other = jb.lower_bound(relabelled, tight.replace(states=tight.states[order]))
    assert other.value == pytest.approx(least.value, rel=1e-5)


@pytest.mark.slow
def test_exponents_dimensions_and_a_mask_against_cvxpy():
    states, mask = np.array([[0.0, 0.0], [0.3, 0.4], [1.0, 0.1]]), np.array([[1, 1], [1, 1], [0, 1]], bool)
    mdp = jb.MDP.from_arrays(MDP.transitions, MDP.rewards, "gaussian", mask=mask)
    structure = Lipschitz(states, [0.0, 2.0], state_exponent=0.5, action_exponent=1.5).tightest(mdp)
    constants = structure.state_constant, structure.action_constant
    constraints = programs.lipschitz(states, [0.0, 2.0], *np.multiply(constants, 1 + 1e-9), (0.5, 1.5), mask)
    expected = programs.convex_constant(MDP.transitions, MDP.rewards, constraints, "gaussian", mask)
    matrix = Distances(np.linalg.norm(states[:, None] - states, axis=-1))
    assert jb.lower_bound(mdp, structure.replace(states=matrix)).value == pytest.approx(expected, rel=3e-4)
    assert expected < 0.95 * jb.lower_bound(mdp).value
    for smaller in [0.999, 1], [1, 0.999]:
        state_constant, action_constant = np.multiply(constants, smaller)
        assert structure.replace(state_constant=state_constant, action_constant=action_constant).violation(mdp) > 1e-6


@pytest.mark.parametrize(("states", "constant"), [(4, 39.2), (8, 52.71), (32, 54.91)])
def test_two_cluster_table(states, constant):
    places = np.concatenate([np.linspace(-0.1, 0, states // 2), np.linspace(1, 1.1, states // 2)])
    bound = simplified_bound(jb.models.two_cluster(states), Lipschitz(places, [0, 1], 2, 2))
    assert bound.value == pytest.approx(constant, abs=0.005) and bound.value <= bound.closed_form


def test_a_model_outside_is_refused_with_its_pairs_and_constants_that_fit():
    with pytest.raises(jb.SolverError, match=r"rewards of \(state 0, action 0\) and \(state 2, action 0\)") as error:
        jb.lower_bound(MDP, SMOOTH.replace(state_constant=0.1))
    constants = {
        name: float(value)
        for name, value in (part.split("=") for part in str(error.value).split("are ")[1].split(", "))
    }
    assert constants["state_constant"] == pytest.approx(2 * (0.6295 - 0.4389))
    assert jb.lower_bound(MDP, SMOOTH.replace(**constants)).tight
    outside = jb.lower_bound(MDP, SMOOTH.replace(state_constant=0.1), throw=False)
    assert outside.status == jb.Status.OUTSIDE_STRUCTURE and np.isnan([outside.value, outside.lower]).all()


def test_a_wide_tolerance_does_not_make_a_bracket_tight():
    bound = jb.lower_bound(MDP, SMOOTH, tolerance=0.5)
    assert bound.upper > 1.001 * bound.lower and not bound.tight


@pytest.mark.parametrize("cap", [1, 3, 6, 8])
def test_running_out_of_steps_gives_a_true_bracket_and_no_value(cap):
    bound = jb.lower_bound(MDP, SMOOTH, max_iterations=cap, tolerance=1e-9, throw=False)
    assert bound.lower <= 5.7945 and bound.upper >= 5.794
    if cap <= 3:
        assert bound.status == jb.Status.ITERATION_CAP and np.isnan(bound.value) and not bound.tight
        with pytest.raises(jb.SolverError, match=r"raise max_iterations. So far, .* <= K <= "):
            jb.lower_bound(MDP, SMOOTH, max_iterations=cap)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"states": [0.0, 1.0]}, "has 3 states"),
        ({"state_constant": -1.0}, "constants must be at least 0"),
        ({"action_exponent": float("nan")}, "exponents positive"),
        ({"state_constant": [1.0, 2.0]}, "must be one number"),
        ({"on": "reward"}, "on must be"),
        ({"states": [[0.0], [1.0, 2.0], [3.0]]}, "differ in length"),
        ({"states": Distances(np.triu(np.ones((3, 3)), 1))}, "distances symmetric"),
    ],
)
def test_bad_fields_are_named(changes, message):
    with pytest.raises(jb.InputError, match=message):
        SMOOTH.replace(**changes).violation(MDP)


def test_a_search_past_the_memory_limit_is_refused():
    with pytest.raises(jb.InputError, match="past its limit of 2 GB"):
        jb.lower_bound(jb.models.two_cluster(64), Lipschitz(state_constant=9, action_constant=9))


def test_a_batch_on_several_threads_agrees_with_single_calls():
    shifts = np.linspace(0, 0.02, 700)[:, None, None] * [0, 1]
    batch = jb.MDP.from_arrays(np.broadcast_to(MDP.transitions, (700, 3, 2, 3)), MDP.rewards - shifts)
    bounds = jb.lower_bound(batch, SMOOTH)
    assert bounds.tight.all() and (np.diff(bounds.value) > 0).all()
    assert bounds.value[-1] == pytest.approx(jb.lower_bound(batch.instance(-1), SMOOTH).value, rel=1e-6)


def test_projection_is_the_nearest_model_by_cvxpy():
    import cvxpy as cp

    rows, means = references.random_model(3, 3, 2)
    weights = np.arange(1.0, 7).reshape(3, 2)
    nearest = SMOOTH.project(jb.MDP.from_arrays(rows, means), weights)
    new_rows, new_means = cp.Variable((6, 3)), cp.Variable(6)
    costs = cp.sum(cp.rel_entr(rows.reshape(6, 3), new_rows), 1) + cp.rel_entr(means.ravel(), new_means)
    costs += cp.rel_entr(1 - means.ravel(), 1 - new_means)
    inside = programs.lipschitz(SMOOTH.states, SMOOTH.actions, 0.42, 0.52)(new_rows, new_means)
    cp.Problem(cp.Minimize(weights.ravel() @ costs), [*inside, cp.sum(new_rows, 1) == 1]).solve(cp.CLARABEL)
    np.testing.assert_allclose(nearest.transitions.reshape(6, 3), new_rows.value, atol=1e-4)
    np.testing.assert_allclose(nearest.rewards.ravel(), new_means.value, atol=1e-4)
    assert SMOOTH.violation(nearest) <= 1e-9
    np.testing.assert_allclose(SMOOTH.project(MDP).transitions, MDP.transitions, atol=1e-15)


def test_the_search_lowers_for_cuda_under_vmap_and_grad_without_callbacks(x64):
    def value(constant):
        return jb.lower_bound(MDP, SMOOTH.replace(state_constant=constant)).value

    text = jax.jit(jax.vmap(jax.grad(value))).trace(np.ones(2)).lower(lowering_platforms=("cuda",)).as_text()
    assert "callback" not in text and "cholesky" in text.lower().replace("potrf", "cholesky")


def test_the_command_gives_the_binding_models_or_the_bracket(tmp_path, capsys):
    np.savez(tmp_path / "model.npz", transitions=MDP.transitions, rewards=MDP.rewards)
    np.save(tmp_path / "states.npy", SMOOTH.states)
    structure = f"lipschitz:states={tmp_path / 'states.npy'},actions=0,1,state_constant=0.42,action_constant=0.52"
    line = ["bound", str(tmp_path / "model.npz"), "--structure", structure]
    assert main([*line, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["value"], result["unstructured"]) == pytest.approx((5.7942, 6.427442), rel=1e-4)
    assert [model["pair"] for model in result["confusing"]] == [[0, 0], [1, 0], [2, 0]]
    assert main(line) == 0 and "so it saves 9.9%" in capsys.readouterr().out
    assert main([*line, "--json", "--max-iterations", "3"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert (
        result["value"] is None and result["status"] == "iteration_cap" and result["lower"] < 5.7942 < result["upper"]
    )


def test_nearly_equal_coordinates_lose_no_constraint():
    mdp, places = jb.models.bandit((0.5, 0.5, 0.55, 0.6, 0.58, 0.57)), np.array([0.3, 0.1 + 0.2, 0.5, 0.9, 1.0, 1.1])
    structure = Lipschitz([0.0], places, 1.0, 0.3).pruned(mdp.mask)
    assert structure.violation(mdp) == 0
    assert structure.violation(mdp.replace(rewards=mdp.rewards - [0.4, 0.4, 0, 0, 0, 0])) > 0.3


def test_a_best_mean_a_hair_below_the_top_does_not_give_zero():
    mdp, structure, _ = reference("lipschitz-bandit")
    mdp = mdp.replace(rewards=mdp.rewards + 0.3 - 1e-8)
    bound = jb.lower_bound(mdp, structure, throw=False)
    assert bound.status == jb.Status.ILL_CONDITIONED and bound.upper > 0.1
