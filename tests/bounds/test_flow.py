"""Models whose optimal policy leaves states unvisited."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import jaxrl_bounds as jb
from jaxrl_bounds import structures
from tests import programs, references
from tests.bounds import all_policies
from tests.bounds.checking import assert_floor, knowing, padded, random_case
from tests.structures.examples import Budget, assert_confusing

slow = pytest.mark.slow
QUEUE = padded(jb.models.queue().transitions, jb.models.queue().rewards)


def cycle(length, reward_model, shape=(6, 4)):
    """State 0 has a loop of mean 0.5, and a cycle of pairs of mean 0.4 runs through it."""
    following, mask = [[0, (state + 1) % length] for state in range(length)], np.arange(length)[:, None] <= [0, length]
    return padded(np.eye(length)[following], np.tile([0.5, 0.4], (length, 1)), mask, reward_model, *shape)


def assert_tight(bound, constant, rel=1e-4):
    assert bound.tight and bound.converged and bound.lower <= constant * (1 + 1e-7) <= bound.upper * (1 + 2e-7)
    assert bound.value == pytest.approx(constant, rel=rel)


@pytest.mark.parametrize("length", [1, 3, 6])
def test_one_cycle_costs_what_one_arm_does(length):
    mdp = cycle(length, "bernoulli")
    assert_tight(bound := jb.lower_bound(mdp, knowing("transitions", mdp)), 0.1 / references.kl(0.4, 0.5))
    np.testing.assert_allclose(bound.rates[:length, 1], 1 / (length * references.kl(0.4, 0.5)), rtol=1e-4)


@slow
def test_the_gaussian_closed_forms():
    mdp = cycle(5, "gaussian")
    assert_tight(jb.lower_bound(mdp, knowing("transitions", mdp)), 2 / 0.1)
    for ways in 2, 4:  # one pair from state 0 to state 1, and these back
        rewards, mask = [[0.5, 0.4, 0, 0], [0.4] * 4], np.arange(4) < [[2], [ways]]
        mdp = padded(np.eye(2)[[[0, 1, 0, 0], [0] * 4]], rewards, mask, "gaussian")
        assert_tight(jb.lower_bound(mdp, knowing("transitions", mdp)), (ways + 1) / 0.1)


@slow
def test_a_long_cycle_with_unequal_means_is_tight():
    mdp, means = cycle(40, "bernoulli", (40, 2)), np.random.default_rng(0).uniform(0.1, 0.6, 40)
    mdp = mdp.replace(rewards=np.column_stack([mdp.rewards[:, 0], means]))
    information = optimize.minimize(
        lambda raised: references.kl(means, raised).sum(),
        np.full(40, 0.5),
        bounds=[(0.01, 0.99)] * 40,
        constraints={"type": "eq", "fun": lambda raised: raised.mean() - 0.5},
        tol=1e-14,
    ).fun
    assert_tight(jb.lower_bound(mdp, knowing("transitions", mdp)), 40 * (0.5 - means.mean()) / information)


@pytest.mark.parametrize("seed", range(3))
def test_a_chain_with_known_transitions_against_all_its_policies(seed):
    transitions, rewards = jb.models.riverswim(4).transitions, np.random.default_rng(seed).uniform(0.1, 0.5, (4, 2))
    rewards[0, 0] = 0.6
    mdp, exact = padded(transitions, rewards), programs.known_transitions_constant(transitions, rewards)
    bound = jb.lower_bound(mdp, structure := knowing("transitions", mdp))
    assert bound.tight and bound.value == pytest.approx(exact, rel=5e-5) and bound.upper > exact * (1 - 2e-5)
    assert_floor(mdp, bound, structure)


def stored(name):
    mdp = jb.load(references.CASES / f"{name}.csv")
    return padded(mdp.transitions, mdp.rewards, mdp.mask)


CERTAIN = np.eye(4)[[[1, 3], [0, 1], [0, 3], [2, 1]]], [[0.555, 0.677], [0.476, 0.637], [0.643, 0.055], [0.083, 0.177]]


@pytest.mark.parametrize(
    ("build", "constant"),  # from `all_policies.constant`
    [
        (lambda: QUEUE, 271.5755),
        (lambda: stored("unvisited_two_states"), 1.371168),
        (lambda: stored("sparse_six_states"), 6.80389),
        (lambda: padded(*CERTAIN), 6.96939),
    ],
)
def test_small_models_are_tight_by_default(build, constant):
    bound = jb.lower_bound(mdp := build())
    assert bound.tight and bound.value == pytest.approx(constant, rel=2e-5) and bound.simplified == np.inf
    assert bound.weights.sum() == pytest.approx(bound.value, rel=1e-5)
    assert_floor(mdp, bound)


# In 13 and 68 some policies never return to the pair that is searched, and in 25 and 140 one policy has two optima.
@pytest.mark.parametrize(
    "seed", [0, 4, 8, 68, *(pytest.param(seed, marks=slow) for seed in (2, 3, 7, 13, 14, 25, 140))]
)
def test_against_all_policies(seed):
    (transitions, rewards, mask), known, mdp, structure = random_case(seed)
    bound = jb.lower_bound(mdp, structure)
    exact = all_policies.constant(transitions, rewards, mdp.reward_model, mask, known)
    assert bound.tight and bound.value == pytest.approx(exact, rel=1e-3) and bound.upper >= exact * (1 - 1e-7)
    assert_floor(mdp, bound, structure)


@slow
@settings(max_examples=6)
@given(st.integers(0, 10**5))
def test_knowing_more_never_raises_k(seed):
    mdp = padded(*all_policies.random_model(seed))
    bounds = [jb.lower_bound(mdp, knowing(known, mdp), tolerance=0.03) for known in (None, "support", "transitions")]
    assert bounds[0].upper >= bounds[1].lower and bounds[1].upper >= bounds[2].lower
    assert all(bound.upper <= 1.03 * bound.lower for bound in bounds)
    assert_floor(mdp, bounds[1], knowing("support", mdp), rel=1e-3)


def test_the_check_catches_a_model_that_is_not_confusing_and_a_floor_that_is_too_high():
    bound = jb.lower_bound(QUEUE)
    cheaper = bound.confusing.replace(tours=bound.confusing.tours._replace(prices=0.99 * bound.confusing.tours.prices))
    for wrong in bound.replace(confusing=cheaper), bound.replace(lower=1.001 * bound.lower):
        with pytest.raises(AssertionError):
            assert_floor(QUEUE, wrong)


def test_where_no_model_is_confusing_k_is_zero():
    """The best loop pays the most that a reward can."""
    bound = jb.lower_bound(padded(CERTAIN[0], np.where(np.array(CERTAIN[1]) == 0.637, 1, CERTAIN[1])))
    assert bound.value == bound.upper == 0 and bound.tight and not bound.rates.any()


def test_a_state_that_is_left_for_good_is_absent_unless_a_run_can_loop_there():
    transitions = np.pad(CERTAIN[0], ((0, 1), (0, 0), (0, 1)))
    transitions[4, :, 3] = 1
    bound = jb.lower_bound(padded(transitions, [*CERTAIN[1], [1.0, 0.0]]).replace(start=np.eye(6)[4]))
    assert bound.tight and bound.value == pytest.approx(6.96939, rel=1e-4) and not bound.rates[4].any()
    transitions[4, 1] = np.eye(5)[4]
    bound = jb.lower_bound(padded(transitions, [*CERTAIN[1], [1.0, 0.0]]).replace(start=np.eye(6)[4]))
    assert bound.value == pytest.approx(6.96939, rel=1e-4) and bound.upper == np.inf and not bound.tight


def well(chance, scale=1):
    """Two states that are entered and left with this chance. K hardly depends on it, and falls with the scale."""
    transitions = np.eye(3)[[[0, 0], [2, 0], [1, 0]]]
    transitions[0, 1], transitions[1, 0] = [1 - chance, chance, 0], [chance, 0, 1 - chance]
    return padded(transitions, scale * np.array([[0, -1], [-0.1, -1], [-0.1, -1]]), None, "gaussian")


@slow
@pytest.mark.parametrize(("chance", "scale"), [(1e-6, 1), (2e-12, 1), (1e-14, 1), (1e-20, 1), (1e-6, 1e8)])
def test_the_bracket_holds_across_a_bottleneck_and_far_above_the_noise(chance, scale):
    mdp = well(chance, scale)
    bound, reference = (jb.lower_bound(one, knowing("transitions", one), throw=False) for one in (mdp, well(1e-6)))
    assert reference.tight and not bound.lower * scale > reference.upper * 1.001
    assert not bound.upper * scale < reference.lower * 0.999


@slow
def test_a_bottleneck_does_not_leave_the_floor_at_zero():
    mdp = well(1e-7)
    assert jb.lower_bound(mdp, knowing("support", mdp)).tight


def test_limits_leave_the_bracket_so_far():
    seen = []
    whole = jb.lower_bound(QUEUE, progress=lambda *bracket: seen.append(bracket))
    assert seen[-1] == (whole.lower, whole.upper) and all(lower <= 271.576 <= upper for lower, upper in seen)
    early = jb.lower_bound(QUEUE, time_limit=0)
    assert (early.lower, early.upper, early.converged, early.tight) == (0, np.inf, False, False)

    with pytest.raises(jb.SolverError, match=r"iteration cap.* So far, 2\d\d\.\d+ <= K <= 2\d\d"):
        jb.lower_bound(QUEUE, knowing(None, QUEUE), max_iterations=1)

    def interrupt(lower, upper):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match=r"So far, 2\d\d\.\d+ <= K <= inf"):
        jb.lower_bound(QUEUE, progress=interrupt)
    with pytest.raises(jb.InputError, match="give max_iterations"):
        jb.lower_bound(QUEUE, Budget(0.5, 10.0), time_limit=1)


@slow
def test_a_batch_gives_what_its_models_do():
    models = [QUEUE, padded(*references.random_model(0, 6, 4)), padded(*CERTAIN)]
    batch = jb.lower_bound(jb.MDP.stack(models))
    for name in "value", "upper", "rates", "tight", "status":
        np.testing.assert_allclose(getattr(batch, name), [getattr(jb.lower_bound(mdp), name) for mdp in models])


@slow
@pytest.mark.parametrize(
    ("mdp", "least", "widest"),
    [(jb.models.two_room(), 179.87, 1.02), (jb.load(references.CASES / "unvisited_corridor.csv"), 35.206, 1.02)],
)
def test_larger_models(mdp, least, widest):
    bound = jb.lower_bound(mdp)
    assert bound.converged and least <= bound.lower and bound.upper < widest * bound.lower
    assert_floor(mdp, bound, rel=1e-4)


@slow
def test_finite_rewards_on_two_values_are_bernoulli_and_a_third_value_adds_to_k():
    queue = jb.models.queue()
    laws = np.stack([1 - queue.rewards, queue.rewards, 0 * queue.rewards], -1)
    same, wider = (
        jb.MDP.from_arrays(queue.transitions, None, "finite", reward_values=[0, 1, third], reward_probabilities=laws)
        for third in (0.5, 3)
    )
    assert jb.lower_bound(same).value == pytest.approx(271.5755, rel=2e-5)
    bound = jb.lower_bound(wider)
    assert bound.lower > 272
    assert_floor(wider, bound)


@slow
def test_a_structure_that_couples_pairs_agrees_where_its_constraint_is_idle():
    mdp = jb.MDP.from_arrays(*CERTAIN)
    structure = structures.KnownTransitions(mdp.transitions) & Budget(0.5, 10.0)
    bound, roomy = jb.lower_bound(mdp, structure), padded(*CERTAIN)
    assert bound.value == pytest.approx(jb.lower_bound(roomy, knowing("transitions", roomy)).value, rel=1e-4)
    assert_confusing(mdp, structure, bound)


@slow
def test_gradients_and_traces(x64):
    mdp, rng = jb.models.queue(), np.random.default_rng(0)
    rows, rewards = references.tangent(rng, mdp.transitions), rng.normal(size=(6, 2)) * mdp.rewards * (1 - mdp.rewards)

    def bound(step):
        moved = mdp.replace(transitions=mdp.transitions + step * rows, rewards=mdp.rewards + step * rewards)
        found = jb.lower_bound(moved)
        return found.value, found.upper

    expected, steps = references.central_difference(lambda step: bound(step)[0], 1e-4), np.array([0, 0.05])
    assert jax.grad(bound, has_aux=True)(0.0)[0] == pytest.approx(expected, rel=2e-3)
    (values, uppers), slopes = jax.jit(jax.vmap(jax.value_and_grad(bound, has_aux=True)))(steps)
    np.testing.assert_allclose(values, [bound(step)[0] for step in steps], rtol=1e-4)
    assert slopes[0] == pytest.approx(expected, rel=2e-3) and (values <= uppers).all() and (uppers < 1.1 * values).all()
