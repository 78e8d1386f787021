# PPO at delay 20 on Walker2d-v4, which has the paper's body.
name: older-walker
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {value: Walker2d-v4}
  preset: {value: paper/mujoco-ppo}
  seed: {values: [0, 1, 2, 3, 4]}
  eval_every: {value: 0}
