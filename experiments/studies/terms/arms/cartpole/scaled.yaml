# The harmful term a thousand times larger, and the good one a thousand times smaller
extends: terms/cartpole
env.kwargs: {bad: 200, good: 0.0001}
