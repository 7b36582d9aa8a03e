"""The sizes at which `fast` changes its method. None of them can change a word.

They are read at each use, so that a test can shrink them and reach every path with a few elements.
"""

CHUNK = 2**14
"""Elements in one step of an elementwise op. A few chunks of float64 fit a core's own cache."""

BLOCK = 2**16
"""Elements in a block of products, rows or lanes, and in a sum or composite taken whole."""

PANEL = 2**19
"""Elements in a block that is copied, or widened, before a sum or a matrix product."""

FEW = 2**11
"""Up to this many elements, the method with the fewest calls of numpy is the fastest."""

SHORT_ROW = 16
"""numpy spends more time starting a loop of fewer elements than running it."""

JIT_TERMS = 2**22
"""A sum of this many terms is worth loading numba for."""

JIT_PRODUCTS = 2**26
"""So is a matrix product of this many multiplications."""

JIT_ELEMENTS = 2**22
"""So is a function of this many elements."""

JIT_LAYERS = 2**21
"""Once numba is loaded, a composite of this many elements is worth compiling a loop for."""

JIT_ONCE_LOADED = 2**14
"""Once numba is loaded, this many terms or multiplications repay a call."""
