# The baseline for terms/cartpole: PPO with no advice
extends: terms/cartpole
terms: null
