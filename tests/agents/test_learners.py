import re
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxrl_bounds as jb
from experiments.learners import outside
from jaxrl_bounds import agents
from tests import references

THREE = jb.models.three_state()
MASKED = THREE.replace(mask=np.array([[True, True], [False, True], [True, True]]))
EPISODIC = [agents.UCRL2(radius_scale=0.2), agents.PSRL(), agents.DEL()]
EPISODIC += [pytest.param(learner, marks=pytest.mark.slow) for learner in (agents.UCRL3(), agents.KLUCRL())]


def variants(mdp):
    laws = np.stack([0.8 * (1 - mdp.rewards), np.full((3, 2), 0.2), 0.8 * mdp.rewards], -1)
    finite = jb.MDP.from_arrays(
        mdp.transitions, None, "finite", mask=mdp.mask, reward_values=[0, 0.5, 1], reward_probabilities=laws
    )
    return {name: mdp.replace(reward_model=name) for name in ("bernoulli", "gaussian", "known")} | {"finite": finite}


@pytest.mark.parametrize("reward_model", ["bernoulli", "gaussian", "known", "finite"])
@pytest.mark.parametrize("learner", EPISODIC, ids=lambda learner: type(learner).__name__)
def test_learners_respect_masks_learn_and_ignore_units(learner, reward_model):
    mdp = variants(MASKED)[reward_model]
    runs = jb.simulate(learner, mdp, 10**6, 20, times=[10**4, 10**5])
    assert not runs.visits[:, ~mdp.mask].any() and not runs.status.any()
    regret = np.median(runs.regret, 0)  # PSRL's mean is ruled by a few unlucky seeds
    assert regret[2] < 2.5 * regret[1]  # linear regret would give 10

    changes = {"reward_range": 64 * mdp.reward_range, "reward_variance": 64**2 * mdp.reward_variance}
    changes |= {"reward_values": 64 * mdp.reward_values} if reward_model == "finite" else {"rewards": 64 * mdp.rewards}
    scaled = jb.simulate(learner, mdp.replace(**changes), 10**6, 4, times=[10**4])
    np.testing.assert_allclose(scaled.regret[:, 0], 64 * runs.regret[:4, 0], rtol=1e-9)


def test_a_spec_holds_nothing_of_the_true_model(x64):
    other = jb.MDP.from_arrays(*references.random_model(0, 3, 2))
    assert jax.tree.all(jax.tree.map(np.array_equal, jb.Spec.of(THREE), jb.Spec.of(other)))
    assert (jb.Spec.of(THREE.replace(reward_model="known")).known_rewards == THREE.rewards).all()


def histories(mdp, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        visits = rng.integers(1, 10, (3, 2)) * 10 ** rng.integers(0, 6, (3, 2))
        moves, wins = rng.multinomial(visits, mdp.transitions), rng.binomial(visits, mdp.rewards)
        yield jb.Counts(visits, moves, wins * 1.0, np.stack([visits - wins, wins], -1), visits.sum(), np.int64(0))


def test_ucrl2_agrees_with_a_transcription_of_the_paper(x64):
    plan = jax.jit(lambda counts: agents.UCRL2().plan(agents.UCRL2().init(jb.Spec.of(THREE)), counts, None)[1])
    for counts in histories(THREE, 200):
        expected = references.ucrl2_policy(counts.visits, counts.transitions, counts.reward_sums, counts.time + 1)
        assert plan(counts).policy.tolist() == expected.tolist() and (plan(counts).quotas == counts.visits).all()


@pytest.mark.parametrize(
    ("mdp", "limit"),
    [(THREE, 1.5), pytest.param(jb.models.riverswim(), 2, marks=pytest.mark.slow)],
    ids=["three-state", "riverswim"],
)
def test_del_stays_near_the_floor(mdp, limit, optimised):
    regret = jb.simulate(agents.DEL(), mdp, 10**7, 24, times=[10**6]).regret
    assert 0.9 < regret[:, 1].mean() / (jb.lower_bound(mdp).value * np.log(10**7)) < limit
    assert (regret[:, 1] < 4 * regret[:, 0]).all()


def test_published_del_is_linear_below_its_truncation_and_fills_its_quota_without_it():
    """The figures are from one seed of an independent NumPy version of the schedule."""
    sweep = agents.PublishedDEL(simplified=True, truncation=np.array([1, 0.05]))
    regret = jb.simulate(sweep, THREE, 100_000, 4, times=[25_000]).regret.mean(1)
    assert regret[0] == pytest.approx([293, 1119], rel=0.15)
    assert regret[1, 1] == pytest.approx(1659, rel=0.15)


def test_published_del_on_exact_rates_explores_less():
    runs = jb.simulate(agents.PublishedDEL(truncation=0.05), MASKED, 20_000, 4, times=[])
    assert not runs.visits[:, 1, 0].any()
    assert 0.5 < runs.regret.mean() / (jb.lower_bound(MASKED).value * 2 * (1 + np.log(20_000))) < 2


def test_simplified_del_fills_the_quota_of_its_structure():
    places = np.concatenate([np.linspace(-0.1, 0, 8), np.linspace(1, 1.1, 8)])
    structures = [jb.structures.Lipschitz(places, [0, 1], constant, 2) for constant in (2, 1e6)]
    learners = [agents.DEL(structure, simplified=True) for structure in structures]
    regret = jb.simulate(learners, jb.models.two_cluster(16), 10**6, 8).regret[..., -1].mean(-1)
    np.testing.assert_allclose(regret / (1.1 * np.log(10**6)), [54.56, 156.8], rtol=0.2)  # K_lip and K_un


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (agents.DEL(0.2), r"DEL\(margin=0.2\)"),
        (agents.DEL(jb.structures.Lipschitz([0, 1])), "has 3 states"),
        (agents.DEL(jb.structures.Lipschitz(state_constant=-1)), "at least 0"),
    ],
)
def test_del_names_a_fault_in_its_structure(learner, message):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(learner, THREE, 10)


def test_the_outside_learners_use_public_names_alone():
    for package, name in re.findall(r"jb\.(\w+)\.(\w+)", Path(outside.__file__).read_text() + outside.PAGE.read_text()):
        assert name in getattr(jb, package).__all__
