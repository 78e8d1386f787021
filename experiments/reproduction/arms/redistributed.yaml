# PPO on a redistributed reward
extends: ppo.yaml
intrinsic.kind: redistribute
