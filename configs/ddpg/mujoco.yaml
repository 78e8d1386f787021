# DDPG on MuJoCo, with no reward delay
algo: ddpg
total_steps: 1_000_000
eval_episodes: 10
env.id: HalfCheetah-v5
ddpg.warmup_steps: 10_000
