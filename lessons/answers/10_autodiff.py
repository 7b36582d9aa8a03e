def grad(y, cotangent, x):
    gradients = {y: cotangent}
    # The newest value first: by then, everything that used it has made its contribution.
    while gradients and (value := max(gradients, key=lambda each: each.time)) is not x:
        arrived = gradients.pop(value)
        for source, rule in value.sources:
            share = rule(arrived)
            gradients[source] = add(gradients[source], share) if source in gradients else share
    if x not in gradients:
        return Value(np.zeros_like(x.array))
    # A value of its own, since a rule may have handed the cotangent itself through.
    return Value(gradients[x].array, (gradients[x], lambda g: g))
