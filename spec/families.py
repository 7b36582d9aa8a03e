"""The ops, grouped by what they do. Conventions and laws are stated for whole groups."""

ARITHMETIC = ("add", "sub", "mul", "div")
TRANSCENDENTAL = ("exp", "log", "tanh", "sigmoid", "pow")
FUNCTIONS = ("sqrt", *TRANSCENDENTAL)
MAXIMA = ("maximum", "minimum", "relu", "max_along", "max_pool")
SUMS = ("sum", "sum_along", "reduce_to", "sum_to_size", "scatter", "fold")
PRODUCTS = ("matmul", "conv2d")
MEANS = ("mean", "mean_along", "avg_pool")
SOFTMAXES = ("softmax", "log_softmax", "logsumexp", "cross_entropy")
NORMS = ("layer_norm", "rms_norm")
REPEATS = ("broadcast_to", "broadcast_along", "broadcast_axes", "unfold", "gather")
"""Moves that can copy an element more than once, so that their gradients are sums."""
MOVES = ("reshape", "permute", "squeeze", "unsqueeze", "narrow", "pad", "concat", *REPEATS)

BINARY = (*ARITHMETIC, "pow", "maximum", "minimum")
UNARY = ("neg", "abs", "relu", "cast", "sqrt", "exp", "log", "tanh", "sigmoid")
FUSED = (*SOFTMAXES, *NORMS)

FORWARD_OPS = tuple(
    dict.fromkeys([*BINARY, *UNARY, *MAXIMA, *MOVES, *SUMS, *PRODUCTS, *MEANS, *FUSED])
)
"""Every op that a backend can list, but `grad`. Simple ones come before those built on them."""
