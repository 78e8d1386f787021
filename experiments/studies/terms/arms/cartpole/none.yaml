# The objective alone
extends: terms/cartpole
terms: null
