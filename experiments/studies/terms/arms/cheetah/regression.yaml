# The weights fitted by least squares
extends: terms/cheetah
terms.forward.learn: regression
terms.control.learn: regression
terms.height.learn: regression
terms.tilt.learn: regression
terms.stillness.learn: regression
terms.noise.learn: regression
