"""How long a run will take, for learners whose time grows with the horizon, or whose plans are slow."""

import math
import time
from collections.abc import Callable

_PILOT_SECONDS = 0.03
_LEAST_POWER, _LEAST_EPISODES = 0.38, 1000  # with less of either, episodes are taken to grow as log T
_STEPS_IN_A_LEAPT_EPISODE = 8  # in units of a leap's cost


def seconds_for(pilot: Callable[[int], int], horizon: int, leap_cost: int | None) -> float | None:
    """Extrapolate from short runs, or give None if leaping keeps the time short.

    `pilot(steps)` runs to that horizon and gives the number of episodes.
    """
    steps, seen = 100, [pilot(10), pilot(100)]
    while True:
        steps, began = 10 * steps, time.perf_counter()
        episodes, seconds = max(pilot(steps), 1), time.perf_counter() - began
        seen.append(episodes)
        power = min(math.log(episodes / max(seen[-3], 1), 100), 1)  # over two decades
        if leap_cost is None:
            if seconds > _PILOT_SECONDS or 10 * steps > horizon:
                return seconds * horizon / steps
        elif 10 * steps > horizon or seconds > _PILOT_SECONDS * (100 if episodes < _LEAST_EPISODES else 5):
            break
        elif steps >= 10**6 and power < _LEAST_POWER:
            return None
    if episodes < _LEAST_EPISODES or power < _LEAST_POWER:
        return None
    total, longest = episodes * (horizon / steps) ** power, _STEPS_IN_A_LEAPT_EPISODE * leap_cost
    # An episode's time is a plan and a walk, of which neither's share is known. This takes them to be equal now.
    walks = min(horizon / total, longest) / min(steps / episodes, longest)
    return seconds * total / episodes * (1 + walks) / 2


def least_planning_seconds(pilot: Callable[[int], int], horizon: int) -> float:
    """On a large model, from the first few plans. Even a learner that seldom plans makes about a hundred."""
    began = time.perf_counter()
    episodes = pilot(min(horizon, 10))
    return (time.perf_counter() - began) * (1 if episodes < 2 else max(min(horizon / 3, 100) / episodes, 1))


def duration(seconds: float) -> str:
    """A rough time in words.

    >>> duration(9000.0)
    '2.5 hours'
    """
    units = ("years", 365 * 86400), ("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), units[-1])
    return f"{float(f'{seconds / size:.2g}'):,g} {name}"
