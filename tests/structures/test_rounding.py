"""K depends on the span of features, as far as their precision determines it."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_bounds as jb
from jaxrl_bounds import structures
from tests import programs

T = np.arange(6.0)
MEANS = 0.7 - 0.02 * (T - 2.3) ** 2
BANDIT = jb.models.bandit(MEANS)


def powers(t, degree=3, kind=np.float64):
    """Always five features, so that one program serves."""
    return np.pad(np.vander(t, degree + 1, increasing=True), ((0, 0), (0, 4 - degree)))[None].astype(kind)


def reference(mdp, features, rows=False):
    table = features.reshape(mdp.mask.size, -1)

    def inside(laws, means):
        on_rows = [laws[:, 1:] == table @ cp.Variable((table.shape[1], mdp.states - 1))] if rows else []
        return [means == table @ cp.Variable(table.shape[1]), *on_rows]

    return programs.convex_constant(mdp.transitions, mdp.rewards, inside)


@pytest.fixture(scope="module")
def cubic():
    return reference(BANDIT, powers(T / 5))


def with_a_sum(features):
    return np.concatenate([features[..., :4], features[..., :4].sum(-1, keepdims=True)], -1)


@pytest.mark.parametrize(
    "features",
    [
        powers(T + 2020),
        powers(T + 2020.1),
        powers(T) * [1e-150, 1, 1e150, 1e-9, 1],
        powers(T / 7, kind=np.float32),
        powers(T / 7, kind=np.float32).astype(np.float64),
        with_a_sum(powers((T - 2.5) / 7)).astype(np.float32),
    ],
)
def test_the_same_span_gives_the_same_constant(features, cubic):
    bound = jb.lower_bound(BANDIT, structures.Linear(features, "rewards"))
    assert (bound.lower, bound.upper) == pytest.approx((cubic, cubic), rel=1e-5)


@settings(max_examples=20)
@given(st.floats(0, 9), st.integers(2, 4), st.sampled_from([np.float32, np.float64]))
def test_shifted_powers_are_right_or_refused(digits, degree, kind):
    features = powers(T + 10 ** (digits if kind is np.float64 else digits / 2), degree, kind)
    try:
        bound = jb.lower_bound(BANDIT, structures.Linear(features, "rewards"))
    except jb.InputError as error:
        assert "Centre each variable" in str(error) and digits > 0.5
    else:
        centred = jb.lower_bound(BANDIT, structures.Linear(powers(T - 2, degree), "rewards"))
        assert bound.value == pytest.approx(centred.value, rel=1e-4)


def test_a_square_that_is_lost_in_rounding_is_not_taken_for_redundant():
    """The means are linear, so they fit the span without it."""
    line, structure = jb.models.bandit(0.2 + T / 10), structures.Linear(powers(T + 1.7e9, 2), "rewards")
    with pytest.raises(jb.InputError, match="Centre each variable"):
        jb.lower_bound(line, structure)
    assert np.isnan(jb.lower_bound(line, structure, throw=False).value)


@pytest.mark.slow
def test_float32_means_fit_and_a_real_misfit_does_not(cubic):
    structure = structures.Linear(powers(T, kind=np.float32), "rewards")
    assert jb.lower_bound(jb.models.bandit(MEANS.astype(np.float32)), structure).value == pytest.approx(cubic, rel=1e-4)
    with pytest.raises(jb.InputError, match="misses the reward"):
        jb.lower_bound(jb.models.bandit((MEANS + 1e-4 * (T == 2)).astype(np.float32)), structure)


def test_the_features_of_unavailable_pairs_do_not_matter(cubic):
    mdp = jb.MDP.from_arrays(np.ones((1, 7, 1)), [[*MEANS, 0.0]], mask=[[True] * 6 + [False]])
    structure = structures.Linear(np.concatenate([powers(T), np.full((1, 1, 5), 1e30)], 1), "rewards")
    assert structure.pruned(mdp.mask).violation(mdp) < 1e-9


def test_known_entries_may_be_rounded():
    rng = np.random.default_rng(0)
    rows, means = rng.dirichlet(np.ones(3), (3, 2)), rng.random((3, 2))
    exact, single = (rows, means), (rows.astype(np.float32), means.astype(np.float32))

    def violation(model, known):
        structure = structures.KnownTransitions(known[0]) & structures.KnownRewards(known[1])
        return structure.violation(jb.MDP.from_arrays(*model))

    for model, known in (exact, single), (single, exact), (single, single), [(rows.round(6), means)] * 2:
        assert violation(model, known) < 1e-9
    assert violation(exact, (rows, means + 1e-8)) > 1e-8 and violation(exact, (rows.round(4), means)) > 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 2020])
def test_the_gradient_in_the_features(shift, x64):
    """The means do not use the square, so it may move. Nor does the size of a feature matter."""
    line, features, bend = jb.models.bandit(0.2 + T / 10), powers(T + shift, 2), np.outer(np.sin(2 * T), np.eye(5)[2])

    def constant(features):
        return jb.lower_bound(line, structures.Linear(features, "rewards"), tolerance=1e-8).value

    slopes, rise = (
        jax.grad(constant)(features),
        constant(powers(T, 2) + bend / 200) - constant(powers(T, 2) - bend / 200),
    )
    assert (slopes * bend).sum() == pytest.approx(100 * rise, rel=1e-3) and abs(rise) > 1e-3
    assert abs((slopes * features).sum(1)).max() < 1e-6 * abs(slopes * features).max()


@pytest.mark.slow
def test_rounding_does_not_make_the_optimal_pairs_independent():
    """One action is best everywhere, so the features of the four optimal pairs have a rank of 2."""
    rng, (s, a) = np.random.default_rng(0), np.meshgrid([0.1, 0.2, 0.3, 0.45], [0.1, 0.4, 0.7], indexing="ij")
    corners = np.stack([s * a, s * (1 - a), (1 - s) * a, (1 - s) * (1 - a)], -1)
    mdp = jb.MDP.from_arrays(corners @ rng.dirichlet(np.full(4, 9), 4), corners @ [0.9, 0.3, 0.7, 0.2])
    expected = reference(mdp, np.stack([1 + 0 * s, s, a, s * a, a * a], -1), rows=True)
    for shift in 0, 1:
        x, y = s + shift, a + shift
        structure = structures.Linear(np.stack([1 + 0 * x, x, y, x * y, y * y], -1).astype(np.float32))
        bound = jb.lower_bound(mdp, structure)
        assert (bound.lower, bound.upper) == pytest.approx((expected, expected), rel=1e-4)


@pytest.mark.slow
def test_projection_onto_float32_features_that_should_sum_to_1():
    rng = np.random.default_rng(0)
    features = rng.dirichlet(np.ones(4), (3, 2))
    mdp = jb.MDP.from_arrays(rng.dirichlet(np.ones(3), (3, 2)), rng.random((3, 2)))
    rows = features.reshape(6, 4) @ cp.Variable((4, 3))
    likelihood = cp.sum(cp.multiply(mdp.transitions.reshape(6, 3), cp.log(rows)))
    cp.Problem(cp.Maximize(likelihood), [cp.sum(rows, 1) == 1]).solve()
    found = structures.Linear(features.astype(np.float32)).project(mdp)
    assert found.transitions.reshape(6, 3) == pytest.approx(rows.value, abs=1e-4)


@pytest.mark.slow
def test_a_linear_q_function_depends_on_the_span_alone(cubic):
    for features in powers(T + 2020), powers(T / 7, kind=np.float32):
        assert jb.lower_bound(BANDIT, structures.QFunction.linear(features)).value == pytest.approx(cubic, rel=1e-4)
    with pytest.raises(jb.InputError, match="Centre each variable"):
        jb.lower_bound(BANDIT, structures.QFunction.linear(powers(T + 2020, kind=np.float32)))


def logistic(weights, features):
    return None, jax.nn.sigmoid(features @ weights)


def test_a_family_holds_the_model_that_it_computes_in_float32():
    weights, features = np.float32([0.3, 1.1, -0.7, 0.2, 0]), powers(T / 7, 2, np.float32)
    means, family = logistic(weights, features)[1], structures.Parametric(logistic, weights, (features,))
    assert means.dtype == jnp.float32 and family.violation(jb.models.bandit(means[0])) < 1e-9
    assert family.violation(jb.models.bandit(means[0] + 1e-4 * (T == 2))) > 1e-5


@pytest.mark.slow
def test_a_nudge_out_of_the_span_does_not_pass_for_rounding():
    table = jb.study.sensitivity(BANDIT, structures.Linear(powers(T / 7, 2, np.float32), "rewards"))
    assert "reward" not in set(table["part"])
