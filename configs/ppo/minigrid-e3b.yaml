# PPO with E3B on six rooms of MiniGrid, neither tuned nor measured (needs the minigrid extra)
algo: ppo
total_steps: 5_000_000
env:
  id: MiniGrid-MultiRoom-N6-v0
  num_envs: 16
  normalize_reward: false
ppo:
  rollout_steps: 128
  minibatch_size: 256
  epochs: 4
  lr: 5e-4
  entropy_coef: 0.005
intrinsic:
  kind: e3b
  weight: 0.005  # reaching the goal ends the bonuses, so it must be worth more than they are
  lr: 3e-4
