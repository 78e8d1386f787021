# Steady LIRPG on a redistributed reward, added to it with weight 0.01
extends: steady.yaml
intrinsic: {kind: lirpg, weight: 0.01, extrinsic_weight: 1.0}
meta: {lr: 3e-4, reward_every: 8, redistribute: true}
