# Does a learned reward help PPO on CartPole when the reward comes late? 10 runs, a few minutes.
name: tutorial
method: grid
metric: {name: final_return, goal: maximize}
command: ["${env}", "${interpreter}", -m, lirpg, train, mujoco-intrinsic, "${args}"]
parameters:
  intrinsic.kind:
    values: [none, lirpg]
  seed:
    values: [0, 1, 2, 3, 4]
  env.id: {value: CartPole-v1}
  env.reward_delay: {value: 20}
  env.num_envs: {value: 8}
  ppo.rollout_steps: {value: 128}
  ppo.minibatch_size: {value: 256}
  ppo.epochs: {value: 4}
  ppo.lr: {value: 0.001}
  meta.lr: {value: 0.001}
  meta.reward_every: {value: 1}
  total_steps: {value: 51200}
  eval_every: {value: 10240}
  compile: {value: false}  # these runs are over before compiling would pay
