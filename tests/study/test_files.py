"""Study files: their grids, and a message that names the key for each fault."""

import pytest

import jaxrl_bounds as jb
from jaxrl_bounds.study.files import read_study

KEYS = {"models": ["three-state"], "learners": ["ucrl2"]}


def test_lists_are_grids_unless_the_parameter_takes_a_list():
    learners = [{"name": "ucrl2", "delta": [0.1, 0.2], "radius_scale": [1, 2]}, {"name": "psrl", "label": "PS"}, "del"]
    structures = ["none", [{"name": "lipschitz", "actions": [0, 2, 3], "action_constant": [1, 2]}, "unimodal"]]
    plan = read_study(
        {"models": [{"name": "bandit", "means": [0.1, 0.5, 0.4]}], "learners": learners, "structures": structures}
    )
    assert [case.name for case in plan.cases] == [
        "bandit:means=0.1,0.5,0.4",
        *(f"bandit:means=0.1,0.5,0.4 in lipschitz:actions=0,2,3,action_constant={x} & unimodal" for x in (1, 2)),
    ]
    labels = plan.cases[0].frame["agent"].values.tolist()
    assert labels[1:] == [
        *(f"ucrl2:delta={d},radius_scale={r}" for d, r in ((0.1, 2), (0.2, 1), (0.2, 2))),
        "PS",
        "del",
    ]
    assert len(plan.jobs) == 5 + 3 * 2  # only DEL and the bound depend on the structure


def test_a_file_from_windows_reads_the_same(tmp_path):
    text = 'horizon = 1e3\nmodels = ["three-state"]\nlearners = [{name = "ucrl2", label = "é"}]\n'
    for name, data in (
        ("a", text.encode()),
        ("b", text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("c", text.encode("utf-16")),
    ):
        (tmp_path / name).write_bytes(data)
    assert len({read_study(tmp_path / name).text for name in "abc"}) == 1
    (tmp_path / "a").write_text("horizon = 1,000\n")
    with pytest.raises(jb.InputError, match=r"not valid TOML.*line 1"):
        read_study(tmp_path / "a")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": "regrets"}, "kind: unknown kind 'regrets': did you mean regret"),
        ({"horizen": 10}, "unknown key 'horizen': did you mean horizon"),
        ({"discount": 0.9}, "unknown key 'discount'"),
        ({"horizon": "1e6"}, "horizon: this should be a number"),
        ({"horizon": 1e20}, "horizon: the horizon must be a whole number"),
        ({"seeds": 2.5}, "seeds: the number of seeds must be"),
        ({"seeds": True}, "seeds: this should be a number"),
        ({"times": [5, 2]}, "times: times must increase"),
        ({"engine": "fast"}, "engine: this should be 'auto', 'step' or 'leap'"),
        ({"models": []}, "models: "),
        ({"models": ["three-state", "riverswim:stats=3"]}, r"models\[1\]: unknown parameter of riverswim 'stats'"),
        ({"models": [{"file": "absent.csv"}]}, r"models\[0\]: absent.csv: there is no such file"),
        ({"models": [{"file": "a.csv", "rewardrange": [0, 1]}]}, r"models\[0\]: .*did you mean reward_range"),
        ({"models": [{"name": "dense", "reward_range": 3}]}, r"models\[0\]: reward_range: "),
        ({"models": [{"name": "riverswim", "instances": 3}]}, r"models\[0\]: riverswim is not random"),
        ({"models": [{"name": "dense", "instances": 1e12}]}, r"models\[0\]: instances must be .* limit"),
        ({"learners": ["psrl", {"name": "ucrl2", "delta": [0.1, 2]}]}, r"learners\[1\]: UCRL2: delta must be"),
        ({"learners": ["psrl", "psrl"]}, r"learners\[1\]: 'psrl' is already the label of learners\[0\]"),
        ({"learners": ["olp"]}, r"learners\[0\]: OLP needs known rewards"),
        ({"learners": [3]}, r"learners\[0\]: "),
        ({"learners": [{"delta": 0.1}]}, r"learners\[0\]: give either a name or an import"),
        ({"learners": [{"import": "absent:Mine"}]}, r"learners\[0\]: cannot import absent"),
        ({"learners": [{"import": "fractions:Fraction"}]}, r"learners\[0\]: a learner is an instance"),
        ({"learners": [{"name": "ucrl2", "delta": [0.1] * 200, "radius_scale": [1] * 200}]}, "40,000 points"),
        ({"structures": ["lipshitz"]}, r"structures\[0\]: unknown structure"),
        (
            {"models": [{"name": "dense", "states": 3, "actions": 2, "instances": 3}], "structures": ["known-rewards"]},
            "cannot share",
        ),
        ({"kind": "samples", "discount": [0.5, 1]}, "discount: .*a discount of 1"),
        ({"kind": "samples", "epsilon": -1}, "epsilon: epsilon must be above 0"),
        ({"kind": "samples", "delta": 1}, "delta: delta must be above 0 and below 1"),
        ({"kind": "samples", "budget": 1e14}, r"learners\[0\]: the budget along a trajectory"),
        ({"kind": "control"}, "unknown key 'models'"),
    ],
)
def test_a_fault_names_its_key_before_any_work(changes, message, tmp_path):
    with pytest.raises(jb.InputError, match=message):
        jb.run_study(KEYS | changes, tmp_path / "out")
    assert not list(tmp_path.iterdir())
