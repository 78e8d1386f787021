# Steady LIRPG on a redistributed reward, with γ 0.995 and an entropy bonus of 0.005
extends: steady-far.yaml
ppo.entropy_coef: 0.005
