# LIRPG on the fast schedule, intrinsic only, outer λ 0.99
extends: ppo.yaml
intrinsic: {kind: lirpg, weight: 1.0, extrinsic_weight: 0.0}
meta: {lr: 3e-4, reward_every: 8, gae_lambda: 0.99}
