# mjlab's cart-pole, with episodes of 10 seconds. See mjlab_task.py.
env:
  id: Mjlab-Cartpole-Balance
  vector_factory: mjlab_task:make
  kwargs: {task: Mjlab-Cartpole-Balance, seconds: 10}
  num_envs: 128
ppo: {rollout_steps: 32, epochs: 5, minibatch_size: 1024, lr: 1e-3}
total_steps: 400000
eval_episodes: 128
