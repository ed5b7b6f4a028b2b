"""What holds for every learner."""

import dataclasses
import functools
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import jaxrl_bounds as jb
from jaxrl_bounds import agents
from jaxrl_bounds.numerics.kernels import unsupported_primitives
from jaxrl_bounds.simulation import run
from jaxrl_bounds.simulation.replicate import replicate
from jaxrl_bounds.simulation.world import build_world
from tests import references

BASELINES = {"uniform", "greedy", "epsilon-greedy", "relative-q-learning", "fixed-policy"}
ACTING = [name for name, kind in agents.LEARNERS.items() if not issubclass(kind, agents.Generative)]
ORDINARY = [name for name in ACTING if not issubclass(agents.LEARNERS[name], agents.FullInformation)]
# The papers' constants take longer to learn than these tests run.
QUICKER = {"mbie": {"growth": 0.2}, "mbie-eb": {"growth": 0.2, "beta": 2.0}, "mormax": {"batch": 200}}
QUICKER["mdp-nas"] = {"discount": 0.1, "growth": 0.5}
SAVED = Path(__file__).parents[1] / "data/controllers-1"


def model_for(learner, seed=0):
    """Ergodic, with gaps that are large enough to be learnt soon. The best-paying action is masked in two states."""
    states = 1 if isinstance(learner, agents.OSSB) else 3
    rows = (references.random_model(seed, states, 3)[0] + 2 / states) / 3
    rewards = np.array([[0.1, 1.0, 0.9], [0.15, 0.85, 0.05], [1.0, 0.2, 0.8]])[:states]
    reward_model = "bernoulli" if "bernoulli" in learner.reward_models else "known"
    return jb.MDP.from_arrays(rows, rewards, reward_model, mask=rewards < 1)


def swept(learner, factor):
    """The default, and the same with its first real setting changed."""
    names = [field.name for field in dataclasses.fields(learner) if isinstance(field.default, float)]
    return [learner, learner.replace(**{name: getattr(learner, name) * factor for name in names[:1]})]


@pytest.mark.parametrize("name", ORDINARY)
def test_masks_seeds_sweeps_units_and_growth(name):
    chex.clear_trace_counter()

    @chex.assert_max_traces(n=1)
    def visits(mdp, counts, memory):
        return counts.visits

    def simulate(mdp, horizon, seeds, factor=0.5, **options):
        return jb.simulate(swept(learner, factor), mdp, horizon, seeds, record=visits, **options)

    learner = agents.LEARNERS[name](**QUICKER.get(name, {}))
    mdp, horizon = model_for(learner), 10**5 if isinstance(learner, agents.Episodic) else 10**4
    runs = simulate(mdp, horizon, 7, times=[horizon // 10])
    assert not runs.status.any() and not runs.visits[..., ~mdp.mask].any()
    early, late = np.median(runs.regret[0], 0)
    if name not in BASELINES:
        assert late <= 3.2 * early  # the square root of 10
    elif name != "greedy":  # which is right for ever or wrong for ever
        assert late > 5 * early

    first = simulate(mdp, 63, 7, times=range(63))
    again = simulate(mdp, 63, 3, factor=0.9, times=range(63), workers=1)
    assert (again.records[0] == first.records[0, :3]).all()
    assert (simulate(mdp, 63, 7, times=range(63), seed=1).records != first.records).any()
    scaled = simulate(mdp.replace(rewards=64 * mdp.rewards, reward_range=(0, 64)), 63, 7, times=range(63))
    assert (scaled.records == first.records).all()

    # A learner that cannot see the model acts alike on two that differ in one pair, up to its first visit there.
    for state, action in np.argwhere(mdp.mask):
        rows, rewards = mdp.transitions.copy(), mdp.rewards.copy()
        rows[state, action] = model_for(learner, 1).transitions[state, action]
        rewards[state, action] = rewards[state, action] if mdp.reward_model == "known" else 0.99
        other = simulate(mdp.replace(transitions=rows, rewards=rewards), 63, 7, times=range(63))
        unseen = first.records[:, :, :-1, state, action] == 0
        assert (other.records[:, :, 1:][unseen] == first.records[:, :, 1:][unseen]).all()


@pytest.mark.parametrize("name", ORDINARY)
def test_programs_compile_whole_and_lower_for_cuda_without_host_callbacks(x64, name):
    learner = agents.LEARNERS[name]()
    mdp, keys = model_for(learner), jax.random.split(jax.random.key(0), 4)
    one = functools.partial(replicate, None, None, "step", learner)
    alone = jax.make_jaxpr(one)(jax.eval_shape(build_world, mdp), np.uint64(0), np.array([10]))
    assert jax.default_backend() != "cpu" or not unsupported_primitives(alone.jaxpr)
    lanes = jax.jit(jax.vmap(lambda mdp, key: run(learner, mdp, key, np.array([10]), block=256), (None, 0)))
    text = lanes.trace(mdp, keys).lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in text and "callback" not in text


def test_a_world_compiles_whole(x64):
    """But for `searchsorted`, which is a primitive of its own in newer JAX."""
    program = jax.make_jaxpr(build_world)(jb.models.riverswim())
    assert jax.default_backend() != "cpu" or unsupported_primitives(program.jaxpr) <= {"call_hi_primitive"}


def drive(controller, mdp, steps, state=0):
    """The actions on a system whose moves depend on the step's number alone."""
    actions, model = [], mdp if isinstance(controller.learner, agents.FullInformation) else None
    for step in steps:
        rng = np.random.default_rng(step)
        actions.append(action := controller.act(state))
        assert mdp.mask[state, action]
        reward, state = mdp.rewards[state, action], rng.choice(mdp.states, p=mdp.transitions[state, action])
        controller.observe(reward, state, model=model)
    return actions


@pytest.mark.parametrize("name", ACTING)
def test_a_controller_goes_on_from_its_file(name, tmp_path):
    learner = agents.LEARNERS[name]()
    mdp = model_for(learner)
    controller = jb.Controller(learner, jb.Spec.of(mdp), seed=5)
    drive(controller, mdp, range(40))
    state = int(controller.counts.state)
    controller.act(state)
    controller.save(tmp_path / "state")
    restored = jb.Controller.load(tmp_path / "state", learner)
    assert drive(restored, mdp, range(40, 100), state) == drive(controller, mdp, range(40, 100), state)
    jax.tree.map(np.testing.assert_array_equal, restored._state, controller._state)

    released = jb.Controller.load(SAVED / f"{name}.npz", learner)  # after the same 40 steps, in format version 1
    assert released.counts.time == released.counts.visits.sum() == 40
    assert len(drive(released, mdp, range(40, 50), int(released.counts.state))) == 10


def test_del_opens_files_from_before_it_had_an_itinerary():
    """Both are in format version 2, after the same 40 steps. The second holds a tracker that DEL no longer needs."""
    mdp = model_for(agents.DEL())
    for name, structure in ("del-support", jb.structures.KnownSupport(mdp.transitions > 0)), ("del", None):
        path = SAVED.with_name("controllers-2") / f"{name}.npz"
        released = jb.Controller.load(path, agents.DEL(structure))
        goals = np.load(path)["state.memory.progress.memory.goals"]
        assert released.counts.time == 40 and (np.asarray(released._state.memory.progress.memory.goals) == goals).all()
    assert len(drive(released, mdp, range(40, 50), int(released.counts.state))) == 10


@pytest.mark.parametrize(
    ("learner", "mdp", "message"),
    [
        (agents.AgrawalJia(), "riverswim", "AgrawalJia needs known rewards, and these are Bernoulli"),
        (agents.MDPDMED(), "three-state", "--reward-model known"),
        (agents.OSSB(), "three-state", "OSSB is for bandits"),
        (agents.AbbasiYadkori(), "three-state", "use simulate_adversarial"),
        (agents.KLBTS(), "three-state", "draws from a simulator"),
        (agents.FixedPolicy([0, 1]), "three-state", "an action for each of the 3 states"),
        (agents.FixedPolicy([0, 1, 2]), "three-state", "has 2 in state 2"),
        (agents.FixedPolicy(np.full((3, 2), 0.4)), "three-state", "in state 0"),
        (agents.EpsilonGreedy(1.5), "three-state", "at least 0 and at most 1"),
    ],
)
def test_a_learner_that_cannot_run_says_why(learner, mdp, message):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(learner, jb.study.find_model(mdp), 10**12)


def test_a_model_outside_the_guarantee_gets_a_warning_before_the_run(recwarn):
    with pytest.raises(jb.InputError, match="these are Gaussian"):
        jb.simulation.Simulation(agents.IMEDRL(), jb.models.three_state().replace(reward_model="gaussian"), 10**12, 1)
    jb.simulation.Simulation(agents.IMEDRL(), jb.models.ergodic_riverswim(), 10**12, 1)
    assert not recwarn
    with pytest.warns(jb.AssumptionWarning, match="1 of the 2 instances are not"):
        jb.simulation.Simulation(
            agents.IMEDRL(), jb.MDP.stack([jb.models.ergodic_riverswim(), jb.models.riverswim()]), 10**12, 1
        )
