# Hopper's three terms at their true weights, in place of its reward
extends: terms/hopper
terms.forward: {weight: 1, learn: false}
terms.control: {weight: 1, learn: false}
terms.survive: {weight: 1, learn: false}
terms.tilt: null
terms.stillness: null
terms.noise: null
