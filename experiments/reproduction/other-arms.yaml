# The live bonus of 0.01, and mixed LIRPG, at delay 20.
name: other-arms
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [Walker2d-v5, Hopper-v5, HalfCheetah-v5]}
  preset: {values: [paper/mujoco-mixed, paper/mujoco-live-bonus]}
  seed: {values: [0, 1, 2, 3, 4]}
  eval_every: {value: 0}
