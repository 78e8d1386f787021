# The objective alone
extends: terms/hopper
terms: null
intrinsic.extrinsic_weight: 1
