"""Backends of one or two ops, each of which could pass for right."""

import numpy as np

import gradlaw as gl


def adapter(dtype="float32", **ops):
    return gl.Adapter("small", dtypes=[dtype], ops=ops)


def exp_doubled_in_a_band():
    return adapter(exp=lambda x: np.exp(x) * (1 + ((abs(x) > 20) & (abs(x) < 80))).astype(x.dtype))


def tanh_gives_nan():
    return adapter("float16", tanh=lambda x: np.where(x > 5, np.float16("nan"), np.tanh(x)))


def axis_loses_its_sign(**options):
    ops = {"sum_along": lambda x, axis: x.sum(abs(axis))}
    return gl.Adapter("small", dtypes=["float32"], ops=ops, **options)


def abs_declines_nearly_all():
    def absolute(x):
        if x.size > 1:
            raise NotImplementedError("one element at most")
        return abs(x)

    return adapter(abs=absolute)


def tanh_gradient(wrong_where):
    def vjp(function, x):
        def pullback(g):
            right = g.astype("f8") * (1 - np.tanh(x.astype("f8")) ** 2)
            return (np.where(wrong_where(g), 1000, right).astype(x.dtype),)

        return function(x), pullback

    ops = {"tanh": lambda x: np.tanh(x.astype("f8")).astype(x.dtype)}
    return gl.Adapter("small", dtypes=["float16"], ops=ops, vjp=vjp)


def only_neg():
    return adapter(neg=np.negative)


def sums_in_float16():
    def sum_along(x, axis):
        return np.cumsum(x, axis).take(-1, axis) + x.dtype.type(0) if x.size else x.sum(axis)

    return adapter("float16", sum_along=sum_along)


def divides_by_a_reciprocal():
    return adapter(div=lambda a, b: np.asarray(a, "f4") * (1 / np.asarray(b, "f4")))
