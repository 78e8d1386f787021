# PPO on a redistributed reward at delay 20.
# It starts from the defaults, because a paper/ preset's reward scale sees the hidden reward.
name: redistribute
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [Walker2d-v5, Hopper-v5, HalfCheetah-v5]}
  intrinsic.kind: {value: redistribute}
  env.reward_delay: {value: 20}
  total_steps: {value: 1000000}
  seed: {values: [0, 1, 2, 3, 4]}
  eval_every: {value: 0}
