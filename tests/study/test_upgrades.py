"""Folders that earlier releases left half finished open, and go on unless a law has changed.

Those in data/unfinished were written by the releases that name them, and stopped after a few runs.
"""

import io
import json
import re
import shutil
import sys
import tomllib
from pathlib import Path
from typing import ClassVar

import jax
import numpy as np
import pandas
import pytest
import tomli_w
import xarray
from hypothesis import given
from hypothesis.extra import numpy as arrays

import jaxrl_bounds as jb
from jaxrl_bounds import agents, study
from jaxrl_bounds.study import storage
from jaxrl_bounds.study.kinds import regret
from jaxrl_bounds.study.running.identity import revised
from jaxrl_bounds.study.running.pieces import boxes

DATA = Path(__file__).parents[1] / "data"
pytestmark = pytest.mark.filterwarnings("ignore:the study in .* has not finished", "ignore:since the last run")


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.setattr(jb, "__version__", "9.10.0")
    monkeypatch.setattr(storage, "write_overview", lambda *_: None)
    return shutil.copytree(DATA / "unfinished/0.5.1", tmp_path / "old")


def exported(folder):
    study.export_csv(folder, text := io.StringIO(), final=True)
    return pandas.read_csv(io.StringIO(text.getvalue()))


def in_chunks(folder, name):
    """The last value of each run, read with NumPy alone."""
    chunks = [dict(np.load(path)) for path in folder.glob("chunks/*/*.npz")]
    own = [chunk[name] for chunk in chunks if name in chunk]
    return np.sort(np.concatenate([x.reshape(x.shape[0] * x.shape[1], -1)[:, -1] for x in own]))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edited(file, **changes):
    file.write_text(tomli_w.dumps(tomllib.loads(file.read_text()) | changes))
    return file


def later_psrl(**members):
    """As a later release might define it."""
    annotations = {name: float for name in members if name != "revisions"}
    return type("PSRL", (agents.PSRL,), members | {"__annotations__": annotations})


@given(arrays.arrays(bool, arrays.array_shapes(min_dims=2, max_dims=4, max_side=4)))
def test_boxes_hold_each_finished_run_once_and_no_other(done):
    covered = np.zeros(done.shape, int)
    for box in boxes(done):
        covered[np.ix_(*box)] += 1
    assert (covered == done).all()


@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("0.4.0/regret", "regret"),
        ("0.5.1/instances", "regret"),
        *(
            pytest.param(f"0.5.1/{kind}", name, marks=pytest.mark.slow)
            for kind, name in [
                ("drawn", "regret"),
                ("samples", "error"),
                ("adversarial", "regret"),
                ("coverage", "excess"),
                ("change", "log_ratio"),
                ("identification", "errors"),
                ("control", "regret"),
            ]
        ),
    ],
)
def test_every_finished_run_opens_and_no_code_is_run(place, name, tmp_path, monkeypatch):
    shutil.copytree(DATA / "unfinished", tmp_path, dirs_exist_ok=True)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    before = contents(folder := tmp_path / place)
    with pytest.warns(UserWarning, match="has not finished"):
        results = study.load_results(folder)
    rows = exported(folder)
    rows = rows[rows["epsilon"] == 0.1] if "epsilon" in rows else rows  # for which its learner runs once
    np.testing.assert_allclose(np.sort(rows[name]), in_chunks(folder, name), rtol=1e-13)
    assert set(rows["release"]) == {place[:5]} and np.isfinite(results[name]).all()
    assert contents(folder) == before and "mine" not in sys.modules
    if place not in ("0.5.1/instances", "0.5.1/drawn"):
        assert "The study has not finished" in study.write_report(folder).read_text()


def test_a_study_goes_on_after_an_upgrade_and_names_each_runs_release(old):
    counts, before = [], exported(old / "instances")
    with pytest.warns(UserWarning, match="jaxrl_bounds was 0.5.1 and is now 9.10.0"):
        jb.run_study(old / "instances.toml", old / "instances", progress=counts.append)
    results = study.load_results(old / "instances")
    assert (counts[0], sum(counts)) == (6, 12)
    assert results["release"].values.ravel().tolist() == ["0.5.1"] * 6 + ["9.10.0"] * 6
    assert json.loads(results.attrs["versions"])["jaxrl_bounds"] == "0.5.1 and 9.10.0"
    np.testing.assert_array_equal(exported(old / "instances")["regret"][:6], before["regret"])
    runs = jb.simulate(agents.Uniform(), study.stored_model(results), 100, 4, times=[10])
    np.testing.assert_allclose(results["regret"][0], runs.regret, rtol=1e-9)


def test_new_defaults_are_another_law_and_the_advice_goes_on_with_the_old_runs(old, monkeypatch):
    new = later_psrl(prior=agents.setting(0.37, above=0, was=1.0), pace=agents.setting(2.0, was=0.0, added=True))
    monkeypatch.setitem(agents.LEARNERS, "psrl", new)
    before, rows = contents(folder := old / "regret"), exported(folder)
    with pytest.raises(jb.InputError, match=r"the learner psrl .* another law.* still open") as refusal:
        jb.run_study(old / "regret.toml", folder)
    assert contents(folder) == before and "0.37" not in str(study.load_results(folder)["settings"].values)
    advised = re.search(r"as in (\S+)\. ", str(refusal.value))[1]
    jb.run_study(edited(old / "regret.toml", learners=[advised]), folder)
    now = exported(folder)
    assert now["regret"].tolist() == rows["regret"][rows["agent"] == "psrl"].tolist()
    assert set(now["release"]) == {"0.5.1"} and set(now["agent"]) == {advised}


@pytest.mark.parametrize("whose", ["learner", "model"])
def test_runs_of_a_revised_law_are_not_mixed_and_still_open(old, monkeypatch, whose):
    class Uniform(agents.Uniform):
        __qualname__ = "Uniform"
        revisions: ClassVar = {"9.10.0": "it tosses another coin"}

    if whose == "learner":
        monkeypatch.setitem(agents.LEARNERS, "uniform", Uniform)
    else:
        parts = regret.run_parts
        monkeypatch.setattr(
            regret, "run_parts", lambda *x, **y: parts(*x, **y) | revised("9", "it tosses another coin")
        )
    before = contents(folder := old / "instances")
    with pytest.raises(jb.InputError, match=r"uniform on models.* another coin.* install release 0\.5\.1"):
        jb.run_study(old / "instances.toml", folder)
    assert contents(folder) == before and len(exported(folder)) == 6
    assert "another coin" in study.load_results(folder).attrs["unfinished"]


def test_an_interrupted_extension_shows_its_earlier_results_and_its_further_runs(old):
    def stop(count):
        if (seen.append(count), sum(seen))[1] > 12:
            raise KeyboardInterrupt

    jb.run_study(old / "instances.toml", folder := old / "instances")
    first, seen = study.load_results(folder), []
    with pytest.raises(KeyboardInterrupt):
        jb.run_study(edited(old / "instances.toml", seeds=9), folder, workers=1, chunk=2, progress=stop)
    xarray.testing.assert_identical(study.load_results(folder), first)
    np.testing.assert_allclose(np.sort(exported(folder)["regret"]), in_chunks(folder, "regret"), rtol=1e-13)
    assert len(exported(folder)) > 12


def test_results_whose_chunks_are_gone_are_not_replaced_by_another_releases(old):
    shutil.copytree(DATA / "format-3", folder := old / "finished", ignore=shutil.ignore_patterns("chunks"))
    keys = tomllib.loads(json.loads((folder / "study.json").read_text())["study"])
    with pytest.raises(jb.InputError, match="chunks were deleted"):
        jb.run_study(keys, folder)
    assert set(exported(folder)["release"]) == {"0.4.0"}


@pytest.mark.slow
def test_a_random_model_goes_on_if_it_is_only_rounded_otherwise(old):
    """The tests' compiler settings already give it other last bits than it had."""
    record, counts = old / "drawn/study.json", []
    keys = tomllib.loads(json.loads(record.read_text())["study"])
    jb.run_study(keys, old / "drawn", progress=counts.append)
    assert (counts[0], sum(counts)) == (6, 12)
    now = jb.models.dense(jax.random.fold_in(jax.random.key(0), 0), 3, 2)
    np.testing.assert_allclose(study.load_results(old / "drawn")["transitions"][0], now.transitions, rtol=1e-12)
    fields = json.loads(record.read_text())
    fields["parts"] |= {name: "#0" for name in fields["parts"] if "model" in name}
    record.write_text(json.dumps(fields | {"sketches": dict.fromkeys(fields["sketches"], (0.5, 0.5))}))
    with pytest.raises(jb.InputError, match=r"the model dense\S* has changed"):
        jb.run_study(keys, old / "drawn")


def test_a_missing_model_file_is_named(old):
    (old / "plant.txt").rename(old / "elsewhere.txt")
    with pytest.raises(jb.InputError, match=r"in or beside that folder .*plant\.txt"):
        study.load_results(old / "identification")
    (old / "elsewhere.txt").rename(old / "identification/plant.txt")
    assert study.load_results(old / "identification").sizes["seed"] == 2


def test_a_saved_controller_keeps_its_former_defaults():
    new = later_psrl(prior=agents.setting(0.37, above=0, was=1.0), pace=agents.setting(2.0, was=0.0, added=True))
    learner = jb.Controller.load(DATA / "controllers-1/psrl.npz", new()).learner
    assert (learner.prior, learner.pace) == (1, 0)
    with pytest.raises(jb.InputError, match=r"pace = 0\.0, not 3"):
        jb.Controller.load(DATA / "controllers-1/psrl.npz", new(pace=3.0))
