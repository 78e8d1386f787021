# Learned weights beside their controls, on terms/cartpole.
name: cartpole
method: grid
metric: {name: success_rate, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset:
    values:
      - terms/cartpole
      - terms/cartpole-frozen
      - experiments/studies/terms/arms/cartpole/regression.yaml
      - terms/cartpole-plain
      - experiments/studies/terms/arms/cartpole/scaled.yaml
      - experiments/studies/terms/arms/cartpole/good.yaml
  seed: {min: 0, max: 15}
