"""Other planners. Each takes a batch of arrays and returns a function that solves it; preparation is not timed."""

import jax
import jax.numpy as jnp
import numpy as np

DISCOUNT = 0.95


def jaxdp(transitions, rewards):
    import chex
    import jaxdp

    jax.config.update("jax_enable_x64", True)
    chex.disable_asserts()
    planner = jaxdp.planning.PolicyIteration(gamma=DISCOUNT)

    @jax.jit
    @jax.vmap
    def solve(mdp):
        def improve(carry):
            new = planner.update(mdp, carry[0])
            return new, (new.policy != carry[0].policy).any()

        start = planner.init(mdp, jaxdp.greedy_map.q(mdp.reward[..., 0]))
        return jax.lax.while_loop(lambda carry: carry[1], improve, (start, True))[0].policy

    columns = transitions.transpose(0, 2, 3, 1)
    pay = np.broadcast_to(rewards.transpose(0, 2, 1)[..., None], columns.shape)
    start = np.full(rewards.shape[:2], 1 / rewards.shape[1])
    batch = jaxdp.MDP(
        transition=jnp.asarray(columns),
        reward=jnp.asarray(pay),
        initial=jnp.asarray(start),
        terminal=jnp.asarray(0 * start),
    )
    return lambda: solve(batch).block_until_ready()


def quantecon(transitions, rewards):
    from quantecon.markov import DiscreteDP

    return lambda: [
        DiscreteDP(r, p, DISCOUNT).solve("policy_iteration") for p, r in zip(transitions, rewards, strict=True)
    ]


def pymdptoolbox(transitions, rewards):
    from mdptoolbox.mdp import RelativeValueIteration

    arrays = np.ascontiguousarray(transitions.transpose(0, 2, 1, 3))
    return lambda: [RelativeValueIteration(p, r, epsilon=1e-9).run() for p, r in zip(arrays, rewards, strict=True)]


def mdpsolver(transitions, rewards):
    import mdpsolver

    lists = list(zip(transitions[: 10**6 // transitions[0].size + 1].tolist(), rewards.tolist(), strict=False))

    def solve(rows, pay):
        model = mdpsolver.model()
        model.mdp(rewards=pay, tranMatWithZeros=rows)
        model.solve(criterion="average", tolerance=1e-9, parallel=False)

    return lambda: [solve(*model) for model in lists]


PLANNERS = {"jaxdp": jaxdp, "quantecon": quantecon, "pymdptoolbox": pymdptoolbox, "mdpsolver": mdpsolver}
