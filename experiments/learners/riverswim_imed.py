"""The RiverSwim comparison of Pesquerel and Maillard (2022), beside the figures read from their Figure 2."""

import warnings

import numpy as np

import jaxrl_bounds as jb
from experiments.output import curve, heading, plot, row, with_error

NAMES = (
    "imed-rl",
    "ucrl3",
    "ucrl3:narrow_rewards=true,repeat_chance=0.5",
    "psrl:prior=1,growth=1,reward_prior=1,temperature=1",
    "relative-q-learning",
)
HORIZON, SEEDS = 5000, 2048
warnings.simplefilter("ignore", jb.AssumptionWarning)  # the paper, too, runs IMED-RL on a river that is not ergodic


def authors_ergodic_river():
    """In the authors' code, swimming left fails once in 1,000, and the large reward is 0.99."""
    river = jb.models.riverswim(6, "maillard")
    transitions, here = river.transitions.copy(), np.eye(6)
    transitions[:, 0] = 0.999 * transitions[:, 0] + 0.0005 * (here + here[np.minimum(np.arange(6) + 1, 5)])
    return river.replace(transitions=transitions, rewards=np.minimum(river.rewards, 0.99))


CASES = {
    "RiverSwim": ((75, "", 195, 265, 190), jb.models.riverswim(6, "bourel"), jb.models.riverswim(6, "maillard")),
    "Ergodic RiverSwim": ((85, "", 240, 220, 165), jb.models.ergodic_riverswim(), authors_ergodic_river()),
}

heading("River", "Model", *NAMES)
for river, (figures, *models) in CASES.items():
    row(river, "published", *map(str, figures))
    for source, mdp in zip(("paper's", "code's"), models, strict=True):
        cells = []
        with plot(f"imed-{river.split()[0].lower()}-{source[:-2]}", xlabel="steps T", ylabel="regret") as axes:
            for name, learner in jb.study.find_learners(",".join(NAMES)).items():
                runs = jb.simulate(learner, mdp, HORIZON, SEEDS, times=range(0, HORIZON, 100))
                curve(axes, runs.times, jb.study.estimate(runs.regret), name)
                cells.append(with_error(jb.study.estimate(runs.regret[:, -1])))
        row(river, f"the {source}", *cells)
