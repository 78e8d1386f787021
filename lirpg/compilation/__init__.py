"""Pure functions of tensors, run as written, for many members at once, or as machine code.

`torch.compile` cannot differentiate twice. So `make_fx` records a function, both backward passes
included, as one flat graph, and AOTInductor turns that into a library, which is kept on disk.
"""

from lirpg.compilation.cache import CannotCompile, NoCompiler
from lirpg.compilation.program import Example, Program, Scan, recording

__all__ = ["CannotCompile", "Example", "NoCompiler", "Program", "Scan", "recording"]
