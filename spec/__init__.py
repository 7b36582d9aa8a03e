"""What the ops mean: the normative text (the Markdown beside this file) and its declarations."""
