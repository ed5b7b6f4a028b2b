"""Results of a study of regret, made from given curves, so that showing them needs no simulation."""

import json

import numpy as np
import xarray
from matplotlib.text import Text

from jaxrl_bounds.numerics import Status
from jaxrl_bounds.study.reports.blocks import Table
from jaxrl_bounds.study.reports.views import view_of

TIMES = 10 ** np.arange(9)
LOGS = np.log(TIMES)


def results_of(regret, constant, tight=True, shape=(2, 2), times=TIMES, notes=()):
    """`regret` is (seeds, times) beside one constant, or (instances, seeds, times) beside a vector of them."""
    regret, constant = np.asarray(regret, float)[None], np.asarray(constant, float)
    lead, pair, unknown = ("instance",) * constant.ndim, ("state", "action"), np.isnan(constant)
    tight, gaps = tight & ~unknown, np.broadcast_to(np.arange(shape[1], dtype=float), shape)
    model = {
        "transitions": ((*pair, "next_state"), np.broadcast_to(1 / shape[0], (*shape, shape[0]))),
        "rewards": (pair, 1 - gaps / shape[1]),
        "mask": (pair, np.ones(shape, bool)),
        "start": (("state",), np.eye(shape[0])[0]),
        "reward_range": (("end",), np.array([0.0, 1.0])),
        "reward_variance": ((), 1.0),
        "gain": ((), 1.0),
        "policy": (("state",), np.zeros(shape[0], int)),
        "gaps": (pair, gaps),
    }
    variables = {
        name: ((*lead, *axes), np.broadcast_to(values, constant.shape + np.shape(values)).copy())
        for name, (axes, values) in model.items()
    }
    variables |= {
        "regret": (("agent", *lead, "seed", "time"), regret),
        "status": (("agent", *lead, "seed"), np.where(np.isnan(regret[..., -1]), Status.ITERATION_CAP, 0)),
        "visits": (("agent", *lead, "seed", *pair), regret[..., -1, None, None] * np.arange(gaps.size).reshape(shape)),
        "rates": ((*lead, *pair), constant[..., None, None] * (gaps > 0) / gaps.sum()),
        "K": (lead, constant),
        "K_lower": (lead, constant),
        "K_upper": (lead, np.where(tight, constant, np.inf)),
        "K_tight": (lead, tight),
        "K_status": (lead, np.where(unknown, Status.UNVISITED_STATES, 0)),
    }
    coordinates = {axis: [f"{axis[0]}{i}" for i in range(size)] for axis, size in zip(pair, shape, strict=True)}
    coordinates |= {"agent": ["mine"], "time": times, "seed": np.arange(regret.shape[-2])}
    coordinates |= {axis: np.arange(constant.size) for axis in lead}
    attributes = {"kind": "regret", "model": "made", "structure": "", "notes": json.dumps(notes), "format_version": 3}
    attributes |= {"reward_model": "bernoulli", "objective": "rewards", "base_seed": 0, "device": "cpu"}
    attributes |= {
        "versions": '{"jaxrl_bounds": "0.5.1"}',
        "bound_status": "unvisited_states" if unknown.any() else "ok",
    }
    return xarray.Dataset(variables, coordinates, attributes)


def shown(results):
    """The lines as one text, and the tables by name, as lists of rows keyed by their headings."""
    view = view_of(results)
    blocks = list(view.blocks(results, view.summary(results)))
    tables = [block for block in blocks if isinstance(block, Table)]
    text = "\n".join(block.caption if isinstance(block, Table) else block for block in blocks)
    return text, {table.name: [dict(zip(table.headings, row, strict=True)) for row in table.rows] for table in tables}


def words(figure):
    """All of a figure's text."""
    return "\n".join(text.get_text() for text in figure.findobj(Text))
