# Zheng et al. (2020) on Non-stationary ABC: 1,000 episodes, with a swap every 250
extends: paper/lifetime-abc
env:
  id: lirpg/ChangingABC-v0
  kwargs: {observation: planes, swap_period: 250}
lifetime: {episodes: 1000, entropy_coef: 0.05}
a2c.entropy_coef: 0.05
