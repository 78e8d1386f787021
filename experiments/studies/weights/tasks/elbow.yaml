# MyoSuite's elbow pose: the steps, of 100, on which it reports the task solved
extends: finger.yaml
total_steps: 16_384
env.id: "myosuite:myoElbowPose1D6MRandom-v0"
terms:
  reach: null
  pose: {learn: true}
  act_reg: {learn: true}
