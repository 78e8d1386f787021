# The objective alone
extends: terms/maze
terms: null
