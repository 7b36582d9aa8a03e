def tanh_rule(cotangent, y):
    # A Value made from an array is a constant. Made by ops from y, it still depends on x.
    return cotangent * (y.full_of(1) + y.full_of(-1) * (y * y))
