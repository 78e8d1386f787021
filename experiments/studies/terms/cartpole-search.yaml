# A random search of fixed weights on terms/cartpole.
name: cartpole-search
method: random
run_cap: 64
metric: {name: success_rate, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset: {value: experiments/studies/terms/arms/cartpole/fixed.yaml}
  terms.good.weight: {distribution: uniform, min: -1, max: 1}
  terms.bad.weight: {distribution: uniform, min: -1, max: 1}
  terms.left.weight: {distribution: uniform, min: -1, max: 1}
  terms.noise.weight: {distribution: uniform, min: -1, max: 1}
  seed: {value: 100}
