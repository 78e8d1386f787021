# PPO with E3B on four rooms of MiniGrid, where only the goal pays (needs the minigrid extra)
algo: ppo
total_steps: 600_000
env:
  id: MiniGrid-MultiRoom-N4-S5-v1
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
