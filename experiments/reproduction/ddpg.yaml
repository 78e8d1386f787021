# DDPG at delay 20.
name: ddpg
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [Walker2d-v5, Hopper-v5, HalfCheetah-v5]}
  preset: {value: ddpg/mujoco}
  env.reward_delay: {value: 20}
  seed: {values: [0, 1, 2]}
  eval_every: {value: 0}
