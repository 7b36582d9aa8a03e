def total(terms, dtype):
    running = np.float32(0)
    for term in terms:
        running = running + np.float32(term)
    return dtype.type(running)
