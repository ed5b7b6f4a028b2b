"""How each kind of study is shown. A view reads the results alone."""

import json
from typing import TYPE_CHECKING

from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.study.plots.checks import change_of_measure_figure, coverage_figure
from jaxrl_bounds.study.reports import adversarial, checks, regret, samples, systems
from jaxrl_bounds.study.reports.blocks import Summary, View
from jaxrl_bounds.study.stored import findings

if TYPE_CHECKING:
    import xarray

_VIEWS = {
    "regret": View(regret.summary, regret.blocks, regret.figures),
    "samples": View(findings, samples.blocks, samples.figures),
    "adversarial": View(adversarial.summary, adversarial.blocks, adversarial.figures),
    "coverage": View(findings, checks.coverage_blocks, lambda _, own: {"tails": coverage_figure(own["agents"])}),
    "change-of-measure": View(
        checks.change_summary,
        checks.change_blocks,
        lambda _, own: {"information": change_of_measure_figure(own["agents"])},
    ),
    "identification": View(findings, systems.identification_blocks, systems.identification_figures),
    "control": View(systems.control_summary, systems.control_blocks, systems.control_figures),
}


def _notes(results: "xarray.Dataset") -> Summary:
    """What a model says of how it was read. Linear systems say nothing."""
    return {"notes": json.loads(results.attrs["notes"])} if "notes" in results.attrs else {}


def view_of(results: "xarray.Dataset") -> View:
    """That of these results' kind."""
    if (kind := results.attrs.get("kind")) not in _VIEWS:
        raise InputError(f"these are not the results of a study: their kind is {kind!r}")
    view = _VIEWS[kind]
    return view._replace(summary=lambda own: view.summary(own) | _notes(own))


def summarise(results: "xarray.Dataset") -> Summary:
    """A study's figures, as in its `summary.json`."""
    return view_of(results).summary(results)
