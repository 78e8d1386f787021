# The objective alone
extends: terms/cheetah
terms: null
intrinsic.extrinsic_weight: 1
