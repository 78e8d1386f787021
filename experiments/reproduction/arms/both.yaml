# Fast LIRPG on a redistributed reward, intrinsic only
extends: fast.yaml
meta: {redistribute: true, gae_lambda: 0.95}
