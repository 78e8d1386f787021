# Steady PPO on a redistributed reward, with γ 0.995 and an entropy bonus of 0.005
extends: steady-entropy.yaml
intrinsic.kind: redistribute
