# Gymnasium's Pendulum: the steps, of 200, that are spent upright
extends: base.yaml
total_steps: 24_576
gamma: 0.95
env: {id: Pendulum-v1, wrappers: ["experiments.studies.weights.split:Pendulum"], reward_from: upright}
terms:
  angle: {weight: -1, learn: true}
  speed: {weight: -0.1, learn: true}
  torque: {weight: -0.001, learn: true}
