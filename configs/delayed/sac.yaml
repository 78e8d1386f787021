# SAC on the redistributed reward, as in RRD: our best for a delayed reward when steps are scarce
algo: sac
total_steps: 300_000
log_every: 5000
env:
  id: Walker2d-v5
  reward_delay: 20
  num_envs: 8
sac:
  hidden: [128, 128]
  batch_size: 128
  actor_lr: 1e-3
  critic_lr: 1e-3
  warmup_steps: 5000
  update_every: 2  # with the small networks, this keeps a run to minutes on one core
intrinsic.kind: redistribute
