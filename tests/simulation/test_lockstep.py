"""The path that an accelerator takes, run on the CPU."""

import jax
import numpy as np

import jaxrl_bounds as jb
from jaxrl_bounds.numerics.kernels import compile_whole
from tests import references


def results():
    compile_whole.cache_clear()
    jax.clear_caches()
    batch = jb.MDP.from_arrays(*references.random_model(0, 18, 2, (3,), density=0.3))
    return jb.lower_bound(batch), jb.simulate(jb.agents.PSRL(), batch, 1000, 5)


def test_lanes_in_lockstep_agree_with_lanes_in_turn(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "gpu")
        bound, runs = results()
    expected_bound, expected_runs = results()
    np.testing.assert_allclose(bound.rates, expected_bound.rates, rtol=1e-8)
    assert (runs.visits == expected_runs.visits).all() and (runs.episodes == expected_runs.episodes).all()
