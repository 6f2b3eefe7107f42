def scale_add(x, y, *, alpha):
    return alpha * x + y
