# PPO in the corridor of corridor.py. Run it from the top folder of a clone.
total_steps: 60_000
compile: false
env:
  factory: experiments.studies.corridor.corridor:Corridor
  num_envs: 16
  normalize_reward: false
ppo:
  rollout_steps: 40
  minibatch_size: 320
  epochs: 4
  lr: 1e-3
  entropy_coef: 0.01
