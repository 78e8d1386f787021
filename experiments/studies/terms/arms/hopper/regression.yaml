# The weights fitted by least squares
extends: terms/hopper
terms.forward.learn: regression
terms.control.learn: regression
terms.survive.learn: regression
terms.tilt.learn: regression
terms.stillness.learn: regression
terms.noise.learn: regression
