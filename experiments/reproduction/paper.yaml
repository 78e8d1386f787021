# The paper's main comparison at delay 20: PPO, and LIRPG on the intrinsic reward alone.
name: paper
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [Walker2d-v5, Hopper-v5, HalfCheetah-v5]}
  preset: {values: [paper/mujoco, paper/mujoco-ppo]}
  seed: {values: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
  eval_every: {value: 0}
