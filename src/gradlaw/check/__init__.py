"""`check`: the laws on a backend, and the test vectors that stand in for them without Python."""
