"""A folder never mixes the runs of different code, replaces results, or keeps a stale report."""

import os
import subprocess
import sys
import types

import jax
import numpy as np
import pytest
import xarray

import jaxrl_bounds as jb
from jaxrl_bounds import study
from jaxrl_bounds.study import storage
from jaxrl_bounds.study.running.definitions import definition_of

CELL = '''
import functools, jax, numpy as np, jaxrl_bounds as jb
SCALE, TABLE, UNUSED = 1.0, {"tilt": np.array([1, 0]), "names": {"a", "b", "c"}}, 5

def make(power):
    @jax.jit
    def raised(x, factor=1):
        return x**power * factor * SCALE
    return raised

helper = functools.partial(make(1), factor=1)

class Base(jb.agents.Episodic):
    floor = 0

    @property
    def tilt(self):
        return TABLE["tilt"] + self.floor

class Coin(Base):
    chance: float = jb.agents.setting(0.5, above=0, below=1)

    def plan(self, memory, counts, key):
        """Toss."""
        return memory, jb.agents.Plan(abs(memory.mask * helper(self.chance) - self.tilt))
'''
KEYS = {"horizon": 100, "seeds": 2, "models": ["three-state"]}
MINE = KEYS | {"learners": [{"import": "notebook:Coin", "chance": 0.25}]}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def defined(source):
    exec(source, vars(module := types.ModuleType("notebook")))
    return module


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(storage, "write_overview", lambda *_: None)


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("abs(memory", "0 + abs(memory", True),
        ("= 1.0,", "= 0.5,", True),
        ("[1, 0]", "[0, 1]", True),
        ('"c"', '"d"', True),
        ("make(1)", "make(2)", True),
        ("factor=1)\n", "factor=2)\n", True),
        ("x, factor=1", "x, factor=2", True),
        ("x**power *", "x**power /", True),
        ("floor = 0", "floor = 1", True),
        ("+ self.floor", "- self.floor", True),
        ("}}, 5", "}}, 6", False),
        ('"""Toss."""', "# toss\n", False),
        ("class Base", "\n\ntime = mask = 3\nclass Base", False),
    ],
)
def test_a_fingerprint_follows_all_that_the_code_uses_and_nothing_else(old, new, matters):
    assert CELL.count(old) == 1
    assert (definition_of(defined(CELL).Coin) != definition_of(defined(CELL.replace(old, new)).Coin)) == matters


@pytest.mark.parametrize(
    "use", ["import tools\ndef f(): return tools.g()", "def f():\n from tools import g\n return g()"]
)
def test_a_fingerprint_follows_the_users_modules(use, monkeypatch):
    monkeypatch.setitem(sys.modules, "tools", tools := types.ModuleType("tools"))
    exec("N = 1\ndef g(): return N", vars(tools))
    before, tools.N = definition_of(function := defined(use).f), 2
    assert definition_of(function) != before


def test_an_edited_notebook_is_not_mixed_with_its_old_runs(tmp_path, monkeypatch, no_figures):
    monkeypatch.setattr(jax, "clear_caches", lambda: None)  # which would slow the other tests; see the next one
    monkeypatch.setitem(sys.modules, "notebook", defined(CELL.replace("helper(self", "no_such(self")))
    with pytest.raises(NameError):  # and a fault that let nothing run may be mended
        jb.run_study(MINE, tmp_path)
    monkeypatch.setitem(sys.modules, "notebook", notebook := defined(CELL))
    jb.run_study(MINE, tmp_path)
    jb.run_study(MINE | {"seeds": 3}, tmp_path)
    notebook.SCALE = 0.5
    with pytest.raises(jb.InputError, match=r"the code of the learner Coin:chance=0\.25, or a helper .* has changed"):
        jb.run_study(MINE | {"seeds": 4}, tmp_path)
    assert study.load_results(tmp_path).sizes["seed"] == 3


@pytest.mark.slow
def test_main_resumes_in_a_new_process_and_never_runs_a_stale_program(tmp_path):
    def run(more):
        keys = str(MINE).replace("notebook", "__main__")
        code = f"{CELL}\nfrom jaxrl_bounds.study import storage\nstorage.write_overview = lambda *_: None"
        command = [sys.executable, "-c", f"{code}\nKEYS = {keys}\n{more}"]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True)

    run("jb.run_study(KEYS, 'a')\nSCALE = 3.0\njb.run_study(KEYS, 'b')")
    run("jb.run_study(KEYS | {'seeds': 3}, 'a')")
    for name, chance, seeds in ("a", 0.25, 3), ("b", 0.75, 2):
        runs = jb.simulate(
            jb.agents.FixedPolicy(np.tile([1 - chance, chance], (3, 1))), jb.models.three_state(), 100, seeds
        )
        np.testing.assert_allclose(study.load_results(tmp_path / name)["regret"][0], runs.regret, rtol=1e-9)


@pytest.mark.parametrize(
    ("keys", "change", "message"),
    [
        (KEYS, {"horizon": 1000}, "horizon = 100"),
        ({"kind": "identification", "horizon": 50}, {"epsilon": 0.2}, "epsilon = 0.1"),
        ({"kind": "identification", "horizon": 50}, {"delta": 0.2}, "delta = 0.05"),
        ({"kind": "identification", "horizon": 50}, {"tolerance": 0.1}, "tolerance = 1e-09"),
        pytest.param(
            KEYS | {"kind": "coverage", "learners": ["uniform"]},
            {"confidence": 0.5},
            "confidence = 0.95",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_number_that_enters_no_run_does_not_replace_results(keys, change, message, tmp_path, no_figures):
    (tmp_path / "plant.txt").write_text("0.9 0.2\n0 0.5\n")
    keys = keys if "models" in keys else keys | {"systems": [str(tmp_path / "plant.txt")], "seeds": 2}
    jb.run_study(keys, tmp_path)
    before = (tmp_path / "results.nc").read_bytes()
    with pytest.raises(jb.InputError, match=f"never overwritten, of {message}"):
        jb.run_study(keys | change, tmp_path)
    assert (tmp_path / "results.nc").read_bytes() == before


@pytest.mark.slow
def test_epsilons_may_be_added_but_not_replaced(tmp_path, no_figures):
    keys = {"kind": "samples", "models": ["three-state"], "learners": ["empirical-planning"], "budget": 100, "seeds": 2}
    jb.run_study(keys, tmp_path)
    with pytest.raises(jb.InputError, match=r"of epsilon = 0\.1\. Keep"):
        jb.run_study(keys | {"epsilon": 0.2}, tmp_path)
    jb.run_study(keys | {"epsilon": [0.1, 0.2]}, tmp_path)
    assert study.load_results(tmp_path)["epsilon"].values.tolist() == [0.1, 0.2]


def test_an_extension_renews_the_report(tmp_path, no_figures):
    jb.run_study(KEYS, tmp_path)
    study.write_report(tmp_path)
    (tmp_path / "report").mkdir(exist_ok=True)
    (tmp_path / "report/mine.tex").write_text("mine")
    jb.run_study(KEYS | {"learners": ["uniform"]}, tmp_path)
    assert "uniform" in (tmp_path / "report.html").read_text()
    assert "uniform" in (tmp_path / "report/regret.tex").read_text() and (tmp_path / "report/mine.tex").exists()


def test_results_in_memory_record_the_release_that_ran(monkeypatch):
    monkeypatch.setattr(jb, "__version__", "9.10.0")
    results = jb.compare(jb.models.three_state(), "uniform", 100, 2)
    assert '"jaxrl_bounds": "9.10.0"' in results.attrs["versions"] and (results["release"] == "9.10.0").all()


@pytest.mark.slow
def test_a_default_dask_client_and_a_scripts_learner_change_nothing(tmp_path, monkeypatch, no_figures):
    import distributed

    exec(CELL, scope := {"__name__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "Coin", scope["Coin"], raising=False)
    keys = KEYS | {"learners": [{"import": "__main__:Coin", "chance": 0.25}]}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster) as client,
    ):
        jb.run_study(keys, tmp_path / "cluster", scheduler=client)
        jb.run_study(keys, tmp_path / "local")
        results = study.load_results(tmp_path / "local")
        for other in tmp_path / "cluster", study.save_results(results.chunk(), tmp_path / "saved"):
            xarray.testing.assert_identical(study.load_results(other), results)
        with (tmp_path / "runs.csv").open("w") as file:
            study.export_csv(tmp_path / "cluster", file)
