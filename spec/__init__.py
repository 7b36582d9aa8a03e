"""What the ops mean: the normative text (the Markdown beside this file) and its declarations."""

VERSION = 1
"""Of the specification. It rises only if a clause gives other words, shapes or errors."""
