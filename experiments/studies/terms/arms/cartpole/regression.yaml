# The weights fitted by least squares
extends: terms/cartpole
terms.good.learn: regression
terms.bad.learn: regression
terms.left.learn: regression
terms.noise.learn: regression
