"""The `solve` command."""

import dataclasses
from typing import Any

import numpy as np

from jaxrl_bounds import planning
from jaxrl_bounds.cli.display import line, print_blocks, table
from jaxrl_bounds.cli.subject import iteration_cap, opened, print_json
from jaxrl_bounds.mdp.terminal import terminal_states
from jaxrl_bounds.study.reports.blocks import heading, show


def solve(
    source: str, options: dict[str, Any], discount: float | None, diameter: bool, max_iterations: float, json: bool
) -> int:
    """Read, plan and print."""
    cap = iteration_cap(max_iterations)
    with opened(source, options) as mdp:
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
        print_json(source, mdp, dataclasses.asdict(plan) | extras)
        return 0

    print_blocks(heading(source, mdp))
    sign = -1 if costs else 1
    if discount is None:
        gain = "average cost" if costs else "gain"
        figures = {gain: sign * plan.gain, "bias span": plan.bias_span, "least gap": plan.least_gap}
        columns = {gain: plan.state_gains} if np.ptp(plan.state_gains) else {}
        if columns:
            line(f"The {gain} differs between states; the first figure is from the start.")
        columns["relative cost" if costs else "bias"] = plan.bias
    else:
        worth = ("discounted cost" if costs else "value") if discount < 1 else f"total {'cost' if costs else 'reward'}"
        figures = {"discount": discount, "from start": sign * plan.value + 0.0}
        columns = {worth: plan.values}
    for name, value in (figures | extras).items():
        line(f"{name:<14}{show(value)}")
    others = [
        ", ".join(f"{mdp.action_labels[a]}: {show(plan.gaps[s, a])}" for a in np.flatnonzero(mdp.mask[s]) if a != best)
        for s, best in enumerate(plan.policy)
    ]
    policy = [mdp.action_labels[action] for action in plan.policy]
    terminal = terminal_states(mdp.transitions, mdp.rewards, mdp.mask)
    for state in np.flatnonzero(terminal):
        policy[state], others[state] = "(terminal)", ""
    rows = zip(mdp.state_labels, policy, *(sign * column for column in columns.values()), others, strict=True)
    table(["state", "best action", *columns, "other actions' gaps"], rows)
    if ((plan.gaps == 0).sum(-1) > 1)[~terminal].any():
        if discount == 1:
            line("Another action with a gap of 0 is as good once, but may put the reward off for ever if it is kept.")
        else:
            line("Several policies are optimal: any action with a gap of 0 is as good.")
    return 0
