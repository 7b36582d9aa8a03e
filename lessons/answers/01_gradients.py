def slope_of_silu(x):
    s = sigmoid(x)
    # x is the first factor itself, and it is inside the second.
    return s + x * s * (1 - s)
