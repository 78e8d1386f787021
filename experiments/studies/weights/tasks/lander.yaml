# Gymnasium's LunarLander: the share of episodes that end at rest between the flags
extends: base.yaml
total_steps: 114_688
gamma: 0.999
env: {id: LunarLander-v3, wrappers: ["experiments.studies.weights.split:Lander"], reward_from: is_success}
ppo: {epochs: 4, gae_lambda: 0.98}
terms:
  distance: {weight: -100, learn: true}
  speed: {weight: -100, learn: true}
  tilt: {weight: -100, learn: true}
  legs: {weight: 10, learn: true}
  main: {weight: -0.3, learn: true}
  side: {weight: -0.03, learn: true}
  end: {weight: 100, learn: true}
