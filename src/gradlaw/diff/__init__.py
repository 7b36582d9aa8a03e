"""`diff`: two tensors word by word, in pieces, whether they lie in files or in memory."""
