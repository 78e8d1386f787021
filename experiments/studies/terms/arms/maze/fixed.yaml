# The base of the random search
extends: terms/maze
terms.progress.learn: false
terms.coin.learn: false
terms.alive.learn: false
terms.noise.learn: false
