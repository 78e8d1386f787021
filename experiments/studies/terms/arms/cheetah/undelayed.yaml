# PPO on the true reward, paid at every step
extends: terms/cheetah
terms: null
intrinsic.extrinsic_weight: 1
env.reward_delay: 1
