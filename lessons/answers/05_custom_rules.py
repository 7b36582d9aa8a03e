def softmax_rule(y, g, axis):
    # The derivative of y[i] by x[j] is y[i]·((i == j) - y[j]).
    return y * (g - (g * y).sum(axis, keepdims=True))
