# Fast LIRPG on a redistributed reward, added to it with weight 0.1
extends: both.yaml
intrinsic: {weight: 0.1, extrinsic_weight: 1.0}
