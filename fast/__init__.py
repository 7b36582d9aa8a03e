"""The kernels on numpy. They give the reference's words, and share no code with it."""
