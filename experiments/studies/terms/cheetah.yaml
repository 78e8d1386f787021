# Learned weights beside their controls, on terms/cheetah.
name: cheetah
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset:
    values:
      - terms/cheetah
      - experiments/studies/terms/arms/cheetah/undelayed.yaml
      - experiments/studies/terms/arms/cheetah/frozen.yaml
      - experiments/studies/terms/arms/cheetah/regression.yaml
      - experiments/studies/terms/arms/cheetah/none.yaml
      - experiments/studies/terms/arms/cheetah/unanchored.yaml
  seed: {min: 0, max: 4}
  compile: {value: true}
