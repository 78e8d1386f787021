# DDPG and TD3, with tanh or inverted gradients at the action bounds: 60 runs of 1M steps.
name: ddpg
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, ddpg/mujoco, "${args}"]
parameters:
  algo:
    values: [ddpg, td3]
  ddpg.action_bounds:
    values: [tanh, invert]
  env.id:
    values: [Hopper-v5, HalfCheetah-v5, Walker2d-v5]
  seed:
    values: [0, 1, 2, 3, 4]
