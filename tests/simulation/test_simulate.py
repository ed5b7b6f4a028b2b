import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_bounds as jb
from jaxrl_bounds import agents
from jaxrl_bounds.simulation import replicate_key, run

RIVER, UCRL2 = jb.models.riverswim(), agents.UCRL2(radius_scale=0.1)


def test_a_replicate_depends_on_the_seed_and_its_index_alone():
    runs = jb.simulate(UCRL2, RIVER, 2000, 300, seed=3)
    assert runs.regret.shape == (300, runs.times.size) and runs.times[-1] == 2000 and runs.visits.dtype == np.int64
    assert len({row.tobytes() for row in runs.realised_regret}) == 300
    fewer = jb.simulate(UCRL2, RIVER, 2000, 7, seed=3, workers=1, times=[5, 1234])
    assert fewer.times.tolist() == [5, 1234, 2000] and (fewer.visits == runs.visits[:7]).all()
    assert (jb.simulate(UCRL2, RIVER, 2000, 7, seed=4).visits != fewer.visits).any()


def test_regret_is_visits_times_gaps():
    runs = jb.simulate(UCRL2, RIVER, 2000, 5)
    np.testing.assert_allclose(runs.regret[:, -1], (runs.visits * jb.solve(RIVER).gaps).sum((1, 2)))


def test_settings_and_instances_add_axes_and_failures_stay_apart():
    trap = RIVER.replace(transitions=np.broadcast_to(np.eye(6)[:, None], (6, 2, 6)), start=np.full(6, 1 / 6))
    batch = jb.MDP.stack([RIVER, trap, RIVER, RIVER.replace(transitions=-RIVER.transitions)])
    sweep = agents.UCRL2(radius_scale=np.array([0.1, 0.5, 0.1]), max_iterations=np.array([10**6, 10**6, 1]))
    with pytest.warns(RuntimeWarning, match="of 60 replicates failed"):
        runs = jb.simulate(sweep, batch, 2000, 5, times=[10])
    assert runs.regret.shape == (3, 4, 5, 2)
    assert runs.status[0, :, 0].tolist() == [0, jb.Status.UNEQUAL_GAINS, 0, jb.Status.INVALID_MODEL]
    assert (runs.status[2, 0] == jb.Status.ITERATION_CAP).all()
    assert (np.isnan(runs.regret).all(-1) == (runs.status != 0)).all()
    assert (runs.visits[0, 0] == jb.simulate(UCRL2, RIVER, 2000, 5).visits).all()
    assert (runs.visits[0, 0] != runs.visits[0, 2]).any() and (runs.visits[0, 0] != runs.visits[1, 0]).any()


class Mine(agents.Episodic):
    """A user's learner, which sorts, and misbehaves on request."""

    action: int = 1
    quota: float = agents.setting(3.0, least=0)

    def init(self, spec):
        return jnp.zeros(())

    def plan(self, memory, counts, key):
        return memory + 1, agents.Plan(jnp.sort(jnp.full(6, self.action)), self.quota)


def test_new_settings_models_seeds_and_horizons_do_not_compile_again():
    chex.clear_trace_counter()

    @chex.assert_max_traces(n=1)
    def plans(mdp, counts, memory):
        return {"plans": memory}

    for horizon, seeds, mdp in (100, 3, RIVER), (5000, 400, jb.models.queue()):
        runs = jb.simulate([Mine(quota=seeds + 0.5), Mine(action=0)], mdp, horizon, seeds, record=plans)
        assert (runs.records["plans"][..., -1] == runs.episodes).all()


def test_learners_with_the_same_fields_never_share_a_program():
    def numbered(number):
        class Numbered(Mine):
            def init(self, spec):
                return number

        return Numbered()

    start = jax.jit(lambda learner: learner.init(None))
    assert [start(numbered(number)) for number in range(40)] == list(range(40))
    assert jax.tree.structure(numbered(0)) != jax.tree.structure(numbered(1))


def test_a_plan_that_cannot_be_followed_gets_a_status():
    mdp = RIVER.replace(mask=np.arange(12).reshape(6, 2) != 4)
    with pytest.warns(RuntimeWarning, match="unavailable action"):
        runs = jb.simulate([Mine(), Mine(action=0), Mine(action=2), Mine(quota=0.0)], mdp, 100, 1)
    assert runs.status[:, 0].tolist() == [0, *[jb.Status.INVALID_PLAN] * 3]


@pytest.mark.parametrize("block", [None, 16], ids=["in turn", "in lockstep"])
def test_the_core_works_under_jit_and_vmap(x64, block):
    keys, scales = jnp.stack([replicate_key(3, index) for index in range(4)]), np.array([0.1, 0.5])

    def one(scale, key):
        return run(agents.UCRL2(radius_scale=scale), RIVER, key, np.array([10, 2000]), block=block)

    runs = jax.jit(jax.vmap(jax.vmap(one, (None, 0)), (0, None)))(scales, keys)
    expected = jb.simulate(agents.UCRL2(radius_scale=scales), RIVER, 2000, 4, seed=3, times=[10])
    assert (runs.visits == expected.visits).all() and (runs.episodes == expected.episodes).all()
    np.testing.assert_allclose(runs.realised_regret, expected.realised_regret)


def test_a_simulation_has_no_gradient(x64):
    with pytest.raises(NotImplementedError, match="cannot differentiate a simulation"):
        jax.grad(lambda r: run(UCRL2, RIVER.replace(rewards=r), jax.random.key(0), [10]).regret[0])(RIVER.rewards)


@pytest.mark.parametrize("function", [jb.lower_bound, jb.diameter])
def test_programs_lower_for_cuda_without_host_callbacks(x64, function):
    traced = jax.jit(jax.vmap(function)).trace(jb.MDP.stack([RIVER, RIVER]))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in text and "callback" not in text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 0}, "the horizon must be"),
        ({"horizon": 1e14}, "limit of 10,000,000,000,000"),
        ({"horizon": 10.5}, "whole number"),
        ({"horizon": np.nan}, "whole number"),
        ({"seeds": 0}, "number of seeds"),
        ({"seeds": 10**8}, "past the limit of 8 GB"),
        ({"seed": -1}, "the seed"),
        ({"times": [5, 3]}, "must increase"),
        ({"times": [500]}, "each of the times"),
        ({"learner": agents.UCRL2}, "such as UCRL2()"),
        ({"learner": agents.UCRL2(delta=1.5)}, "delta must be above 0 and below 1"),
        ({"learner": agents.UCRL2(delta="small")}, "not a number"),
        ({"learner": agents.UCRL2(delta=np.ones(2) / 9, radius_scale=np.ones(3))}, "one length"),
        ({"learner": [UCRL2, agents.PSRL()]}, "one kind"),
        ({"mdp": "riverswim"}, "expected an MDP"),
    ],
)
def test_bad_requests(changes, message):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(**{"learner": UCRL2, "mdp": RIVER, "horizon": 100} | changes)
