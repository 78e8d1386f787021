seed: 0
total_steps: 80
device: cpu
threads: 1
compile: false
log_every: 80
checkpoint_every: 100000
eval_every: 0
eval_episodes: 5
tensorboard: false
algo: ppo
gamma: 0.99
env:
  id: lirpg/CartPole-v1
  factory: null
  kwargs: {}
  wrappers: []
  preprocess: auto
  max_frames: null
  num_envs: 2
  subprocess: false
  reward_delay: 3
  normalize_obs: auto
  normalize_reward: auto
  clip_reward: false
  rescale_actions: true
  bootstrap_time_limit: true
  terminal_on_life_loss: false
  reward_from: null
  log: []
  rare_info: []
network:
  hidden:
  - 4
  activation: tanh
  channels: auto
  initial_std: 1.0
  policy: null
  critic: null
a2c:
  rollout_steps: 8
  optimizer: rmsprop
  lr: 0.01
  lr_schedule: constant
  gae_lambda: 1.0
  normalize_advantage: false
  entropy_coef: 0.01
  value_coef: 0.5
  max_grad_norm: 0.5
  policy_loss: null
ppo:
  rollout_steps: 8
  optimizer: adam
  lr: 0.003
  lr_schedule: constant
  gae_lambda: 0.95
  normalize_advantage: true
  entropy_coef: 0.0
  value_coef: 0.5
  max_grad_norm: 0.5
  policy_loss: null
  epochs: 2
  minibatch_size: 4
  clip: 0.2
  clip_value: true
ddpg:
  hidden:
  - 4
  - 4
  actor_lr: 0.001
  critic_lr: 0.001
  batch_size: 8
  buffer_size: 100
  warmup_steps: 20
  tau: 0.005
  n_step: 1
  loss: squared
  noise: gaussian
  noise_scale: 0.1
  ou_theta: 0.15
  action_bounds: tanh
td3:
  twin_critics: true
  policy_delay: 2
  target_noise: 0.2
  target_noise_clip: 0.5
sac:
  hidden:
  - 256
  - 256
  actor_lr: 0.0003
  critic_lr: 0.0003
  batch_size: 256
  buffer_size: 1000000
  warmup_steps: 1000
  tau: 0.005
  n_step: 1
  initial_temperature: 1.0
  target_entropy: null
intrinsic:
  kind: none
  weight: 0.0
  extrinsic_weight: 1.0
  network: null
  source: null
  load_from: null
  frozen: true
  lr: 0.001
  hash_bits: 32
  whiten: true
  memory: null
terms: {}
meta:
  lr: 0.003
  reward_every: 1
  unroll: 1
  outer_data: same
  value_coef: 0.5
  gamma: null
  gae_lambda: null
  max_grad_norm: 0.5
  detach_second_moment: true
  redistribute: false
  weight_lr: 0.4
  spread: true
  anchor: 20.0
  frozen: false
  outer_loss: null
  penalty: null
lifetime:
  episodes: null
  parallel: 64
  objective: lifetime
  entropy_coef: 0.01
  agent: mlp
  learner: actor_critic
  epsilon: 0.1
  cell: min_gru
  width: 32
  reads_action: true
wandb:
  mode: null
  project: null
  entity: null
  group: null
  name: null
  tags: []
