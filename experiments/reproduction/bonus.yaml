# The live bonus at its tuned value on each task.
name: bonus
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset:
    values:
      - experiments/reproduction/arms/bonus-hopper.yaml
      - experiments/reproduction/arms/bonus-cheetah.yaml
      - experiments/reproduction/arms/bonus-walker.yaml
  seed: {values: [0, 1, 2, 3, 4]}
  eval_every: {value: 0}
