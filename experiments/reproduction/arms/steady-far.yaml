# The same, with γ 0.995
extends: steady-both.yaml
gamma: 0.995
