def div_rule(a, b, ta, tb):
    # The usual (ta·b - a·tb) / b² is the same number, but b² can overflow.
    return div(sub(ta, mul(div(a, b), tb)), b)
