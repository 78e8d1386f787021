# The paper's PPO with no delay, as the reference.
name: undelayed
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [Walker2d-v5, Hopper-v5, HalfCheetah-v5]}
  preset: {value: paper/mujoco-ppo}
  env.reward_delay: {value: 1}
  seed: {values: [0, 1, 2, 3, 4]}
  eval_every: {value: 0}
