# The meta-gradient, with no pull towards the least-squares fit
extends: terms/cheetah
meta.anchor: 0
