# Hopper's own terms, badly weighted and among decoys, with the return paid only at the end
algo: ppo
total_steps: 500_000
log_every: 10_240
eval_every: 0
env:
  id: Hopper-v5
  wrappers: [lirpg.tasks.decoys:Decoys]
  num_envs: 8
  reward_delay: episode
ppo:
  rollout_steps: 256
  epochs: 5
  minibatch_size: 256
  lr: 1e-3
  clip_value: false
intrinsic.extrinsic_weight: 0
meta.gamma: 0.995
terms:
  forward: {key: reward_forward, weight: 0.1, learn: true}
  control: {key: reward_ctrl, weight: 100, learn: true}
  survive: {key: reward_survive, weight: 0.1, learn: true}
  tilt: {weight: -10, learn: true}
  stillness: {learn: true}
  noise: {learn: true}
