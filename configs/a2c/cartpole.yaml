# A2C with LIRPG on CartPole, in about a minute
algo: a2c
total_steps: 300_000
env:
  id: CartPole-v1
  num_envs: 16
a2c:
  lr: 2e-3
  lr_schedule: linear
  entropy_coef: 0.0
intrinsic:
  kind: lirpg
meta:
  lr: 7e-4
