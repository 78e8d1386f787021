# The paper's A2C with LIRPG on Atari, from pixels (needs the atari extra)
algo: a2c
total_steps: 50_000_000
log_every: 8000
eval_every: 1_000_000
env:
  id: BreakoutNoFrameskip-v4
  max_frames: 400_000  # as in the paper's gym; today's games end at 108,000
  num_envs: 16
  normalize_reward: false
  clip_reward: true
  terminal_on_life_loss: true
  bootstrap_time_limit: false
a2c:
  lr_schedule: linear
intrinsic:
  kind: lirpg
  weight: 0.01  # the paper searches from 0.003 to 0.05 for each game
  extrinsic_weight: 1.0
meta:
  lr: 7e-4
  value_coef: 0.1
