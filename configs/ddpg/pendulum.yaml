# DDPG on Pendulum, in about a minute
algo: ddpg
total_steps: 20_000
log_every: 1000
eval_every: 5000
eval_episodes: 10
gamma: 0.98
env.id: Pendulum-v1
ddpg.hidden: [128, 128]  # plenty for three inputs, and much faster than 400 and 300
