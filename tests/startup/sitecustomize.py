"""Python runs this as each process that a test starts begins.

The collector walks over all that torch imports, at the start and again at the exit. That is about a
quarter of a short command's time.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
