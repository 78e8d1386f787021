# A Bayesian search over how the reward is learned, on Hopper at delay 20: 40 runs of 300k steps.
# Every run has seed 0, so confirm the winner with a grid over other seeds.
name: bayes
method: bayes
run_cap: 40
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, quickstart, "${args}"]
parameters:
  meta.lr:
    distribution: log_uniform_values
    min: 0.00003
    max: 0.003
  meta.gae_lambda:
    distribution: uniform
    min: 0.9
    max: 1.0
  meta.reward_every:
    values: [2, 4, 8, 16]
  intrinsic.extrinsic_weight:
    values: [0.0, 0.01, 0.1]
