# Steady LIRPG on a redistributed reward, with γ 0.995
extends: steady-both.yaml
gamma: 0.995
