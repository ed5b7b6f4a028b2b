"""Steps a second of statisticalRL's PSRL. Run by that package's own Python, with the model as JSON on stdin."""

import json
import sys
import time

import numpy as np
from statisticalrl_learners.MDPs_discrete.PSRL import PSRL

transitions, rewards, horizon = json.load(sys.stdin)
totals, rng = np.cumsum(transitions, -1), np.random.default_rng(0)
learner, state = PSRL(*np.shape(rewards), delta=0.05), 0
began = time.perf_counter()
learner.reset(state)
# A bare loop stands in for the package's slower environment, which flatters the peer.
for move, toss in rng.random((horizon, 2)).tolist():
    action = learner.play(state)
    following = int(totals[state, action, :-1].searchsorted(move, "right"))
    learner.update(state, action, float(toss < rewards[state][action]), following)
    state = following
print(horizon / (time.perf_counter() - began))
