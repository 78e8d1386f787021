# A random search of fixed weights on terms/cheetah. Each range is scaled to its term's size, and the
# environment's own terms are known to have positive weights.
name: cheetah-search
method: random
run_cap: 20
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset: {value: experiments/studies/terms/arms/cheetah/fixed.yaml}
  terms.forward.weight: {distribution: uniform, min: 0, max: 1}
  terms.control.weight: {distribution: uniform, min: 0, max: 3}
  terms.height.weight: {distribution: uniform, min: -5, max: 5}
  terms.tilt.weight: {distribution: uniform, min: -1, max: 1}
  terms.stillness.weight: {distribution: uniform, min: -0.2, max: 0.2}
  terms.noise.weight: {distribution: uniform, min: -1, max: 1}
  seed: {value: 100}
  compile: {value: true}
