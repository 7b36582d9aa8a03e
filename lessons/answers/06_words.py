def to_bfloat16(word):
    kept, dropped = word >> 16, word & 0xFFFF
    # A carry out of the fraction raises the exponent, and past the largest word it gives infinity.
    return kept + (dropped > 0x8000 or (dropped == 0x8000 and kept & 1))
