# Zheng et al. (2020) on Random ABC: CNN agents, an LSTM reward and 200,000 outer steps
# In a shorter run, raise lifetime.entropy_coef to 0.1, or every agent settles on C.
algo: a2c
total_steps: 307_200_000
log_every: 100_000
checkpoint_every: 1_000_000
eval_every: 0
eval_episodes: 64
gamma: 0.9
env:
  id: lirpg/RandomABC-v0
  kwargs: {observation: planes}
network: {hidden: [64], activation: relu}
lifetime:
  episodes: 50
  parallel: 64
  agent: cnn
  cell: lstm
  width: 64
a2c:
  rollout_steps: 4
  optimizer: sgd
  lr: 0.1
  max_grad_norm: null
intrinsic:
  kind: lirpg
  weight: 1.0
  extrinsic_weight: 0.0
meta:
  lr: 1e-3
  unroll: 5
