# A few minutes of PPO with LIRPG on Hopper, with the reward paid every 20 steps
extends: mujoco-intrinsic
total_steps: 300_000
env.id: Hopper-v5
