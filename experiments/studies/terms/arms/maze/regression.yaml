# The weights fitted by least squares
extends: terms/maze
terms.progress.learn: regression
terms.coin.learn: regression
terms.alive.learn: regression
terms.noise.learn: regression
