# SAC on Pendulum, in about a minute
algo: sac
total_steps: 15_000
log_every: 1000
eval_every: 5000
eval_episodes: 10
gamma: 0.98
env.id: Pendulum-v1
sac:
  hidden: [128, 128]
  batch_size: 128
  actor_lr: 1e-3
  critic_lr: 1e-3
  warmup_steps: 1000
