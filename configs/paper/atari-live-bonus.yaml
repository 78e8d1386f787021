# The paper's baseline on Atari: A2C with a constant bonus (needs the atari extra)
extends: paper/atari
intrinsic:
  kind: constant
  weight: 0.01
