# Only the term that helps
extends: terms/cartpole
terms.good.learn: false
terms.bad: null
terms.left: null
terms.noise: null
