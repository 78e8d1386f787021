# One reward for 128 tabular agents at a time, each with 30 episodes to find a hidden goal
algo: a2c
total_steps: 24_000_000
log_every: 250_000
checkpoint_every: 5_000_000
eval_every: 0
eval_episodes: 500
gamma: 0.6
env.id: lirpg/Rooms-v0
lifetime:
  episodes: 30
  parallel: 128
  agent: tabular
  reads_action: false
a2c:
  rollout_steps: 8
  optimizer: sgd
  lr: 10
  lr_schedule: linear
  entropy_coef: 0.05
  value_coef: 0
  max_grad_norm: null
intrinsic:
  kind: lirpg
  weight: 1.0
  extrinsic_weight: 0.0
meta:
  lr: 7e-3
  unroll: 4
  max_grad_norm: 0.1
