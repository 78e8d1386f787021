# A random search of fixed weights on terms/maze.
name: maze-search
method: random
run_cap: 64
metric: {name: success_rate, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset: {value: experiments/studies/terms/arms/maze/fixed.yaml}
  terms.progress.weight: {distribution: uniform, min: -1, max: 1}
  terms.coin.weight: {distribution: uniform, min: -1, max: 1}
  terms.alive.weight: {distribution: uniform, min: -1, max: 1}
  terms.noise.weight: {distribution: uniform, min: -1, max: 1}
  seed: {value: 100}
