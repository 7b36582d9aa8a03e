"""The slow, exact kernels: integer arithmetic on words, under plain index loops."""
