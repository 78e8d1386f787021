# The mujoco preset without LIRPG, at delay 20: PPO on a redistributed reward, and on the delayed one.
name: redistribute
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [Walker2d-v5, Hopper-v5, HalfCheetah-v5]}
  preset: {value: mujoco}
  intrinsic.kind: {values: [redistribute, none]}
  seed: {values: [0, 1, 2, 3, 4]}
  eval_every: {value: 0}
