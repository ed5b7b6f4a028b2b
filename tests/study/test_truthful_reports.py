"""Every figure says what it is: in tables, JSON, plots and exports."""

import io
import json

import numpy as np
import pandas
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxrl_bounds as jb
from jaxrl_bounds import study
from jaxrl_bounds.study.reports import regret
from tests.study.synthetic import LOGS, TIMES, results_of, shown, words

CONSTANTS, RATIOS = np.array([1, 2, 3, 4, 1000.0]), np.array([3, 2, 1.5, 4, 0.1])
SEEDS = np.array([[0.5], [1], [1.5]])


def on_instances(constants=CONSTANTS, tight=True):
    """The ratio of the means is 0.13, though four instances of five are above their floors."""
    return results_of((RATIOS * CONSTANTS)[:, None, None] * SEEDS * LOGS, constants, tight)


def stored(results, folder):
    results.to_netcdf(folder / "results.nc", engine="h5netcdf")
    return folder


def exported(results, folder):
    study.export_csv(stored(results, folder), text := io.StringIO(), final=True)
    return pandas.read_csv(io.StringIO(text.getvalue()))


def band(axes):
    return axes.collections[0].get_paths()[0].vertices[:, 1]


def test_each_instance_is_compared_with_its_own_constant():
    summary, (_, tables) = study.summarise(on_instances()), shown(on_instances())
    over = summary["over_instances"]
    assert over["K"] == {"instances": 5, "median": 3, "quartiles": [2, 4], "range": [1, 1000]}
    for ratio in over["agents"]["mine"].values():
        assert [ratio["median"], *ratio["quartiles"], ratio["share_above"]] == pytest.approx([2, 1.5, 3, 0.8])
    slopes = summary["regret_slopes"][0]
    assert slopes["median_slope_over_floor"] == pytest.approx(2)
    single = [summary[key] for key in ("K", "K_lower", "gain", "floor")] + [summary["agents"]["mine"]["over_floor"]]
    assert np.isnan([*single, slopes["slope_over_K"], slopes["slope_over_floor"]]).all()
    medians = tables["ratios"][0]["median regret over K log T"], tables["slope-ratios"][0]["median slope / K"]
    assert medians == pytest.approx((2, 2)) and tables["ratios"][0]["share of 5 instances above 1"] == 0.8
    assert not any("K" in heading for name in ("regret", "slopes") for heading in tables[name][0])


def test_plots_over_instances_draw_no_mean_constant():
    figure = study.comparison_figure(on_instances())
    curves, ratios = figure.axes
    assert not any(line.get_linestyle() == "--" for line in curves.lines) and "above the line in 80%" in words(figure)
    np.testing.assert_allclose(ratios.lines[0].get_ydata(), 2)
    assert (band(ratios).min(), band(ratios).max()) == pytest.approx((1.5, 3))
    marks = study.asymptotics_figure(on_instances()).axes[1].lines[0]
    np.testing.assert_allclose(marks.get_data(), [CONSTANTS, RATIOS * CONSTANTS])


def test_instances_with_a_constant_of_zero_or_none_or_only_a_floor_are_counted_apart(tmp_path):
    results = on_instances([0, np.nan, 3, 4, 1000], tight=np.arange(5) != 2)
    over, (text, tables) = study.summarise(results)["over_instances"], shown(results)
    assert (over["zero_floor"], over["no_floor"], over["not_tight"], over["K"]) == (1, 1, 1, None)
    ratio = over["agents"]["mine"]["over_floor"]
    assert (ratio["instances"], ratio["median"], ratio["share_above"]) == pytest.approx((3, 1.5, 2 / 3))
    assert (tables["instances"][0]["quantity"], tables["instances"][0]["median"]) == ("floor under K", 3.5)
    assert "no floor for 1 of the instances" in text and "1 whose floor under K is 0" in text
    np.testing.assert_array_equal(exported(results, tmp_path)["K"][::3], [0, np.nan, np.nan, 4, 1000])
    assert "No instance has a floor" in shown(on_instances(0 * CONSTANTS))[0]


def test_a_failed_run_voids_the_ratios_that_it_would_bias():
    results = on_instances()
    results["regret"][0, 0, 0] = np.nan
    ratio = study.summarise(results)["over_instances"]["agents"]["mine"]["over_floor"]
    assert np.isnan([ratio["median"], ratio["share_above"]]).all()
    study.comparison_figure(results).savefig(io.BytesIO(), dpi=20)


def test_figures_of_pairs_ask_for_one_instance_and_that_advice_works():
    with pytest.raises(jb.InputError, match=r"results.isel\(instance=0\)"):
        study.visit_slopes(on_instances())
    assert study.visit_slopes(on_instances().isel(instance=0))["rate"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("tight", [True, False])
def test_only_a_tight_floor_is_called_k(tight, tmp_path):
    results, constant = results_of(6 * SEEDS * LOGS, 2, tight), 2 if tight else np.nan
    summary, rows = study.summarise(results), exported(results, tmp_path)
    np.testing.assert_allclose([summary["K"], rows["K"][0], 6 / summary["regret_slopes"][0]["slope_over_K"]], constant)
    assert summary["K_lower"] == rows["K_lower"][0] == 2 and rows["K_upper"][0] == (2 if tight else np.inf)
    assert summary["agents"]["mine"]["over_floor"] == pytest.approx(3)
    headings = [heading for rows in shown(results)[1].values() for heading in rows[0] if "K" in heading]
    assert len(headings) == 2 and all(("floor under K" in heading) != tight for heading in headings)
    for figure in study.comparison_figure(results), study.asymptotics_figure(results):
        assert ("K = 2" in words(figure), "floor under K" in words(figure)) == (tight, not tight)


def test_a_page_and_its_latex_carry_notes_cautions_and_the_floors_name(tmp_path):
    results = results_of(SEEDS * TIMES[:4], 2, tight=False, times=TIMES[:4], notes=["Nothing reaches <s1>."])
    page = study.write_report(stored(results, tmp_path)).read_text()
    table = (tmp_path / "report/regret.tex").read_text()
    assert "Nothing reaches &lt;s1&gt;." in page and "grown as T^1.00" in page
    assert "(floor under K) log T" in table and "still linear" in table and "median" in table
    assert study.summarise(results)["notes"] == ["Nothing reaches <s1>."]
    assert "Only a floor under K" in regret.no_floor(results, study.summarise(results))


def test_a_heavy_tail_shows_in_the_median_and_a_caution_and_no_band_passes_zero():
    results = results_of(np.r_[[LOGS] * 99, [1e4 * LOGS]], 2)
    (row,), figure = shown(results)[1]["regret"], study.comparison_figure(results)
    assert (row["median regret"], row["95% from"], row["caution"]) == (LOGS[-1], 0, "mean rests on a few seeds")
    assert band(figure.axes[0]).min() == 0 and "rests on a few seeds: mine" in words(figure)
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), LOGS[1:])
    assert band(study.plot_control(TIMES, {"mine": results["regret"].values[0]}, Figure().subplots())).min() == 0


def test_negative_regret_keeps_its_interval_and_stays_on_the_axes():
    curves = 20 * SEEDS * LOGS - 300
    results = results_of(curves, 2)
    interval = stats.ttest_1samp(curves[:, -1], 0).confidence_interval()
    assert study.summarise(results)["agents"]["mine"]["interval"] == pytest.approx(list(interval))
    for axes in study.comparison_figure(results).axes[0], study.asymptotics_figure(results).axes[0]:
        means, (bottom, top) = axes.lines[0].get_ydata(), axes.get_ylim()
        assert bottom < means.min() < 0 < means.max() < top


def with_findings(kind, findings):
    """As release 0.5.1 stored them, with no median against an adversary and no cautions."""
    return results_of(np.array([[1], [2], [30]]) * TIMES, 2).assign_attrs(kind=kind, findings=json.dumps(findings))


@pytest.mark.parametrize(("kind", "own"), [("adversarial", {"guarantee": 7}), ("control", {"median": 2e8})])
def test_stored_findings_gain_medians_and_cautions_and_only_an_adversary_allows_a_negative_end(kind, own):
    row = study.summarise(with_findings(kind, {"agents": {"mine": {"interval": [-1, 1]} | own}}))["agents"]["mine"]
    assert row["median"] == 2e8 and row["few_runs"] and row["still_linear"] and own.items() <= row.items()
    assert row["interval"][0] == 0 if kind == "control" else row["interval"][0] < -1e9


def test_stored_information_has_no_negative_end():
    results = with_findings("change-of-measure", {"agents": {"mine": {"information": {"interval": [-1, 3]}}}})
    assert study.summarise(results)["agents"]["mine"]["information"]["interval"] == [0, 3]


def test_a_large_model_with_no_constant_has_a_short_report_without_its_absent_states():
    results = results_of(SEEDS * LOGS, np.nan, shape=(64, 4))
    results["gaps"][:2] = np.inf
    text, tables = shown(results)
    (policy,) = (line for line in text.splitlines() if line.startswith("Optimal policy"))
    assert ")  s2: a0, s3" in policy and "and 50 more" in policy and len(policy) < 200
    assert {row["state"] for row in tables["visits"]} == {"s60", "s61", "s62", "s63"} and "most visits" in text
    assert "rate" not in tables["visits"][0] and not any("K" in heading for heading in tables["regret"][0])


@pytest.mark.slow
def test_the_derivatives_of_a_floor_are_not_called_those_of_k():
    mdp = jb.models.bandit((0.3, 0.5, 0.8))
    table = study.sensitivity(mdp)
    assert table.attrs["K"] == pytest.approx(table.attrs["K_lower"], rel=1e-6)
    assert "floor" not in words(study.plot_sensitivity(table, Figure().subplots()))
    table.attrs["K"] = np.nan
    assert "derivative of the floor under K" in words(study.plot_sensitivity(table, Figure().subplots()))
