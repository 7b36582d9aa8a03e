def share_out(lanes, cotangent):
    shares = np.zeros_like(lanes)
    shares[lanes.argmax()] = cotangent  # argmax takes the first maximum, or the first NaN
    return shares
