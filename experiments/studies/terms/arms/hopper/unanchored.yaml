# The meta-gradient, with no pull towards the least-squares fit
extends: terms/hopper
meta.anchor: 0
