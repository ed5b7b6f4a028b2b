"""The application, and the arguments that several commands take."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

import jaxrl_bounds

app = App(
    name="jaxrl-bounds",
    help="Regret floors of Markov decision processes, and how close learners come.",
    version=jaxrl_bounds.__version__,
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative=()),
)

Model = Annotated[
    str,
    Parameter(help="A .csv, .tsv, .npz or .mat file, or a name such as riverswim:states=6 or gymnasium:FrozenLake-v1."),
]
Json = Annotated[bool, Parameter(help="Print JSON in place of tables.")]
Structures = Annotated[
    tuple[str, ...],
    Parameter(
        help="What the learner knows, such as lipschitz:state_constant=2 or known-support. Repeat it to add more.",
        show_default=False,
    ),
]
Matrices = Annotated[str, Parameter(help="A text or .npz file with the matrix A, and any of B, Q, R, N and K.")]
Seed = Annotated[int, Parameter(help="Selects the random numbers.")]
Workers = Annotated[int | None, Parameter(help="The number of threads; by default one for each core.")]
Out = Annotated[
    Path | None,
    Parameter(help="A new folder, or that of a run to resume or extend; by default results, or results-2 and so on."),
]
MaxIterations = Annotated[float, Parameter(help="A cap on the planner's iterations.")]


@Parameter(name="*", group="Model options")
@dataclasses.dataclass(frozen=True)
class ModelOptions:
    """How to read the model.

    Args:
        reward_model: The law of a reward around its mean; bernoulli by default.
        reward_range: The least and the greatest possible reward (or cost); 0 1 if the rewards fit.
        reward_variance: The variance of Gaussian rewards; 1 by default.
        start: The label of the first state.
        terminal: What follows the end of an episode: absorb stays there and pays 0, restart goes on from the start.
            By default absorb, but restart for Gymnasium.
        normalise: Rescale rows of probabilities that do not sum to 1.
        outcome: Which of a file's models to take: a value of the idoutcome column, or an index in arrays.
        layout: The axes of the transitions: sas, ass or ssa, with n before or after it for a batch.
        transitions_key: The name of an archive's transitions.
        rewards_key: The name of an archive's rewards.
        start_key: The name of an archive's start law.
    """

    reward_model: Literal["bernoulli", "gaussian", "finite", "known"] | None = None
    reward_range: Annotated[tuple[float, float] | None, Parameter(allow_leading_hyphen=True)] = None
    reward_variance: float | None = None
    start: str | None = None
    terminal: Literal["absorb", "restart"] | None = None
    normalise: Annotated[bool, Parameter(alias="--normalize")] = False
    outcome: str | None = None
    layout: str | None = None
    transitions_key: str | None = None
    rewards_key: str | None = None
    start_key: str | None = None


DEFAULTS = ModelOptions()
