"""Comparisons of learners: running, summarising, plotting and storing them."""

from jaxrl_bounds.study.comparison import compare
from jaxrl_bounds.study.names import find_learners, find_model
from jaxrl_bounds.study.plots import comparison_figure, plot_regret, plot_visits
from jaxrl_bounds.study.statistics import estimate, summarise
from jaxrl_bounds.study.storage import load_results, save_results

__all__ = [
    "compare",
    "comparison_figure",
    "estimate",
    "find_learners",
    "find_model",
    "load_results",
    "plot_regret",
    "plot_visits",
    "save_results",
    "summarise",
]
