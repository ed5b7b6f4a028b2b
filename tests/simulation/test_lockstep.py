"""The path that an accelerator takes, run on the CPU."""

import jax
import numpy as np
import pytest

import jaxrl_bounds as jb
from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.numerics import kernels, streams
from jaxrl_bounds.simulation.replicate import replicate
from jaxrl_bounds.simulation.world import build_world
from tests import references
from tests.simulation.test_laws import FINITE, keep_counts


def results():
    kernels._compiled.cache_clear()
    jax.clear_caches()
    batch = jb.MDP.from_arrays(*references.random_model(0, 18, 2, (3,), density=0.3))
    return jb.lower_bound(batch), jb.simulate(jb.agents.PSRL(), batch, 1000, 5)


@pytest.mark.slow
def test_lanes_in_lockstep_agree_with_lanes_in_turn(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "gpu")
        bound, runs = results()
    expected_bound, expected_runs = results()
    np.testing.assert_allclose(bound.rates, expected_bound.rates, rtol=1e-8)
    assert (runs.visits == expected_runs.visits).all() and (runs.episodes == expected_runs.episodes).all()


class Varied(jb.agents.Episodic):
    """A randomised policy, in episodes from one step to hundreds."""

    def plan(self, spec, counts, key):
        scale = 1 + counts.time % 7 * counts.time % 5 * 8
        policy = spec.mask / spec.mask.sum(-1, keepdims=True)
        return spec, jb.agents.Plan(policy, scale + counts.visits % 2, steps=1 + counts.time * 37 % 150)


class VariedAndPrompt(Varied):
    stops_after_quota = True


@pytest.mark.parametrize("learner", [Varied(), VariedAndPrompt()], ids=["stopping before", "stopping after"])
def test_looking_ahead_stops_where_single_steps_do(x64, learner):
    def counts(block):
        def one(origin):
            return replicate(keep_counts, block, "step", learner, world, origin, np.array([0, 1, 32, 97, 3000]))

        runs = jax.jit(jax.vmap(one))(streams.words(np.uint64(1), (20,)))
        return runs.records, runs.episodes, runs.status

    world = jax.jit(build_world)(bare(FINITE))
    ours, expected = counts(50), counts(None)
    assert not expected[2].any()
    jax.tree.map(np.testing.assert_array_equal, ours, expected)
