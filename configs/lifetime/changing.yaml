# One reward for tabular agents, on two objects that swap values every 25 of a life's 100 episodes
extends: lifetime/abc
total_steps: 8_000_000
gamma: 0.5
env.id: lirpg/ChangingABC-v0
lifetime.episodes: 100
lifetime.entropy_coef: 0.1
a2c.entropy_coef: 0.3
