# HalfCheetah's own terms, badly weighted and among decoys, with the return paid only at the end
extends: terms/hopper
env.id: HalfCheetah-v5
terms:
  survive: null
  control.weight: 10
  height: {learn: true}
  tilt.weight: 1
  stillness.weight: 0.2
