# delayed/sac on three robots, at delay 20.
name: delayed-sac
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset: {value: delayed/sac}
  seed: {min: 0, max: 2}
  env.id: {values: [HalfCheetah-v5, Hopper-v5, Walker2d-v5]}
