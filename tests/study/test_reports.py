"""Reports and exports: their figures, and users' text in them."""

import io
import re
from pathlib import Path

import bs4
import numpy as np
import pandas
import pytest
from scipy import stats

import jaxrl_bounds as jb
from jaxrl_bounds import study
from jaxrl_bounds.study.complexity import mistakes_needed, samples_needed, summarise_needs

SCRIPT, FORMULA = "<script>alert(1)</script>", r"=1+1 \input{x}$a_b$ 5%"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    learners = [{"name": "ucrl2", "label": SCRIPT}, {"name": "ucrl2", "radius_scale": 0.01, "label": FORMULA}]
    keys = {"horizon": 1000, "seeds": 9, "models": [{"name": "three-state", "label": "@<i>"}]}
    jb.run_study(keys | {"learners": [*learners, "ucrl2:max_iterations=1"]}, folder := tmp_path_factory.mktemp("study"))
    return folder


def test_the_page_stands_alone_and_labels_stay_text(folder):
    page = bs4.BeautifulSoup(study.write_report(folder).read_text(), "html.parser")
    assert not page.find_all(["script", "i", "link"]) and all(
        x["src"].startswith("data:") for x in page.find_all("img")
    )
    assert {SCRIPT, FORMULA, "@<i>"} <= {tag.text for tag in page.find_all(["td", "h2"])}
    assert "iteration cap" in page.text and 'label = "@<i>"' in page.pre.text
    assert (folder / "report/regret.pdf").read_bytes().startswith(b"%PDF")
    table = (folder / "report/regret.tex").read_text()
    assert r"=1+1 \textbackslash{}input\{x\}\$a\_b\$ 5\% &" in table and not re.search(r"[<>]|\\input", table)


def test_paired_differences_have_the_error_of_the_pairs(folder):
    results = study.load_results(folder).isel(agent=[0, 1])
    ((worse, better, mean, error, low, high, _),) = study.paired_differences(results).rows
    test = stats.ttest_rel(*(results["regret"].sel(agent=name)[:, -1] for name in (worse, better)))
    assert mean > 0 and mean / error == pytest.approx(test.statistic)
    least, most = test.confidence_interval()
    assert min(least - low, high - most) == pytest.approx(0, abs=1e-9)  # Student's, but longer on one side


def test_the_export_is_tidy_and_exact(folder):
    study.export_csv(folder, text := io.StringIO())
    rows, results = (
        pandas.read_csv(io.StringIO(text.getvalue())),
        study.load_results(folder),
    )
    np.testing.assert_allclose(rows["regret"], results["regret"].values.ravel(), rtol=1e-14)
    assert (
        set(rows["case"]) == {"'@<i>"}
        and "'" + FORMULA in set(rows["agent"])
        and "iteration_cap" in set(rows["status"])
    )


def test_intervals_over_instances_come_from_the_instances(folder):
    one = study.load_results(folder).isel(agent=[0])
    many = one.assign({name: one[name].expand_dims(instance=3, axis=int("agent" in one[name].dims)) for name in one})
    many["regret"] = many["regret"] + np.array([0, 100, 200])[:, None, None]
    row = study.summarise(many.assign_coords(instance=range(3)))["agents"][SCRIPT]
    assert row["standard_error"] == pytest.approx(stats.sem([0, 100, 200]))


def test_the_first_format_has_a_report(tmp_path):
    stored = study.load_results(Path(__file__).parents[1] / "data/format-1")
    assert "5.16441" in study.write_report(study.save_results(stored, tmp_path)).read_text()


def test_runs_that_have_not_settled_are_censored_and_never_averaged():
    times = np.array([1, 10, 100, 1000])
    errors = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 1]])
    needs = samples_needed(times, errors, 0.5)
    assert needs.most.tolist() == [10, 100, 1000, np.inf] and needs.censored.tolist() == [False, False, True, True]
    rare, common = summarise_needs(needs, 0.1), summarise_needs(needs, 0.5)
    assert np.isnan([rare["samples"], rare["mean"], common["mean"]]).all()
    assert (rare["at_least"], rare["censored"], common["samples"]) == (1000, 2, 100)
    assert mistakes_needed(times, np.array([[1, 5, 5, 5], [1, 5, 5, 6]])).censored.tolist() == [False, True]


def test_the_samples_needed_for_one_coin_are_those_of_its_normal_limit():
    """A mean is last epsilon off at (sigma / epsilon)^2 times the squared greatest |Brownian motion| on [0, 1]."""
    coin = jb.models.bandit((0.5,))
    results = jb.sample_complexity(
        coin, "empirical-planning", discount=0.5, epsilon=[1e-3, 1e-7], budget=1e9, seeds=1500
    )
    rows = {row["epsilon"]: row for row in study.summarise(results)["results"] if row["criterion"] == "Q error"}
    assert 0.8 < rows[1e-3]["samples"] / (2.2414 / 1e-3) ** 2 < 1.1  # checkpoints miss some crossings
    assert rows[1e-7]["censored"] > 1400 and np.isnan(rows[1e-7]["samples"])


def test_a_study_of_a_linear_system_has_a_report_and_an_export(tmp_path):
    (tmp_path / "plant.txt").write_text("0.9 0.2\n0 0.5\n")
    (tmp_path / "study.toml").write_text('kind = "identification"\nsystems = ["plant.txt"]\nseeds = 70\nhorizon = 50')
    jb.run_study(tmp_path / "study.toml", tmp_path, chunk=33)
    study.export_csv(tmp_path, text := io.StringIO(), final=True)
    runs = jb.linear.simulate_identification(np.array([[0.9, 0.2], [0, 0.5]]), 50, 70)
    np.testing.assert_allclose(pandas.read_csv(io.StringIO(text.getvalue()))["errors"], runs.errors[:, -1])
    assert "more than the horizon of 50" in study.write_report(tmp_path).read_text()
