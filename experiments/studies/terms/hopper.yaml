# Learned weights beside their controls, on terms/hopper.
name: hopper
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset:
    values:
      - terms/hopper
      - experiments/studies/terms/arms/hopper/undelayed.yaml
      - experiments/studies/terms/arms/hopper/frozen.yaml
      - experiments/studies/terms/arms/hopper/own.yaml
      - experiments/studies/terms/arms/hopper/regression.yaml
      - experiments/studies/terms/arms/hopper/none.yaml
      - experiments/studies/terms/arms/hopper/unanchored.yaml
  seed: {min: 0, max: 4}
  compile: {value: true}
