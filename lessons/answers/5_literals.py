# numpy rounds a Python float to the array's format, just as the spec does.
def sub(a, b):
    return a - b


def div(a, b):
    return a / b
