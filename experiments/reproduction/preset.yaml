# Our two presets at delay 20.
name: preset
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [Walker2d-v5, Hopper-v5, HalfCheetah-v5]}
  preset: {values: [mujoco, mujoco-intrinsic]}
  seed: {values: [0, 1, 2, 3, 4]}
  eval_every: {value: 0}
