# The paper's PPO with LIRPG on MuJoCo at delay 20: intrinsic reward only
algo: ppo
total_steps: 1_000_000
env:
  id: Walker2d-v5
  reward_delay: 20
  # These three follow the official code. docs/method.md says why they are not the defaults.
  normalize_reward: before_delay
  bootstrap_time_limit: false
  rescale_actions: false
intrinsic:
  kind: lirpg
  weight: 1.0
  extrinsic_weight: 0.0
meta:
  lr: 1e-4
  reward_every: 1
