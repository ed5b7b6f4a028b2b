"""The characteristic time's bounds and allocations, and the guarantees on samples."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import jaxrl_bounds as jb
from jaxrl_bounds.bounds import characteristic_time, identification_bounds, sample_guarantees
from tests import references
from tests.agents import discounted_papers as papers


def model(seed, density=1.0):
    return jb.MDP.from_arrays(*references.random_model(seed, 4, 3, density=density))


@pytest.mark.parametrize(("seed", "discount", "density"), [(0, 0.5, 1), (1, 0.9, 1), (2, 0.7, 0.5), (3, 0.3, 0.6)])
def test_allocations_agree_with_the_closed_form_and_cvxpy(seed, discount, density):
    mdp = model(seed, density)
    *parts, optimal = papers.terms(mdp.transitions, mdp.rewards, discount)
    free, along = (characteristic_time(mdp, discount, trajectory=x) for x in (False, True))
    shares, value = papers.free_shares(sum(parts), optimal)
    np.testing.assert_allclose(free.allocation, shares, rtol=1e-9)
    assert free.upper == pytest.approx(value, rel=1e-9)
    shares, value = papers.balanced_shares(mdp.transitions, sum(parts), optimal)
    np.testing.assert_allclose(along.allocation, shares, atol=2e-4)
    assert along.upper == pytest.approx(value, rel=1e-5)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.5, 0.9, 0.999]), st.sampled_from([0.3, 1]))
def test_the_bounds_are_ordered_and_the_flows_balance(seed, discount, density):
    mdp = model(seed, density)
    free, along = (characteristic_time(mdp, discount, trajectory=x, throw=False) for x in (False, True))
    assert 0 < free.lower <= free.upper
    if along.status != jb.Status.NOT_COMMUNICATING:
        assert free.lower * (1 - 1e-6) <= along.lower <= along.upper and free.upper * (1 - 1e-6) <= along.upper
        inflow = np.einsum("sa,sat->t", along.allocation, mdp.transitions)
        np.testing.assert_allclose(inflow, along.allocation.sum(-1), rtol=1e-9)
    scaled = characteristic_time(mdp.replace(rewards=7 * mdp.rewards - 2, reward_range=(-2, 5)), discount)
    assert (scaled.lower, scaled.upper) == pytest.approx((free.lower, free.upper), rel=1e-5)


@pytest.mark.parametrize("discount", [0.99, 0.999])
def test_an_allocation_is_found_when_the_rivals_need_very_little(discount):
    mdp = model(0).replace(mask=(np.arange(4)[:, None] == 0) | (np.arange(3) == 0))
    free, along = (characteristic_time(mdp, discount, trajectory=x) for x in (False, True))
    # The best pairs need nearly everything, so their least share in the best balanced law sets U.
    flows = (mdp.transitions - np.eye(4)[:, None])[mdp.mask].T
    best = (np.arange(3) == jb.solve_discounted(mdp, discount).policy[:, None])[mdp.mask]
    least = np.c_[-np.eye(6)[best], np.ones(4)]
    balance = np.c_[np.r_[flows[1:], np.ones((1, 6))], np.zeros(4)]
    share = -optimize.linprog(-np.eye(7)[6], least, np.zeros(4), balance, np.eye(4)[3]).fun
    assert along.upper == pytest.approx(free.upper / (4 * share), rel=0.02)


def test_the_lower_bound_is_that_of_changing_one_pair():
    mdp, discount = model(5), 0.8
    policy, total = papers.best_q(mdp.transitions, mdp.rewards, discount).argmax(-1), 0
    rivals = np.argwhere(~np.eye(3, dtype=bool)[policy])
    for pair in np.ndindex(4, 3):
        own = np.append(mdp.transitions[pair], mdp.rewards[pair])

        def divergence(x, own=own):
            return special.rel_entr(own[:4], x[:4]).sum() + references.kl(own[4], x[4])

        def advantage(x, rival, pair=pair):
            rows, rewards = mdp.transitions.copy(), mdp.rewards.copy()
            rows[pair], rewards[pair] = x[:4], x[4]
            values = papers.policy_values(rows, rewards, discount, policy)
            return rewards[rival] + discount * rows[rival] @ values - values[rival[0]]

        least = np.inf
        for rival in map(tuple, rivals) if pair[1] == policy[pair[0]] else [pair]:
            needs = [
                {"type": "eq", "fun": lambda x: x[:4].sum() - 1},
                {"type": "ineq", "fun": advantage, "args": (rival,)},
            ]
            found = optimize.minimize(divergence, own, bounds=[(1e-9, 1 - 1e-9)] * 5, constraints=needs, tol=1e-12)
            least = min(least, found.fun) if advantage(found.x, rival) > -1e-8 else least
        total += 1 / least
    assert characteristic_time(mdp, discount).lower == pytest.approx(total, rel=1e-4)


def test_gradients_match_finite_differences(x64):
    mdp, rng = model(1), np.random.default_rng(0)
    rows, rewards, weights = rng.normal(size=(4, 3, 4)), rng.normal(size=(4, 3)), rng.normal(size=(4, 3))
    rows -= rows.mean(-1, keepdims=True)

    def figures(step):
        moved = mdp.replace(transitions=mdp.transitions + step * rows, rewards=mdp.rewards + step * rewards)
        found = characteristic_time(moved, 0.7 + step, trajectory=True)
        return jax.numpy.array([found.lower, found.upper, (found.allocation * weights).sum()])

    np.testing.assert_allclose(jax.jit(jax.jacrev(figures))(0.0), (figures(1e-5) - figures(-1e-5)) / 2e-5, rtol=2e-3)


def test_a_batch_gives_each_models_answer_or_status():
    tied = model(0).replace(rewards=np.full((4, 3), 0.5))
    apart = model(0).replace(transitions=np.repeat(np.eye(4)[:, None], 3, 1), start=np.full(4, 0.25))
    found = characteristic_time(jb.MDP.stack([model(1), tied, apart]), 0.9, trajectory=True, throw=False)
    assert found.status.tolist() == [0, jb.Status.NOT_UNIQUE, jb.Status.NOT_COMMUNICATING]
    assert found.upper[0] == pytest.approx(characteristic_time(model(1), 0.9, trajectory=True).upper)
    assert np.isnan(found.upper[1:]).all() and not identification_bounds(tied, 0.9)["klb-ts"].holds
    forced = model(0).replace(mask=np.tile([True, False, False], (4, 1)))
    assert [characteristic_time(forced, 0.9, trajectory=x).upper for x in (False, True)] == [0, 0]


def test_the_hard_instance_has_the_published_values_and_size():
    mdp = jb.models.discounted_minimax(2, 3, 0.9, 0.1, good=1)
    q = papers.best_q(mdp.transitions, np.where(mdp.mask, mdp.rewards, -1), 0.9)[:2].ravel()
    np.testing.assert_allclose(np.delete(q, 1), 0.9 / (1 - (4 * 0.9 - 1) / 3))
    assert 0.2 < q[1] - q[0] < 0.21 and mdp.mask.sum() == 18
    floor = sample_guarantees(mdp, 0.9, 0.1)["minimax"]
    assert floor.holds and floor.value == pytest.approx(18 * 1000 * np.log(5) / 81)


def test_guarantees_scale_with_the_range_and_say_what_is_unmet():
    mdp = model(0)
    wide = sample_guarantees(mdp.replace(rewards=10 * mdp.rewards, reward_range=(0, 10)), 0.3, 1.0)
    for name, bound in sample_guarantees(mdp, 0.3, 0.1).items():
        assert wide[name].value == pytest.approx(bound.value) and bound.value > 0
    assert "discount >= 0.4" in wide["minimax"].unmet
    assert not any(bound.holds for bound in sample_guarantees(mdp.replace(reward_model="gaussian"), 0.9, 0.1).values())


def test_the_minimax_floors_do_not_claim_a_bandit():
    found = sample_guarantees(jb.models.bandit(), 0.99999, 0.1, 0.001)
    assert found["minimax"].unmet == found["online-minimax"].unmet == ("S >= 3",)


def test_identification_bounds_refuse_a_batch():
    with pytest.raises(jb.InputError, match="one model"):
        identification_bounds(jb.MDP.stack([model(0), model(1)]), 0.9)
