# The base of the random search
extends: terms/cartpole
terms.good.learn: false
terms.bad.learn: false
terms.left.learn: false
terms.noise.learn: false
