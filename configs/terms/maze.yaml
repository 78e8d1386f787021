# A sparse goal behind a coin that pays again and again: learn not to chase the coin
extends: terms/cartpole
env.id: lirpg/CoinMaze-v0
terms:
  good: null
  bad: null
  left: null
  progress: {learn: true}
  coin: {learn: true}
  alive: {learn: true}
  noise: {learn: true}
