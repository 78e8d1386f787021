# Steady LIRPG, intrinsic only, with a penalty of 0.01 on the reward's square
extends: steady-fast.yaml
meta.reward_penalty: 0.01
