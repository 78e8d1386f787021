# Steady LIRPG, intrinsic only with weight 0.1, outer λ 0.99
extends: steady.yaml
intrinsic: {kind: lirpg, weight: 0.1, extrinsic_weight: 0.0}
meta: {lr: 3e-4, reward_every: 8, gae_lambda: 0.99}
