import json

import jax
import numpy as np
import pytest

import jaxrl_bounds as jb
from jaxrl_bounds import agents

SPEC = jb.Spec.create(2, 2, reward_range=(-1, 3))


def test_a_reward_inside_the_range_keeps_its_mean():
    controller = jb.Controller(agents.Uniform(), SPEC)
    for _ in range(2000):
        controller.act(0)
        controller.observe(0.0, 0)
    tallies = controller.counts.reward_tallies.sum((0, 1))
    assert abs(tallies[1] - 500) < 4 * np.sqrt(2000 * 0.25 * 0.75) and abs(controller.counts.visits[0, 0] - 1000) < 90


def test_a_mistake_changes_nothing():
    controller = jb.Controller(agents.Uniform(), SPEC)
    with pytest.raises(jb.InputError, match="call act before"):
        controller.observe(0, 0)
    with pytest.raises(jb.InputError, match="the state must be"):
        controller.act(2)
    action = controller.act(1)
    for reward, state, message in (
        (4, 0, "outside the range"),
        (np.nan, 0, "finite"),
        ("1", 0, "finite"),
        (0, -1, "next state"),
    ):
        with pytest.raises(jb.InputError, match=message):
            controller.observe(reward, state)
    with pytest.raises(jb.InputError, match="call observe"):
        controller.act(0)
    assert controller.act(1) == action
    controller.observe(np.float32(3), np.int32(0))
    assert controller.counts.reward_sums[1, action] == 3 and controller.counts.time == 1


def test_specs_without_a_model():
    finite = jb.Controller(agents.Uniform(), jb.Spec.create(1, 1, "finite", reward_values=[1, 2, 5]))
    finite.act(0)
    with pytest.raises(jb.InputError, match="not one of the values"):
        finite.observe(3, 0)
    assert jb.Spec.create(1, 2, "known", known_rewards=[[2, 7]]).reward_range.tolist() == [2, 7]
    with pytest.raises(jb.InputError, match="known_rewards"):
        jb.Spec.create(1, 2, "known")
    with pytest.raises(jb.InputError, match="needs known rewards"):
        jb.Controller(agents.OLP(), SPEC)


class Keyed(agents.Stepwise):
    def init(self, spec):
        return {"key": jax.random.key(3)}

    def act(self, memory, state, key):
        own, kept = jax.random.split(memory["key"])
        return {"key": kept}, jax.random.randint(own, (), 0, 2)

    def update(self, memory, transition):
        return memory


def test_a_users_memory_may_hold_a_key(tmp_path):
    def actions(controller):
        return [(controller.act(0), controller.observe(1, 0))[0] for _ in range(20)]

    controller = jb.Controller(Keyed(), SPEC)
    first = actions(controller)
    controller.save(tmp_path / "state")
    assert first != actions(jb.Controller.load(tmp_path / "state", Keyed())) == actions(controller)


def test_a_file_opens_only_for_the_learner_that_wrote_it(tmp_path):
    path = tmp_path / "state.npz"
    jb.Controller(agents.Greedy(), SPEC).save(path)
    with pytest.raises(jb.InputError, match="was saved by Greedy"):
        jb.Controller.load(path, agents.PSRL())
    with pytest.raises(jb.InputError, match=r"growth = 1\.0, not 0\.5"):
        jb.Controller.load(path, agents.Greedy(0.5))
    jb.Controller(agents.StepByStep(agents.UCRL2()), SPEC).save(tmp_path / "nested")
    with pytest.raises(jb.InputError, match="class = UCRL2, not UCRL2B"):
        jb.Controller.load(tmp_path / "nested", agents.StepByStep(agents.UCRL2B()))
    arrays = dict(np.load(path))
    np.savez(tmp_path / "newer", **arrays | {"controller": json.dumps({"format_version": 4})})
    with pytest.raises(jb.InputError, match="format version 4"):
        jb.Controller.load(tmp_path / "newer.npz", agents.Greedy())
    for contents in b"", b"state,action\n", path.read_bytes()[:-100]:
        path.write_bytes(contents)
        with pytest.raises(jb.InputError, match="not a saved controller"):
            jb.Controller.load(path, agents.Greedy())
