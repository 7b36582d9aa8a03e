"""Sound bounds: kernels that compute, for each element, every result that is allowed.

`spec/bounds.md` states and derives each bound. numpy's warnings must be off around any use.
"""
