import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_bounds as jb

CLEAN = """state,action,next_state,probability,reward
low,wait,low,0.75,0
low,wait,high,0.25,1250.5
low,push,high,1,-2
high,wait,low,0.5,3
high,wait,high,0.5,3
"""
TRANSITIONS, REWARDS = [[[0.75, 0.25], [0, 1]], [[0.5, 0.5], [0, 0]]], [[312.625, -2], [3, 0]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER = CLEAN.splitlines()[0] + "\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **options):
        (tmp_path / "model.csv").write_bytes(text.encode(encoding) if isinstance(text, str) else text)
        return jb.load(tmp_path / "model.csv", **options)

    return load


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        EUROPEAN,
        EUROPEAN.replace("1250,5", "1.250,5"),
        EUROPEAN.replace("1250,5", "1\u00a0250,5"),
        "sep=;\n" + EUROPEAN.replace("\n", ";;\n;;;;;;\n"),
        "Pump model, state of 2026,,,\n\n" + CLEAN + "\n\n# checked\n",
        "```csv\n" + CLEAN + "```\n",
        CLEAN.replace(",", " ,  "),
        CLEAN.replace(HEADER, '"idstatefrom","idaction","idstateto","probability","reward"\n'),
        CLEAN.replace(HEADER, "State,ACTION,Next State,Probability,Reward (EUR)\n"),
        "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()),
        CLEAN.replace("0.75", "75%").replace("0.25", "1/4").replace("-2", "\u22122").replace("1250.5", '"$1,250.50"'),
        CLEAN.replace("low,wait,low,0.75,0\n", "low,wait,low,0.5,0\nlow,wait,low,0.25,0\nlow,wait,high,0,9999\n"),
    ],
)
def test_a_file_as_people_save_it(load, text):
    mdp = load(text)
    assert (mdp.state_labels, mdp.action_labels) == (("low", "high"), ("wait", "push"))
    assert (mdp.transitions.tolist(), mdp.rewards.tolist()) == (TRANSITIONS, REWARDS)
    assert mdp.mask.tolist() == [[True, True], [True, False]] and mdp.reward_range.tolist() == [-2, 1250.5]
    assert "averaged" in mdp.description.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["été", "Größe €", "é", "<ñ> = ±½"])
def test_labels_survive_the_encoding(load, encoding, label):
    assert load(CLEAN.replace("low", label), encoding).state_labels == (label, "high")


def test_numbers_are_labels_in_their_own_order(load):
    mdp = load(HEADER + "2000000000,1,10,1,1\n10,1.0,9,1,0\n9,1,2000000000,1,0\n", start=10)
    assert mdp.state_labels == ("9", "10", "2000000000") and mdp.start.tolist() == [0, 1, 0]
    assert mdp.transitions[:, 0].argmax(-1).tolist() == [2, 0, 1]


def test_costs_finite_rewards_and_means(load):
    costs = load(CLEAN.replace("reward", "cost"))
    assert (-costs.rewards).tolist() == REWARDS and costs.reward_range.tolist() == [-1250.5, 2]
    finite = load(CLEAN, reward_model="finite")
    assert finite.reward_values.tolist() == [-2, 0, 3, 1250.5]
    assert finite.reward_probabilities[0, 0].tolist() == [0, 0.75, 0, 0.25]
    assert np.isnan(load(HEADER + "0,a,0,1,2\n0,b,0,1,5\n0,c,0,1,9\n").reward_range).all()


def test_a_label_typed_in_two_ways_is_pointed_out(load):
    with pytest.raises(jb.InputError, match="'Low' and 'low' were read as different"):
        load(CLEAN.replace("low,wait,low", "Low,wait,low"))
    assert "read as different" in load(HEADER + "0,\u00e9,0,1,0\n0,e\u0301,0,1,0\n").description.notes[0]


def test_outcomes_are_never_added_together(load):
    text = "idstatefrom,idaction,idoutcome,idstateto,probability,reward\n0,0,0,0,1,0.25\n0,0,1,0,1,0.75\n"
    assert load(text, normalise=True).rewards.tolist() == [[[0.25]], [[0.75]]]
    assert load(text, outcome=1).rewards.tolist() == [[0.75]]
    with pytest.raises(jb.InputError, match=r"holds 2 models \(0, 1\)"):
        load(text, outcome=2)
    with pytest.raises(jb.InputError, match=r"instance 0, .* sum to 0.5.*\n.*idoutcome values 0, 1"):
        load(text.replace(",1,0.", ",0.5,0."))
    with pytest.raises(jb.InputError, match="line 4, outcome: the cell is empty"):
        load(text + "0,0,,0,1,0.5\n")
    assert "unavailable there" in load(text + "0,1,1,0,1,0.5\n").description.notes[0]


@pytest.mark.parametrize("reward_model", ["bernoulli", "finite"])
def test_an_instance_is_the_model_that_its_outcome_gives(load, reward_model):
    second = CLEAN.replace("1250.5", "3").replace("-2", "-7")
    rows = [f"{name},{row}" for name, text in (("dry", CLEAN), ("wet", second)) for row in text.splitlines()[1:]]
    text = "idoutcome," + HEADER + "\n".join(rows)
    batch = load(text, reward_model=reward_model, start="high")
    assert batch.reward_range.tolist() == [[-2, 1250.5], [-7, 3]] and batch.start.tolist() == [[0, 1]] * 2
    for index, name in enumerate(["dry", "wet"]):
        alone = load(text, reward_model=reward_model, outcome=name)
        assert (batch.rewards[index] == alone.rewards).all() and (batch.transitions[index] == alone.transitions).all()
        assert reward_model != "finite" or {*batch.reward_values[index]} == {*alone.reward_values}


def test_settings_stand_in_any_one_row_and_must_agree(load):
    header = HEADER.replace("\n", ",Reward model,reward_variance,range_low,range_high,start_probability\n")
    text = CLEAN.replace(HEADER, header).replace("high,0.5,3\n", "high,0.5,3,gaussian,4,-5,2000,1\n")
    mdp = load(text)
    assert (mdp.reward_model, mdp.reward_variance, mdp.reward_range.tolist()) == ("gaussian", 4, [-5, 2000])
    assert mdp.start.tolist() == [0, 1] and load(text, reward_model="known").reward_model == "known"
    with pytest.raises(jb.InputError, match="line 6, reward_variance: another row of this model"):
        load(text.replace(",-2\n", ",-2,gaussian,3\n"))
    assert "not used: reward_variance" in load(CLEAN.replace("reward", "reward,reward_variance")).description.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        (CLEAN.removeprefix(HEADER), "no header"),
        (HEADER, "no transitions"),
        (CLEAN.replace("probability", "weight"), "line 1: the header has no column for probability"),
        (CLEAN.replace("reward", "reward,cost"), "both a reward and a cost"),
        (CLEAN.replace("reward", "reward,p"), "several columns for probability"),
        (CLEAN.replace("0.25", "a quarter"), "line 3, probability: 'a quarter' is not a finite number"),
        (CLEAN.replace("-2", "n/a"), "line 4, reward: 'n/a' is not"),
        (CLEAN.replace("-2", ""), "line 4, reward: the cell is empty"),
        (CLEAN.replace("low,push", ",push"), "line 4, state: the cell is empty"),
        (CLEAN.replace("0.25", "-0.25"), "line 3: the probability -0.25 is negative"),
        (CLEAN.replace("0.25", "0,25"), "line 3 has 6 cells.*decimal commas"),
        (CLEAN.replace(",-2", ""), "line 4 has 4 cells"),
        (CLEAN.replace("0.25", "0.24"), "state low, action wait: .* sum to 0.99"),
        (CLEAN.replace("push,high", "push,High"), "line 4: the state 'High' has no rows, and looks like 'high'"),
        (HEADER + "0,0,0,0,1\n", "no state has an action"),
        (HEADER.replace(",", ";") + "0;0;0;1;1.250\n", "line 2, reward: '1.250' is ambiguous"),
        (HEADER + "".join(f"{i},0,{i},1,0\n" for i in range(2500)), "limit of 2,000 states"),
    ],
    ids=range(18),
)
def test_bad_files_get_the_file_the_place_and_the_cause(load, text, message):
    with pytest.raises(jb.InputError, match=f"model.csv: .*{message}"):
        load(text)


@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.binary(max_size=3) | st.sampled_from([b'"', b",", b"\n"])), max_size=4
    )
)
def test_damaged_files_end_in_a_model_or_a_message(load, edits):
    data = bytearray(CLEAN.encode())
    for place, replacement in edits:
        data[place : place + 1] = replacement
    try:
        mdp = load(bytes(data))
    except jb.InputError as error:
        assert "model.csv: " in str(error)
    else:
        np.testing.assert_allclose(mdp.transitions.sum(-1), mdp.mask)
