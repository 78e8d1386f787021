# One reward for tabular agents, on three objects whose values are drawn for each life of 50 episodes
extends: lifetime/rooms
total_steps: 14_000_000
env.id: lirpg/RandomABC-v0
lifetime.episodes: 50
a2c.rollout_steps: 4
a2c.lr: 8
meta.unroll: 7
