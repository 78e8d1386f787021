# Our two presets, PPO and a redistributed reward on Walker2d, at delay 40 and at the episode's end.
name: delays
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {value: Walker2d-v5}
  env.reward_delay: {values: [40, episode]}
  preset:
    values:
      - mujoco
      - mujoco-intrinsic
      - experiments/reproduction/arms/ppo.yaml
      - experiments/reproduction/arms/redistributed.yaml
  seed: {values: [0, 1, 2]}
  eval_every: {value: 0}
