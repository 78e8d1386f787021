"""A2C, PPO, DDPG and TD3. Each update is a pure function, written once."""
