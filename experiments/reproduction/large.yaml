# The paper's main comparison on Ant and Humanoid.
name: large
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [Ant-v5, Humanoid-v5]}
  preset: {values: [paper/mujoco, paper/mujoco-ppo]}
  seed: {values: [0, 1, 2]}
  eval_every: {value: 0}
