# The same on two objects that swap their values every 25 of a life's 100 episodes
extends: lifetime/abc
env.id: lirpg/ChangingABC-v0
lifetime.episodes: 100
lifetime.entropy_coef: 0.1
a2c.lr: 4
a2c.entropy_coef: 0.05
