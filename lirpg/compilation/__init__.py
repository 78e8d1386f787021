"""Pure functions of tensors, run as written or as machine code.

`torch.compile` cannot differentiate twice. So `make_fx` records a function, both backward passes
included, as one flat graph, and AOTInductor turns that into a library, which is kept on disk.
"""

from lirpg.compilation.cache import CannotCompile, NoCompiler
from lirpg.compilation.program import Example, Program, Scan, compile_all, intercepted, recording
from lirpg.compilation.trees import leaves

__all__ = [
    "CannotCompile",
    "Example",
    "NoCompiler",
    "Program",
    "Scan",
    "compile_all",
    "intercepted",
    "leaves",
    "recording",
]
