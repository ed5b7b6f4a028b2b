"""What each command does: read, call the library, print."""

import contextlib
import dataclasses
import inspect
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from jaxrl_bounds import bounds, planning, study
from jaxrl_bounds.agents import LEARNERS
from jaxrl_bounds.cli.display import line, message, show, table
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.models import FAMILIES
from jaxrl_bounds.numerics import InputError, SolverError, Status
from jaxrl_bounds.simulation.request import whole_number
from jaxrl_bounds.study import storage
from jaxrl_bounds.study.names import find_learners, find_model, parameters
from jaxrl_bounds.study.wording import counted, describe_rewards, to_json, users_range


@contextlib.contextmanager
def _opened(source: str, options: dict[str, Any]) -> Iterator[MDP]:
    """The model, with its source named in any failure to solve it."""
    try:
        yield find_model(source, **options)
    except SolverError as error:
        raise InputError(f"{source}: {error}") from None


def _cap(max_iterations: float) -> int:
    return whole_number("--max-iterations", max_iterations, 1, 10**12)


def _labels(labels: Any) -> list[str | int]:
    """Labels for JSON, where those that are all whole numbers are numbers."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", label) for label in labels)
    return [int(label) if whole else label for label in labels]


def _print_json(source: str, mdp: MDP, result: dict[str, Any]) -> None:
    about = {
        "model": source,
        "states": _labels(mdp.state_labels),
        "actions": _labels(mdp.action_labels),
        "objective": "costs" if mdp.description.costs else "rewards",
        "reward_model": mdp.reward_model,
        "reward_range": users_range(mdp.reward_range, mdp.description.costs),
        "reward_variance": mdp.reward_variance if mdp.reward_model == "gaussian" else None,
        "notes": mdp.description.notes,
    }
    if "status" in result:
        result = result | {"status": Status(result["status"]).label}
    if "policy" in result:
        result = result | {"policy": np.array(about["actions"], object)[result["policy"]]}
    print(to_json(result | about))


def _heading(source: str, mdp: MDP) -> None:
    rewards = describe_rewards(mdp.reward_model, mdp.reward_range, float(mdp.reward_variance), mdp.description.costs)
    line(f"{source}: {counted(mdp.states, 'state')}, {counted(mdp.actions, 'action')}, {rewards}")
    for note in mdp.description.notes:
        line(note)
    line()


def solve(
    source: str, options: dict[str, Any], discount: float | None, diameter: bool, max_iterations: float, json: bool
) -> int:
    """The `solve` command."""
    cap = _cap(max_iterations)
    with _opened(source, options) as mdp:
        plan: Any
        if discount is None:
            plan = planning.solve(mdp, max_iterations=cap)
        else:
            plan = planning.solve_discounted(mdp, discount, max_iterations=cap)
        extras: dict[str, Any] = {"diameter": planning.diameter(mdp, max_iterations=cap)} if diameter else {}
    costs = mdp.description.costs
    if json:
        if discount is not None:
            extras["discount"] = discount
        elif costs:
            extras["average_cost"] = 0 - plan.gain
        _print_json(source, mdp, dataclasses.asdict(plan) | extras)
        return 0

    _heading(source, mdp)
    sign = -1 if costs else 1
    if discount is None:
        gain = "average cost" if costs else "gain"
        figures = {gain: sign * plan.gain, "bias span": plan.bias_span, "least gap": plan.least_gap}
        columns = {gain: plan.state_gains} if np.ptp(plan.state_gains) else {}
        if columns:
            line(f"The {gain} differs between states; the first figure is from the start.")
        columns["relative cost" if costs else "bias"] = plan.bias
    else:
        figures, columns = {"discount": discount}, {"discounted cost" if costs else "value": plan.values}
    for name, value in (figures | extras).items():
        line(f"{name:<14}{show(value)}")
    others = [
        ", ".join(f"{mdp.action_labels[a]}: {show(plan.gaps[s, a])}" for a in np.flatnonzero(mdp.mask[s]) if a != best)
        for s, best in enumerate(plan.policy)
    ]
    policy = [mdp.action_labels[action] for action in plan.policy]
    rows = zip(mdp.state_labels, policy, *(sign * column for column in columns.values()), others, strict=True)
    table(["state", "best action", *columns, "other actions' gaps"], rows)
    if plan.status == Status.TIE:
        line("Several policies are optimal: any action with a gap of 0 is as good.")
    return 0


def bound(source: str, options: dict[str, Any], max_iterations: float, json: bool) -> int:
    """The `bound` command."""
    with _opened(source, options) as mdp:
        floor = bounds.lower_bound(mdp, max_iterations=_cap(max_iterations))
    if json:
        _print_json(source, mdp, dataclasses.asdict(floor))
        return 0

    _heading(source, mdp)
    line(f"K = {show(floor.value)}: no uniformly good learner's regret stays below K log T as T grows.")
    line(f"Certified: {floor.lower:.12g} <= K <= {floor.upper:.12g}")
    line("Upper bounds on K, which are not regret floors:")
    line(f"  simplified K_un              {show(floor.simplified)}")
    line(f"  closed form 2(H+1)^2 SA/dmin {show(floor.closed_form)}")
    gaps, rates = np.asarray(floor.gaps), np.asarray(floor.rates)
    rows = [
        (mdp.state_labels[s], mdp.action_labels[a], gaps[s, a], rates[s, a], gaps[s, a] * rates[s, a])
        for s, a in np.argwhere(mdp.mask & (gaps > 0))
    ]
    if rows:
        table(["state", "suboptimal action", "gap", "visits / log T", "regret / log T"], rows)
    return 0


def compare(
    source: str,
    options: dict[str, Any],
    agents: str,
    horizon: float,
    seeds: float,
    seed: int,
    out: Path | None,
    workers: int | None,
    json: bool,
) -> int:
    """The `compare` command."""
    learners = find_learners(agents)
    names = itertools.chain(["results"], (f"results-{number}" for number in itertools.count(2)))
    out = out or Path(next(name for name in names if not os.path.lexists(name)))
    storage.check_folder(out)
    console = Console(stderr=True)
    with (
        _opened(source, options) as mdp,
        Progress(console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task("compiling", total=len(learners) * seeds)

        def advance(runs: int) -> None:
            bar.update(task, description="simulating", advance=runs)

        results = study.compare(mdp, learners, horizon, seeds, seed=seed, workers=workers, progress=advance)
    results.attrs["model"] = show(source)
    out = study.save_results(results, out)
    summary = study.summarise(results)
    if json:
        _print_json(source, mdp, summary | {"out": str(out)})
    else:
        _print_comparison(source, mdp, summary, results["policy"].values)

    if np.isnan(summary["K"]):
        message(f"There is no floor to draw: {Status[summary['bound_status'].upper()].advice}.")
    message(f"Saved {', '.join(storage.FILES)} in {out}")
    failures = {name: row for name, row in summary["agents"].items() if row["failed"]}
    for name, row in failures.items():
        advice = Status[row["status"].upper()].advice
        message(f"error: {row['failed']} of {summary['seeds']} runs of {name} failed: {advice}")
    return 1 if failures else 0


def _print_comparison(source: str, mdp: MDP, summary: dict[str, Any], policy: np.ndarray) -> None:
    _heading(source, mdp)
    choices = (f"{state}: {mdp.action_labels[action]}" for state, action in zip(mdp.state_labels, policy, strict=True))
    line(f"Optimal policy (state: action)  {', '.join(choices)}")
    line(f"Average cost {show(0 - summary['gain'])}" if mdp.description.costs else f"Gain {show(summary['gain'])}")
    if not np.isnan(summary["K"]):
        line(f"K = {show(summary['K'])}, so K log T = {show(summary['floor'])}")
    line(f"Mean regret at T = {summary['horizon']:,}, over {counted(summary['seeds'], 'seed')}:")
    rows = [
        (name, row["regret"], row["standard_error"], *row["interval"], row["over_floor"])
        for name, row in summary["agents"].items()
    ]
    table(["learner", "regret", "standard error", "95% from", "to", "over K log T"], rows)


def list_names(json: bool) -> int:
    """The `list` command."""
    known: dict[str, dict[str, Any]] = {"models": FAMILIES, "agents": LEARNERS}
    entries: dict[str, Any] = {
        kind: {
            name: {"about": (inspect.getdoc(build) or "").splitlines()[0], "parameters": parameters(build)}
            for name, build in builders.items()
        }
        for kind, builders in known.items()
    }
    if json:
        print(to_json(entries))
        return 0

    def typed(defaults: dict[str, Any]) -> str:
        return ", ".join(f"{key}={','.join(map(str, np.ravel(value)))}" for key, value in defaults.items())

    for heading, named in zip(("model", "learner"), entries.values(), strict=True):
        table(
            [heading, "parameters", "about"], [(name, typed(e["parameters"]), e["about"]) for name, e in named.items()]
        )
    return 0
