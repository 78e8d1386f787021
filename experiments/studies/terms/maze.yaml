# Learned weights beside their controls, on terms/maze.
name: maze
method: grid
metric: {name: success_rate, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset:
    values:
      - terms/maze
      - experiments/studies/terms/arms/maze/frozen.yaml
      - experiments/studies/terms/arms/maze/regression.yaml
      - experiments/studies/terms/arms/maze/none.yaml
      - experiments/studies/terms/arms/maze/good.yaml
  seed: {min: 0, max: 15}
