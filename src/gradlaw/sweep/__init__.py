"""`sweep`: every input of an elementwise op, in arrays."""
