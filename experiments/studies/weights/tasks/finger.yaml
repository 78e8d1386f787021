# MyoSuite's finger reach: the steps, of 100, on which it reports the task solved
extends: base.yaml
total_steps: 30_720
gamma: 0.95
env: {id: "myosuite:myoFingerReachFixed-v0", num_envs: 8, reward_from: solved}
ppo.rollout_steps: 128
terms:
  reach: {learn: true}
  bonus: {weight: 4, learn: true}
  penalty: {weight: 50, learn: true}
