# Adroit's door: the centimetres by which the hand closes on the handle
extends: base.yaml
total_steps: 19_200
gamma: 0.95
env:
  id: "gymnasium_robotics:AdroitHandDoor-v1"
  wrappers: ["experiments.studies.weights.split:Door"]
  num_envs: 8
  reward_from: centimetres
ppo: {rollout_steps: 200, minibatch_size: 200, lr: 1e-3}
terms:
  handle: {weight: -0.1, learn: true}
  closed: {weight: -0.1, learn: true}
  speed: {weight: -1e-5, learn: true}
  ajar: {weight: 2, learn: true}
  wide: {weight: 8, learn: true}
  open: {weight: 10, learn: true}
