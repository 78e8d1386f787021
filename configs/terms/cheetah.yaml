# HalfCheetah's own terms, badly weighted and among decoys, with the return paid only at the end
extends: terms/hopper
env.id: HalfCheetah-v5
network.initial_std: 0.3  # with wilder actions, it flips over before the first return is paid
terms:
  survive: null
  control.weight: 10
  height: {learn: true}
  tilt.weight: 1
  stillness.weight: 0.2
