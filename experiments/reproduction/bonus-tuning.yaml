# The live bonus at the paper's four values, on seeds that no other table uses.
name: bonus-tuning
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [Walker2d-v5, Hopper-v5, HalfCheetah-v5]}
  preset: {value: paper/mujoco-live-bonus}
  intrinsic.weight: {values: [0.001, 0.01, 0.1, 1.0]}
  seed: {values: [100, 101]}
  eval_every: {value: 0}
