"""Decisions against transcriptions of the papers, on the same histories; and the confidence sets' coverage."""

import itertools

import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_bounds as jb
from jaxrl_bounds import agents
from tests import references
from tests.agents import papers

pytestmark = pytest.mark.filterwarnings("ignore::jaxrl_bounds.AssumptionWarning")

THREE = jb.models.three_state()
SPARSE = jb.MDP.from_arrays(*references.random_model(3, 5, 3, density=0.4))
MASK = np.arange(15).reshape(5, 3) % 7 != 1


def drawn_counts(rng, mdp, visits):
    moves, wins = rng.multinomial(visits, mdp.transitions), rng.binomial(visits, mdp.rewards)
    return jb.Counts(visits, moves, wins * 1.0, np.stack([visits - wins, wins], -1), visits.sum(), np.int64(0))


def keep(mdp, counts, memory):
    return counts, memory


def path(learner, mdp, steps, seed=0):
    """The counts before each step, the actions, and the memory at each time."""
    counts, memory = jax.tree.map(
        lambda x: x[0], jb.simulate(learner, mdp, steps, 1, seed=seed, times=range(steps), record=keep).records
    )
    history = [jax.tree.map(lambda x, t=t: x[t], counts) for t in range(steps)]
    return history, np.diff(counts.visits, axis=0).sum(1).argmax(-1), memory


@pytest.mark.parametrize(
    ("name", "paper"), [("kl-ucrl", papers.kl_ucrl), ("ucrl2b", papers.ucrl2b), ("ucrl3", papers.ucrl3)]
)
def test_optimistic_learners(x64, name, paper):
    rng, learner = np.random.default_rng(0), agents.LEARNERS[name]()
    memory, plan = learner.init(jb.Spec.of(SPARSE).replace(horizon=10**8)), jax.jit(type(learner).plan)
    errors = {1.0: 0, 0.9: 0}
    for turn in range(25):  # the counts' parities change, as a pair with the same count has the same samples
        sizes = 2 * rng.integers(1, 10, (5, 3)) * 10 ** rng.integers(0, 6, (5, 3)) - turn % 2
        counts = drawn_counts(rng, SPARSE, sizes)
        totals, values = paper(counts.visits, counts.transitions, counts.reward_sums, np.asarray(memory.values), 10**8)
        limit = 0.01 / np.sqrt(counts.time)
        for scale in 0.9, 1.0:  # the first is a planted error
            own = memory if scale == 1 else memory._replace(notes=learner.init(memory.spec).notes)
            after, ours = plan(learner.replace(radius_scale=scale), own, counts, None)
            agrees = (totals[range(5), ours.policy] >= totals.max(-1) - limit).all()
            agrees &= np.ptp(after.values - values) < limit
            errors[scale] += not agrees
        assert (ours.quotas == counts.visits).all() and not ours.status
        memory = after
    assert errors[1.0] == 0 and errors[0.9] > 12


def test_ucrl3_intervals_and_supports(x64):
    rng, spec = np.random.default_rng(1), jb.Spec.of(SPARSE)
    counts = drawn_counts(
        rng, SPARSE, np.array([1, 2, 3, 7, 20, 40, 70, 150, 400, 10**3, 10**4, 10**5, 10**6, 10**9, 5]).reshape(5, 3)
    )
    box = agents.UCRL3().row_sets(spec, counts)
    sizes = np.repeat(counts.visits, 5)
    ends = [papers.ucrl3_interval(k / n, n, (5, 3)) for k, n in zip(counts.transitions.flat, sizes, strict=True)]
    np.testing.assert_allclose(np.stack([box.lows.T.ravel(), (box.lows + box.widths).T.ravel()], -1), ends, atol=2e-7)

    mdp = jb.MDP.from_arrays(*references.random_model(0, 12, 2, density=0.15))
    counts, start, found = drawn_counts(rng, mdp, rng.integers(200, 3000, (12, 2))), rng.random(12), []
    plan = jax.jit(agents.UCRL3.plan)
    for gamma in 0.0, 3.0, 10.0, 1e6:
        learner = agents.UCRL3(support_threshold=gamma)
        found.append(plan(learner, learner.init(jb.Spec.of(mdp))._replace(values=start), counts, None)[0].values)
        expected = papers.ucrl3(counts.visits, counts.transitions, counts.reward_sums, start, 0, gamma=gamma)[1]
        assert np.ptp(found[-1] - expected) < 1e-6
    assert np.ptp(np.diff(found, axis=0), axis=-1).min() > 1e-4  # so each threshold selects other supports


@pytest.mark.parametrize(("name", "level"), [("ucrl2", 1), ("kl-ucrl", 2), ("ucrl2b", 1), ("ucrl3", 1)])
@pytest.mark.parametrize("reward_model", ["bernoulli", pytest.param("gaussian", marks=pytest.mark.slow)])
def test_confidence_sets_hold_the_truth_at_all_checkpoints(name, level, reward_model):
    learner, mdp = agents.LEARNERS[name](delta=0.2), SPARSE.replace(reward_model=reward_model)

    def misses(mdp, counts, memory):
        def missed(one):
            errors = abs(counts.mean_rewards(memory.spec) - mdp.rewards) / agents.unit_scale(memory.spec)
            rewards = (errors > one.reward_radius(memory.spec, counts)) & (counts.visits > 0)
            return rewards.any(), ~one.row_sets(memory.spec, counts).contains(mdp.transitions).all()

        return missed(learner), missed(learner.replace(radius_scale=0.05))  # the second is a planted error

    runs = jb.simulate(learner, mdp, 3000, 200, record=misses)
    ours, planted = np.any(runs.records, -1)
    assert ours.any(0).mean() <= level * 0.2 < planted.mean(-1).min()


INDEX = [
    (agents.BurnetasKatehakis(), papers.burnetas_katehakis),
    (agents.OLP(), papers.olp),
    (agents.MDPDMED(), papers.mdp_dmed),
    (agents.IMEDRL(), papers.imed_rl),
]


def for_learner(learner, mdp):
    return mdp if "bernoulli" in learner.reward_models else mdp.replace(reward_model="known")


@pytest.mark.parametrize(("learner", "paper"), INDEX, ids=[learner.title for learner, _ in INDEX])
def test_index_policies_at_every_step(learner, paper):
    dense = jb.MDP.from_arrays(*references.random_model(0, 5, 3), mask=MASK)
    tied = SPARSE.replace(rewards=SPARSE.rewards.round())
    for mdp in dense, tied:
        history, actions, _ = path(learner, for_learner(learner, mdp), 1200)
        assert actions.tolist() == [paper(counts, mdp.mask, mdp.rewards) for counts in history]


@pytest.mark.parametrize("learner", [learner for learner, _ in INDEX], ids=lambda learner: learner.title)
def test_repeating_a_choice_changes_no_action(learner):
    class Stretched(type(learner)):
        stretch: float = 1.0

        def choose(self, view):
            verdict = super().choose(view)
            return verdict._replace(leads=self.stretch * verdict.leads)

    sweep = Stretched(stretch=np.array([0.0, 1.0, 100.0]))  # never repeat; as released; a planted error
    never, ours, planted = jb.simulate(sweep, for_learner(learner, THREE), 20_000, 2, times=range(0, 20_000, 10)).regret
    assert (ours == never).all() and (planted != never).any()


def test_ossb_at_every_step():
    for seed, scale in itertools.product(range(3), (0.0, 0.75)):
        learner = agents.OSSB(margin=0.2, epsilon_scale=scale)
        history, actions, _ = path(learner, jb.models.bandit((0.3, 0.55, 0.7)), 640, seed)
        assert actions.tolist() == list(papers.ossb(history, scale / 3, 0.2))


@pytest.mark.slow
def test_ossb_explores_at_the_rates_of_its_structure():
    mdp, horizon = jb.models.bandit((0.2, 0.3, 0.45, 0.8, 0.5)), 10_000
    structure = jb.structures.Unimodal()
    wanted, plain = (jb.lower_bound(mdp, s).rates[0] * np.log(horizon) for s in (structure, None))
    visits = np.median(jb.simulate(agents.OSSB(structure, epsilon_scale=0.0, growth=0.5), mdp, horizon, 5).visits, 0)[0]
    assert visits[[2, 4]] == pytest.approx(wanted[[2, 4]], rel=0.5)
    assert not wanted[:2].round(2).any() and visits[:2].sum() < plain[:2].sum() / 2


def test_tsde_episodes():
    history, _, (_, began) = path(agents.TSDE(), SPARSE, 1984)
    assert np.unique(began[1:]).tolist() == list(papers.tsde_starts(history))


def chances(learner, spec, counts, size):
    def policy(key):
        return learner.plan(learner.init(spec), counts, key)[1].policy

    return np.mean(jax.jit(jax.vmap(policy))(jax.random.split(jax.random.key(0), size)), 0)


@pytest.mark.parametrize(
    ("learner", "prior", "losses", "temperature"),
    [
        (agents.PSRL(), 1 / 3, 0, 3),
        (agents.PSRL(prior=1, reward_prior=1, temperature=1), 1, 1, 1),
        (agents.TSDE(), 0.1, 1, 1),
    ],
    ids=["psrl", "textbook psrl", "tsde"],
)
def test_posterior_sampling_plays_each_action_with_its_posterior_chance(x64, learner, prior, losses, temperature):
    rng, size = np.random.default_rng(1), 4000
    counts = drawn_counts(rng, THREE, np.full((3, 2), 4))

    def expected(prior):
        rows = rng.gamma(counts.transitions / temperature + prior, size=(size, 3, 2, 3))
        rewards = rng.beta(
            counts.reward_sums / temperature + 1,
            (counts.visits - counts.reward_sums) / temperature + max(losses, 1e-9),
            (size, 3, 2),
        )
        return jb.solve(jb.MDP.from_arrays(rows, rewards, normalise=True), throw=False).policy.mean(0)

    ours, limit = chances(learner, jb.Spec.of(THREE), counts, size), 4 * np.sqrt(0.5 / size)
    assert np.abs(ours - expected(prior)).max() < limit < np.abs(ours - expected(8)).max()  # with a planted error


def test_agrawal_jia_plays_each_action_with_the_papers_chance(x64):
    rng, size = np.random.default_rng(2), 2000
    mdp = THREE.replace(rewards=np.array([[0.1, 0.2], [0.5, 0.45], [0.9, 0.86]]), reward_model="known")
    counts = drawn_counts(rng, mdp, np.array([[70, 90], [100, 40], [60, 30]]))

    def expected(horizon):
        rows, psi = papers.agrawal_jia_rows(
            rng, size, counts.visits, counts.transitions, horizon, 0.05 * 9.2 / np.log(10 * horizon)
        )
        return (papers.optimal_actions(rows, np.repeat(mdp.rewards, psi, -1)) // psi).mean(0)

    ours = chances(agents.AgrawalJia(threshold_scale=0.05), jb.Spec.of(mdp).replace(horizon=1000), counts, size)
    assert np.abs(ours - expected(1000)).max() < 4 * np.sqrt(0.5 / size) < np.abs(ours - expected(2)).max()


def test_greedy_policies(x64):
    rng, mdp = np.random.default_rng(0), jb.MDP.from_arrays(*references.random_model(0, 5, 3), mask=MASK)
    plan = jax.jit(lambda learner, counts: learner.plan(jb.Spec.of(mdp), counts, None)[1].policy)
    for _ in range(10):
        counts = drawn_counts(rng, mdp, rng.integers(50, 100, (5, 3)))
        rows, means = counts.transitions / counts.visits[..., None], counts.reward_sums / counts.visits
        best = np.where(MASK, means + rows @ papers.bias_of(rows, means, MASK), -np.inf).argmax(-1)
        assert plan(agents.Greedy(), counts).tolist() == best.tolist()
        chance = 0.5 / np.sqrt(counts.time + 1)
        mixed = (1 - chance) * np.eye(3)[best] + chance * MASK / MASK.sum(-1, keepdims=True)
        np.testing.assert_allclose(plan(agents.EpsilonGreedy(0.5, 0.5), counts), mixed)


def test_epsilon_greedy_explores_as_asked_when_it_plans_at_every_step():
    mdp = jb.models.bandit((1.0, 0.0))
    visits = jb.simulate(agents.EpsilonGreedy(0.1, growth=0.0), mdp, 10**4, 2).visits[:, 0, 1].sum()
    assert abs(visits - 1000) < 4 * np.sqrt(1000)


def test_relative_q_learning_at_every_step():
    mdp = SPARSE.replace(mask=MASK)
    history, actions, memory = path(agents.RelativeQLearning(epsilon=0.3), mdp, 4032)
    values, other, chance = np.where(MASK, 0.0, -np.inf), 0, 0.0
    for now, then, action in zip(history, history[1:], actions, strict=False):
        x, best = now.state, values[now.state] == values[now.state].max()
        other, chance = other + (not best[action]), chance + 0.3 * (1 - best.sum() / MASK[x].sum())
        target = (then.reward_sums - now.reward_sums).sum() - values[MASK].mean() + values[then.state].max()
        values[x, action] += (target - values[x, action]) / then.visits[x, action] ** 0.6
    np.testing.assert_allclose(memory.values[-2], values, atol=1e-9)
    assert stats.poisson(chance).ppf(1e-4) < other < stats.poisson(chance).ppf(1 - 1e-4)


def test_policies_that_do_not_learn():
    mdp = SPARSE.replace(mask=MASK)
    visits = jb.simulate(agents.Uniform(), mdp, 10**5, 1).visits[0]
    assert all(stats.chisquare(row[mask]).pvalue > 1e-3 for row, mask in zip(visits, MASK, strict=True) if row.any())
    fixed = jb.study.find_learners("fixed-policy:policy=2,1,0,2,1,uniform")
    assert list(fixed) == ["fixed-policy:policy=2,1,0,2,1", "uniform"]
    visits = jb.simulate(next(iter(fixed.values())), mdp, 1000, 1).visits[0]
    assert visits[range(5), [2, 1, 0, 2, 1]].sum() == 1000
