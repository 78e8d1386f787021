# SAC on MuJoCo, with no reward delay
algo: sac
total_steps: 1_000_000
eval_episodes: 10
env.id: HalfCheetah-v5
sac.warmup_steps: 10_000
