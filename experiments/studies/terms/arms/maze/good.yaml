# Only the term that helps
extends: terms/maze
terms.progress.learn: false
terms.coin: null
terms.alive: null
terms.noise: null
