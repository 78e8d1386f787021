# CartPole with four pieces of advice, of which one is good: learn their weights
algo: ppo
total_steps: 40_960
eval_every: 0
env:
  id: lirpg/AdvisedCartPole-v0
  num_envs: 16
network.hidden: [32, 32]
ppo:
  rollout_steps: 32
  epochs: 2
  minibatch_size: 256
  lr: 3e-3
  entropy_coef: 0.01
  clip_value: false
meta.gamma: 0.995
terms:
  good: {learn: true}
  bad: {learn: true}
  left: {learn: true}
  noise: {learn: true}
