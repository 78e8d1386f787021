# Steady LIRPG on a redistributed reward, with an initial deviation of 0.7
extends: steady-both.yaml
network.initial_std: 0.7
