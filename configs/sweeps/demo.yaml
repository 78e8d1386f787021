# Learned weights on CartPole with advice, beside fixed weights and no advice: 24 short runs.
name: demo
method: grid
metric: {name: success_rate, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, "${args}"]
parameters:
  preset:
    values: [terms/cartpole, terms/cartpole-frozen, terms/cartpole-plain]
  seed:
    values: [0, 1, 2, 3, 4, 5, 6, 7]
  compile: {value: false}  # these runs are over before compiling would pay
