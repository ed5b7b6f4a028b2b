import numpy as np

import jaxrl_bounds as jb


class Coin(jb.agents.Episodic):
    chance: float = jb.agents.setting(0.5, above=0, below=1)

    def plan(self, memory, counts, key):
        return memory, jb.agents.Plan(abs(memory.mask * self.chance - np.array([1, 0])))
