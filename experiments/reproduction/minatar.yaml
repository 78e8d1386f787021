# A2C with and without LIRPG on MinAtar Breakout and Asterix, in place of the paper's 50M-step Atari runs.
name: minatar
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  env.id: {values: [MinAtar/Breakout-v1, MinAtar/Asterix-v1]}
  preset: {value: a2c/minatar}
  intrinsic.kind: {values: [lirpg, none]}
  seed: {values: [0, 1, 2, 3, 4]}
  eval_every: {value: 0}
