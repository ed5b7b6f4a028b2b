"""Commands about one model."""

from pathlib import Path

from jaxrl_bounds.cli.arguments.shared import DEFAULTS, Json, MaxIterations, Model, ModelOptions, Structures, app


@app.command
def solve(
    model: Model,
    /,
    *,
    discount: float | None = None,
    diameter: bool = False,
    max_iterations: MaxIterations = 100_000,
    json: Json = False,
    options: ModelOptions = DEFAULTS,
) -> int:
    """Find the optimal policy, with its gain, bias and gaps.

    Args:
        discount: Maximise the discounted sum in place of the long-run mean; with 1, the total reward.
        diameter: Also find the diameter, which takes one solve for each state.
    """
    from jaxrl_bounds.cli import plans

    return plans.solve(model, vars(options), discount, diameter, max_iterations, json)


@app.command
def bound(
    model: Model,
    /,
    *,
    structure: Structures = (),
    simplified: bool = False,
    sensitivity: bool = False,
    horizon: float | None = None,
    tolerance: float | None = None,
    max_iterations: float | None = None,
    time_limit: float | None = None,
    json: Json = False,
    options: ModelOptions = DEFAULTS,
) -> int:
    """Find the constant K of the regret floor K log T, each pair's exploration rate, and the models that explain it.

    Args:
        simplified: Find only K_lip or K_un, an upper bound on K that is far cheaper.
        sensitivity: Also give K's derivative in each number of the model and the structure.
        horizon: The T at which to tabulate the published guarantees. By default 1e6, for up to 100 states.
        tolerance: The relative width of the bracket to aim for. By default 1e-6, or 8e-4 where states are unvisited.
        max_iterations: A cap on the solver's steps, and without a structure on the planner's too.
        time_limit: The seconds after which the search ends, with the bracket so far.
    """
    from jaxrl_bounds.cli import floors

    limits = floors.Limits(tolerance, max_iterations, time_limit)
    return floors.bound(model, vars(options), structure, simplified, sensitivity, horizon, limits, json)


@app.command
def convert(model: Model, out: Path, /, *, overwrite: bool = False, options: ModelOptions = DEFAULTS) -> int:
    """Write a model, or a file's several models, as .csv, .tsv, .npz or .mat.

    Args:
        out: The file to write, whose suffix names the format.
        overwrite: Replace the file if it exists.
    """
    from jaxrl_bounds.cli import conversion

    return conversion.convert(model, vars(options), out, overwrite)


@app.command(name="list")
def list_names(*, json: Json = False) -> int:
    """List the named models, structures, learners, adversaries, thresholds and events, with their parameters."""
    from jaxrl_bounds.cli import listing

    return listing.list_names(json)
