# PPO
algo: ppo
total_steps: 1_000_000
env.reward_delay: 20
