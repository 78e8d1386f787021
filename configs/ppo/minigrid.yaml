# PPO with LIRPG on MiniGrid, where only the goal pays (needs the minigrid extra)
algo: ppo
total_steps: 200_000
env:
  id: MiniGrid-DoorKey-5x5-v0
  num_envs: 8
  normalize_reward: false
ppo:
  rollout_steps: 128
  minibatch_size: 256
  epochs: 4
  lr: 1e-3
  entropy_coef: 0.01
intrinsic:
  kind: lirpg
meta:
  reward_every: 4
  lr: 3e-4
