"""Slippery grid worlds with a start and a goal."""

import numpy as np

from jaxrl_bounds.mdp import MDP, Description

_MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}


def _grid(rows: list[str]) -> MDP:
    """A move succeeds with chance 0.7, and stays or slips to either side with 0.1 each. A wall means stay."""
    cells = [(i, j) for i, row in enumerate(rows) for j, mark in enumerate(row) if mark != "#"]
    index = {cell: state for state, cell in enumerate(cells)}
    start, goal = ([rows[i][j] for i, j in cells].index(mark) for mark in "SG")
    transitions, rewards = np.zeros((len(cells), 4, len(cells))), np.zeros((len(cells), 4))
    for state, (i, j) in enumerate(cells):
        for action, (down, right) in enumerate(_MOVES.values()):
            for di, dj, chance in (down, right, 0.7), (0, 0, 0.1), (right, down, 0.1), (-right, -down, 0.1):
                transitions[state, action, index.get((i + di, j + dj), state)] += chance
    transitions[goal], rewards[goal] = np.arange(len(cells)) == start, 1
    labels = Description(tuple(f"r{i}c{j}" for i, j in cells), tuple(_MOVES))
    return MDP.from_arrays(transitions, rewards, start=start, description=labels)


def four_room() -> MDP:
    """Four rooms, 20 states. The goal pays 1 and returns to the start (Bourel, Maillard and Talebi 2020)."""
    return _grid(["#######", "#S....#", "#..#..#", "#.##.##", "#.....#", "#..#.G#", "#######"])


def two_room() -> MDP:
    """Two rooms joined by a door, 55 states. The goal pays 1 and returns to the start."""
    wall, floor = "#" * 11, "#.........#"
    return _grid([wall, "#S........#", floor, floor, "#####.#####", floor, floor, "#........G#", wall])
