# Gymnasium's Hopper: the metres covered in an episode
extends: base.yaml
total_steps: 102_400
env: {id: Hopper-v5, wrappers: ["experiments.studies.weights.split:Hopper"], num_envs: 8, reward_from: metres}
ppo: {rollout_steps: 256, epochs: 5, lr: 1e-3}
terms:
  forward: {key: reward_forward, learn: true}
  control: {key: reward_ctrl, learn: true}
  survive: {key: reward_survive, learn: true}
