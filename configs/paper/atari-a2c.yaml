# The paper's baseline on Atari: plain A2C (needs the atari extra)
extends: paper/atari
intrinsic.kind: none
