# Candidates for the mujoco preset, on seeds that no result is reported on.
name: tuning
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [Walker2d-v5, Hopper-v5, HalfCheetah-v5]}
  preset:
    values:
      - experiments/reproduction/arms/fast.yaml
      - experiments/reproduction/arms/decay.yaml
      - experiments/reproduction/arms/unclipped.yaml
      - experiments/reproduction/arms/entropy.yaml
      - experiments/reproduction/arms/steady.yaml
      - experiments/reproduction/arms/steady-fast.yaml
      - experiments/reproduction/arms/steady-redistributed.yaml
      - experiments/reproduction/arms/steady-both.yaml
      - experiments/reproduction/arms/steady-wider.yaml
      - experiments/reproduction/arms/steady-far.yaml
      - experiments/reproduction/arms/steady-entropy.yaml
  seed: {values: [100, 101]}
  eval_every: {value: 0}
