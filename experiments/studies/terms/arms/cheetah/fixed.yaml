# The base of the random search
extends: terms/cheetah
terms.forward.learn: false
terms.control.learn: false
terms.height.learn: false
terms.tilt.learn: false
terms.stillness.learn: false
terms.noise.learn: false
