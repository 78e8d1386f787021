# The base of the random search
extends: terms/hopper
terms.forward.learn: false
terms.control.learn: false
terms.survive.learn: false
terms.tilt.learn: false
terms.stillness.learn: false
terms.noise.learn: false
