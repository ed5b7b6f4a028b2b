"""Published bounds on regret, evaluated for one model. They are computed on the host, and have no gradient."""

import dataclasses
import functools
import math
from typing import Any, Literal

import numpy as np

from jaxrl_bounds.mdp import MDP, Description, Spec
from jaxrl_bounds.mdp.reach import present_states
from jaxrl_bounds.numerics import InputError
from jaxrl_bounds.planning import diameter, mixing_time, policy_gap
from jaxrl_bounds.planning.policies import policy_count


@dataclasses.dataclass(frozen=True)
class Guarantee:
    """A published formula at one or more horizons, in the user's units. It is a bound only where it `holds`."""

    side: Literal["lower", "upper"]
    kind: Literal["with constants", "leading term", "order only"]  # an order is given a constant of 1
    formula: str
    claim: str
    horizon: np.ndarray
    value: np.ndarray
    holds: np.ndarray  # whether the theorem's conditions are met
    unmet: tuple[str, ...]  # those that fail at the greatest horizon


class Guarantees:
    """The published bounds for one model, as functions of the horizon. The model's figures are found once.

    States that nothing reaches from the start do not count.

    >>> from jaxrl_bounds import models
    >>> bound = Guarantees(models.jao(switch=0.1)).ucrl2_sqrt(10**6)
    >>> bound.kind, round(float(bound.value))
    ('with constants', 3942973)
    """

    def __init__(self, mdp: MDP) -> None:
        if mdp.batch_shape:
            raise InputError("guarantees take one model: use instance(i) for a batch")
        mdp.validate()
        mdp = _present_part(mdp)
        self.mdp, self.states, self.actions = mdp, mdp.states, int(np.sum(mdp.mask, -1).max())
        self.scale = float(np.ptp(Spec.of(mdp).reward_range))  # not finite for Gaussian rewards, or with no range

    @functools.cached_property
    def diameter(self) -> float:
        """D."""
        return float(diameter(self.mdp, throw=False))

    @functools.cached_property
    def policy_gap(self) -> float:
        """The gain of the best policy less that of the next best; NaN if it cannot be found."""
        return policy_gap(self.mdp)

    def minimax(self, horizon: Any) -> Guarantee:
        """Jaksch, Ortner and Auer (2010), Theorem 5, as published. Its instance, `models.minimax`, forces less."""
        horizon, size = _horizons(horizon), self.diameter * self.states * self.actions
        return _guarantee(
            "lower",
            "with constants",
            "0.015 sqrt(D S A T)",
            "every learner's mean regret, on some model of this size and diameter, as published",
            horizon,
            self.scale,
            0.015 * np.sqrt(size * horizon),
            self._communicating()
            | {
                "S, A >= 10": min(self.states, self.actions) >= 10,
                "D >= 20 log_A S": self.diameter * math.log(self.actions) >= 20 * math.log(self.states),
                "T >= D S A": horizon >= size,
            },
        )

    def ucrl2_sqrt(self, horizon: Any, delta: float = 0.05) -> Guarantee:
        """Jaksch, Ortner and Auer (2010), Theorem 2."""
        if not 0 < delta < 1:
            raise InputError(f"delta must be above 0 and below 1, not {delta}")
        horizon = _horizons(horizon)
        return _guarantee(
            "upper",
            "with constants",
            "34 D S sqrt(A T log(T / delta))",
            f"UCRL2's regret, with probability {1 - delta:g}",
            horizon,
            self.scale,
            34 * self._travel() * self.states * np.sqrt(self.actions * horizon * np.log(horizon / delta)),
            self._communicating() | {"T > 1": horizon > 1},
        )

    def ucrl2_log(self, horizon: Any) -> Guarantee:
        """Jaksch, Ortner and Auer (2010), Theorem 4, without its term that does not depend on T."""
        horizon = _horizons(horizon)
        with np.errstate(invalid="ignore"):  # the diameter and the gap can both be infinite
            size = np.float64(34 * self._travel() * self.states) ** 2 * self.actions * self.scale / self.policy_gap
        return _guarantee(
            "upper",
            "leading term",
            "34^2 D^2 S^2 A log T / policy gap",
            "UCRL2's mean regret, with delta = 1 / (3 T)",
            horizon,
            self.scale,
            size * np.log(horizon),
            self._communicating() | {"few enough policies to find the gap": not math.isnan(self.policy_gap)},
        )

    def agrawal_jia(self, horizon: Any) -> Guarantee:
        """Agrawal and Jia's (2017) bound as they later corrected it. The first version claimed D sqrt(S A T)."""
        horizon = _horizons(horizon)
        return _guarantee(
            "upper",
            "order only",
            "D S sqrt(A T) log^3 T",
            "the regret of Agrawal and Jia's corrected learner, with high probability",
            horizon,
            self.scale,
            self._travel() * self.states * np.sqrt(self.actions * horizon) * np.log(horizon) ** 3,
            self._communicating()
            | {"known rewards": self.mdp.reward_model == "known"}
            | {"T >= S^4 A^3": horizon >= float(self.states**4 * self.actions**3)},
        )

    def adversarial(self, horizon: Any) -> Guarantee:
        """`adversarial_guarantee`, for all deterministic policies and an adversary that mixes as this model does."""
        return adversarial_guarantee(policy_count(self.mdp.mask), mixing_time(self.mdp), horizon, self.scale)

    def all(self, horizon: Any, delta: float = 0.05) -> dict[str, Guarantee]:
        """Each of them, by name."""
        return {
            "minimax": self.minimax(horizon),
            "ucrl2-sqrt": self.ucrl2_sqrt(horizon, delta),
            "ucrl2-log": self.ucrl2_log(horizon),
            "agrawal-jia": self.agrawal_jia(horizon),
            "adversarial": self.adversarial(horizon),
        }

    def _communicating(self) -> dict[str, Any]:
        return {"a finite diameter": math.isfinite(self.diameter)}

    def _travel(self) -> float:
        """The proofs take D to be at least 1, and one state has D = 0."""
        return float(np.maximum(self.diameter, 1))


def _present_part(mdp: MDP) -> MDP:
    """The smaller model of the states that can be reached."""
    keep = present_states(mdp)
    arrays = {name: getattr(mdp, name) for name in ("rewards", "mask", "start", "reward_probabilities")}
    arrays["transitions"] = np.asarray(mdp.transitions)[..., keep]
    arrays = {name: np.asarray(array)[keep] for name, array in arrays.items() if array is not None}
    return dataclasses.replace(mdp, description=Description(), **arrays)


def adversarial_guarantee(policies: int, mixing_time: float, horizon: Any, scale: float = 1.0) -> Guarantee:
    """Abbasi-Yadkori et al. (2013), for a class of so many policies and rewards in a range of width `scale`."""
    horizon, size = _horizons(horizon), math.log(policies)
    return _guarantee(
        "upper",
        "with constants",
        "(4 + 2 tau^2) sqrt(T log policies) + log policies",
        "the mean regret of Abbasi-Yadkori et al.'s learner, tuned to T, against an adversary",
        horizon,
        scale,
        (4 + 2 * mixing_time**2) * np.sqrt(horizon * size) + size if size else 0 * horizon,
        {"every two rows overlap": math.isfinite(mixing_time)},
    )


def _horizons(horizon: Any) -> np.ndarray:
    horizons = np.asarray(horizon, np.float64)
    if not (horizons.size and ((horizons >= 1) & (horizons < np.inf)).all()):
        raise InputError(f"a horizon must be at least 1 and finite, not {horizon}")
    return horizons


def _guarantee(
    side: Any, kind: Any, formula: str, claim: str, horizon: np.ndarray, scale: float, value: Any, needs: dict[str, Any]
) -> Guarantee:
    met = {
        name: np.broadcast_to(ok, horizon.shape) for name, ok in ({"bounded rewards": scale < np.inf} | needs).items()
    }
    unmet = tuple(name for name, ok in met.items() if not ok.flat[horizon.argmax()])
    value = value * (scale if scale < np.inf else np.nan)
    return Guarantee(side, kind, formula, claim, horizon[()], value, np.all(list(met.values()), 0), unmet)
