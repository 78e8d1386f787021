# The control for terms/cartpole: the same advice, with its weights kept as they start
extends: terms/cartpole
meta.frozen: true
