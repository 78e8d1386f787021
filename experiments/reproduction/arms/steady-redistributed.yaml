# Steady PPO on a redistributed reward
extends: steady.yaml
intrinsic.kind: redistribute
