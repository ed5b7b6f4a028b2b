import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jaxrl_bounds import study
from jaxrl_bounds.cli import main
from tests import references

# Three arms, with costs and awkward names.
ARMS = (
    "state,action,next_state,probability,cost\n=1+1,<b>,=1+1,1,0.5\n=1+1,[red]$x$,=1+1,1,0.25\n=1+1,\x1b[2J,=1+1,1,1\n"
)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "arms.csv").write_text(ARMS)

    def command(line, code=0):
        assert main(line.split()) == code
        output = capsys.readouterr()
        return (json.loads(output.out) if "--json" in line else output.out), output.err

    return command


def test_solve(command):
    result, _ = command("solve riverswim --diameter --json")
    assert (result["gain"], result["diameter"]) == pytest.approx((0.4286224, 14.72234))
    assert (result["policy"], result["status"], result["reward_range"]) == ([1] * 6, "ok", [0, 1])
    result, _ = command("solve arms.csv --json")
    assert (result["policy"], result["gain"], result["average_cost"]) == (["[red]$x$"], -0.25, 0.25)
    assert command("solve arms.csv --discount 0.5 --json")[0]["values"] == [-0.5]


def test_bound_tabulates_the_guarantees(command):
    result, _ = command("bound three-state --horizon 1e4 --json")
    expected = 34 * result["diameter"] * 3 * np.sqrt(2e4 * np.log(2e5))
    assert result["guarantees"]["ucrl2-sqrt"]["value"] == pytest.approx(expected)
    assert "order only" in command("bound three-state")[0]


def test_adversarial(command):
    result, messages = command("adversarial arms.csv --adversary rotating:period=2 --horizon 600 --json")
    assert result["best_reward"] == pytest.approx(-200 * 1.75) and result["mixing_time"] == 0 and not messages
    assert abs(result["agents"]["abbasi-yadkori"]["regret"]) < result["agents"]["abbasi-yadkori"]["guarantee"]
    assert "[red]$x$" in command("adversarial arms.csv --adversary switching --horizon 600")[0]


def test_compare_warns_of_an_assumption_and_draws_guarantees(command):
    _, messages = command("compare riverswim --agents imed-rl --horizon 100 --seeds 2 --guarantees")
    assert messages.startswith("warning: IMEDRL assumes an ergodic model")
    axes = study.comparison_figure(study.load_results("results"), guarantees=True).axes[0]
    assert "minimax (lower, with constants, conditions not met)" in [
        text.get_text() for text in axes.get_legend().texts
    ]


def test_a_long_comparison_shows_its_slopes(command, tmp_path):
    output, messages = command("compare arms.csv --agents uniform --horizon 1e12 --seeds 2")
    assert "slope / K" in output and "<b>" in output and "asymptotics.png" in messages
    saved = json.loads((tmp_path / "results/summary.json").read_text())
    assert saved["regret_slopes"][0]["over_log"] == pytest.approx(1e12 / 3 / np.log(1e12), rel=1e-5)
    assert study.load_results("results")["mean_visits"][0, -1].sum() == 10**12


def test_tables_keep_labels_plain_and_name_the_reward_model(command):
    for line in "solve arms.csv", "solve arms.csv --discount 0.9", "bound arms.csv":
        output, _ = command(line)
        assert all(text in output for text in ("=1+1", "<b>", r"\x1b[2J", "Bernoulli costs in [0, 1]"))
        assert "\x1b" not in output and ("[red]$x$" in output or line.startswith("bound"))


def test_bound_explains_k_in_the_users_labels_and_costs(command):
    """Lai and Robbins: the worse arm would have to cost what the better one does."""
    Path("costs.csv").write_text(
        "state,action,next_state,probability,cost\nshop,wait,shop,1,0.6\nshop,[b]fix,shop,1,0.4\n"
    )
    assert "100.0%  if action wait in state shop cost 0.4 rather than 0.6\n" in command("bound costs.csv")[0]
    result, _ = command("bound costs.csv --json")
    ((change,),) = [model["changes"] for model in result["confusing"]]
    assert change["cost"] == pytest.approx(0.4) and change["divergence"] == pytest.approx(0.2 / result["value"])


def test_bound(command):
    assert command("bound three-state --reward-model known --json")[0]["value"] == pytest.approx(1.13213)
    result, _ = command("bound arms.csv --reward-range -1 1 --json")
    assert result["value"] == pytest.approx(0.25 / references.kl(0.75, 0.625) + 0.75 / references.kl(1.0, 0.625))
    assert "not regret floors" in command("bound arms.csv")[0]


def test_compare_saves_results_and_only_ever_adds_to_them(command, tmp_path):
    line = "compare riverswim --agents ucrl2,ucrl2:delta=0.5 --horizon 1e3 --seeds 4 --out out"
    result, _ = command(line + " --json")
    regret = study.load_results("out")["regret"].values[0, :, -1]
    assert result["agents"]["ucrl2"]["regret"] == pytest.approx(regret.mean())
    assert result["agents"]["ucrl2"]["standard_error"] == pytest.approx(regret.std(ddof=1) / 2)
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}
    assert before[tmp_path / "out/regret.png"].startswith(b"\x89PNG")
    assert "never overwritten" in command(line.replace("4", "3"), 1)[1]
    assert "the horizon was 1,000 and is now 100" in command(line.replace("1e3", "100"), 1)[1]
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}
    assert command(line.replace("4", "6") + " --json")[0]["seeds"] == 6
    assert (study.load_results("out")["regret"].values[0, :4, -1] == regret).all()


def test_compare_runs_without_a_floor_and_with_one_seed(command):
    line = "compare two-cluster:states=64 --structure lipschitz:tightest=true --agents ucrl2 --horizon 100 --seeds 1"
    result, messages = command(f"{line} --json")
    assert result["K"] is None and result["agents"]["ucrl2"]["standard_error"] is None and "no floor" in messages
    assert result["bound_status"] == "too_large" and "results-2" in command(line)[1]


def test_an_iteration_cap_shows_in_the_result_the_study_and_the_exit_code(command):
    result, messages = command("compare riverswim --agents ucrl2:max_iterations=1 --horizon 1e5 --seeds 3 --json", 1)
    row = result["agents"]["ucrl2:max_iterations=1"]
    assert (row["regret"], row["failed"], row["status"]) == (None, 3, "iteration_cap") and "3 of 3 runs" in messages
    assert np.all(study.load_results("results")["status"] == 2)


def test_list(command):
    names, _ = command("list --json")
    assert {"ucrl2", "psrl", "del"} <= names["agents"].keys() and names["models"]["riverswim"]["parameters"][
        "states"
    ] == 6
    assert "states=6" in command("list")[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve missing.csv", "missing.csv: there is no such file"),
        ("solve riverswm", "did you mean riverswim"),
        ("solve riverswim:state=3", "did you mean states"),
        ("solve riverswim:states=2.5", "states takes a value like 6"),
        ("solve riverswim:states=2000000000", "limit of 2,000 states"),
        ("solve riverswim --discount 1", "average-reward"),
        ("solve riverswim --max-iterations 1", "riverswim: a solver reached its iteration cap"),
        ("solve arms.csv --start nowhere", "start state nowhere"),
        ("bound queue --simplified", "queue: the optimal actions do not keep every state visited"),
        ("bound queue --time-limit -1", "the time limit must be"),
        ("bound bandit --structure lipshitz", "did you mean lipschitz"),
        ("bound bandit --structure lipschitz:actions=0,1", "has 3 actions"),
        ("bound bandit --structure lipschitz:actions=nowhere.npy", "nowhere.npy"),
        ("bound bandit --structure linear", "give the features"),
        ("compare bandit --structure lipschitz:action_constant=0.05", "action_constant=0.1"),
        ("bound bandit:means=2,5,9", "--reward-range"),
        ("compare bandit:means=2,5,9", "--reward-range"),
        ("compare riverswim --agents ucrl", "did you mean ucrl2"),
        ("compare riverswim --agents ucrl2:delta=2", "delta must be above 0 and below 1"),
        ("compare riverswim --agents ucrl3:detla=0.1", "did you mean delta"),
        ("compare riverswim --agents ucrl2,olp", "OLP needs known rewards"),
        ("adversarial riverswim --adversary rotate", "did you mean rotating"),
        ("adversarial riverswim three-state", "the same states and actions"),
        ("compare riverswim --horizon 1e20", "limit"),
        ("compare riverswim --out arms.csv/deeper", "cannot save results"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing_behind(command, tmp_path, line, message):
    output, messages = command(line, 1)
    assert not output and message in messages and [path.name for path in tmp_path.iterdir()] == ["arms.csv"]


def test_labels_are_printed_in_any_locale(tmp_path):
    (tmp_path / "arms.csv").write_text(ARMS.replace("<b>", "λ"), "utf-8")
    command = [sys.executable, "-m", "jaxrl_bounds", "solve", tmp_path / "arms.csv"]
    assert "λ" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="utf-8")


def test_the_installed_command_has_no_traceback_and_help_needs_no_jax():
    failure = subprocess.run([sys.executable, "-m", "jaxrl_bounds", "solve"], capture_output=True, text=True)
    assert failure.returncode and "Traceback" not in failure.stderr and not failure.stdout
    check = (
        "import sys; from jaxrl_bounds.cli import main; main(['compare', '--help']); assert 'jax' not in sys.modules"
    )
    assert (
        "--horizon" in subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout
    )


@pytest.mark.slow
def test_commands_say_how_a_task_ends_and_their_advice_works(command):
    for name in "terminal_is_first.csv", "two_terminals.csv":
        shutil.copy(references.CASES / name, name)
    runs = "--agents uniform --horizon 100 --seeds 2"
    for line in "bound terminal_is_first.csv", f"compare terminal_is_first.csv {runs}":
        assert "start is a terminal state" in command(line, 1)[1]
        assert "Every policy ends" in command(f"{line} --start 1")[0]
    for line in "bound two_terminals.csv", f"compare two_terminals.csv {runs}":
        assert "Every policy ends, so regret is bounded" in (text := command(line)[0]) and "--terminal restart" in text
        result, _ = command(f"{line} --terminal restart --json")
        assert result.get("K", result.get("value")) == pytest.approx(0.3 / references.kl(0.3, 0.6))
        assert "absent (2 of 3): win, lose" in result["notes"][-1]
