"""A policy step that can be differentiated, for people who keep their own loop and modules.

    inner = meta.RMSprop(lr=7e-4, max_grad_norm=0.5)
    state = inner.init(policy)                                  # θ and the moments

    loss = my_loss(meta.call(policy, state.params, obs), advantage)
    updated = inner.step(loss, state)                           # θ′, a function of η
    log_prob = my_log_prob(meta.call(policy, updated.params, obs), action)
    meta.ratio_loss(log_prob, old_log_prob, extrinsic_advantage).backward()
    state = meta.commit(policy, updated)                        # θ′ is the real step

minimal_a2c.py and minimal_ppo.py in experiments/examples are whole programs built on this.
"""

from lirpg.meta.functional import State, call, commit
from lirpg.meta.losses import ratio_loss
from lirpg.meta.optimizers import SGD, Adam, RMSprop
from lirpg.meta.stock import from_torch

__all__ = ["SGD", "Adam", "RMSprop", "State", "call", "commit", "from_torch", "ratio_loss"]
