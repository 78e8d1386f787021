# What the benchmark's tasks share. The learner sees only the terms.
eval_every: 0
compile: false
env.num_envs: 16
ppo: {rollout_steps: 64, epochs: 8, minibatch_size: 256, lr: 2e-3, clip_value: false}
intrinsic.extrinsic_weight: 0
