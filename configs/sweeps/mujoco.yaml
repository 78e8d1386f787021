# The paper's four arms on its five MuJoCo tasks at delay 20, with 10 seeds: 200 runs of 1M steps.
name: mujoco
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset:
    values: [paper/mujoco-ppo, paper/mujoco-live-bonus, paper/mujoco-mixed, paper/mujoco]
  env.id:
    values: [Hopper-v5, HalfCheetah-v5, Walker2d-v5, Ant-v5, Humanoid-v5]
  seed:
    values: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
