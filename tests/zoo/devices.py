"""Stand-ins for GPUs, on the CPU. They share no code with `gl.mma`, nor with the judge."""

import ml_dtypes
import numpy as np

import gradlaw as gl
from gradlaw.spec.cases import Refused
from zoo.engine import Var, wide
from zoo.extended.library import Extended

# For each width of operand: the terms of a block, and the bits that each keeps.
GPUS = {
    "v100": {"float16": (4, 23)},
    "a100": {"float16": (8, 24), "bfloat16": (8, 24), "float32": (4, 24)},
    "h100": {"float16": (16, 25), "bfloat16": (16, 25), "float32": (8, 25)},
}
for name, like, row in (
    ("ada", "a100", (16, 13)),
    ("b200", "h100", (32, 25)),
    ("h100", "h100", (32, 13)),
):
    GPUS[name] = GPUS[like] | dict.fromkeys(("float8_e4m3fn", "float8_e5m2"), row)
PRODUCTS = ("matmul", "linear", "conv1d", "conv2d", "conv_transpose2d", "attention")


def tf32(x, *, rounds=False):
    words = np.ascontiguousarray(x).view(np.uint32)
    return ((words + (rounds & ~np.isnan(x)) * np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(
        np.float32
    )


def _split(x, least):
    """Into a significand and an exponent, as the format stores them."""
    exponent = np.maximum(np.frexp(x)[1] - 1, least)
    return np.ldexp(x, -exponent), np.where(x == 0, -999, exponent)


def _chopped(x, bits):
    exponent = np.maximum(np.frexp(x)[1] - 1, -126) - bits
    return np.ldexp(np.fix(np.ldexp(x, -exponent)), exponent).astype(np.float32) + np.float32(0)


@np.errstate(all="ignore")
def in_a_unit(a, b, c, length, kept, least, *, adds_last=False, order=list):
    """`least` is the exponent of the operands' least normal number."""
    a, b = (
        a.astype(np.float64)[..., :, None, :],
        b.astype(np.float64).swapaxes(-1, -2)[..., None, :, :],
    )
    (left, of_left), (right, of_right) = _split(a, least), _split(b, least)
    for start in order(range(0, a.shape[-1], length)):
        block = (..., slice(start, start + length))
        significand, exponent = _split(
            np.zeros(c.shape) if adds_last else c.astype(np.float64), -126
        )
        significands = np.concatenate([left[block] * right[block], significand[..., None]], -1)
        exponents = np.concatenate([of_left[block] + of_right[block], exponent[..., None]], -1)
        top = exponents.max(-1)
        whole = np.fix(np.ldexp(significands, exponents - top[..., None] + kept)).sum(-1)
        total = _chopped(np.ldexp(whole, top - kept), min(kept, 23))
        c = c + total if adds_last else total
    return c


class Gpu(Extended):
    """Every product, in a layer or in a gradient, goes through the unit of its op's format."""

    def __init__(self, name, *, fewer_bits=0, rounds=False, order=list, tf32_from=0):
        self.name, self.fewer_bits, self.rounds, self.order = name, fewer_bits, rounds, order
        self.tf32_from, self.read_as = tf32_from, np.dtype(np.float32)

    def through_the_unit(self, a, b, c=None):
        row = GPUS[self.name].get(self.read_as.name)
        if not row or (self.read_as == np.float32 and a.shape[-1] < self.tf32_from):
            return None
        a, b = wide(a.astype(np.float32)), wide(b.astype(np.float32))
        if self.read_as == np.float32:
            a, b = (tf32(x, rounds=self.rounds) for x in (a, b))
        start = np.zeros((*a.shape[:-1], b.shape[-1]), np.float32) if c is None else c
        least, adds_last = ml_dtypes.finfo(self.read_as).minexp, row == (32, 25)
        kept = row[1] - self.fewer_bits
        return in_a_unit(a, b, start, row[0], kept, least, adds_last=adds_last, order=self.order)

    def gemm(self, a, b):
        total = None if a.dtype == np.float64 else self.through_the_unit(a, b)
        return super().gemm(a, b) if total is None else self.rounded(total, a.dtype)

    def projected(self, rows, weight, bias):
        """The bias starts the sum."""
        y = super().projected(rows, weight, bias)
        if bias is None or rows.dtype == np.float64 or not rows.shape[-1]:
            return y
        start = np.broadcast_to(wide(bias.value), y.shape)
        total = self.through_the_unit(rows.value, weight.value.T, start)
        return y if total is None else Var(self.rounded(total, y.dtype), (y, lambda g: g))


def gpu(name, **options):
    engine = Gpu(name, **options)

    def from_numpy(array):
        engine.read_as = array.dtype if array.dtype.kind not in "bi" else engine.read_as
        return Var(array)

    def in_eight_bits_too(op):
        def kernel(*operands, **parameters):
            if operands[0].dtype.itemsize == 1 and op != "matmul":
                raise NotImplementedError("only matmul takes 8 bits")
            return getattr(engine, op)(*operands, **parameters)

        kernel.__wrapped__ = getattr(engine, op)
        return kernel

    class OnAGpu(gl.Adapter):
        def answer(self, program):
            if program.refusal():
                return Refused("Invalid")
            return super().answer(program)

    ops = {op: in_eight_bits_too(op) for op in PRODUCTS} | {"grad": engine.grad}
    formats = dict.fromkeys(["float32", "float16", *GPUS[name]])
    return OnAGpu(name, dtypes=formats, ops=ops, from_numpy=from_numpy, to_numpy=lambda x: x.value)


class AtTheLimit(Extended):
    """Its float32 functions err by this share of what a standard allows, to either side."""

    def __init__(self, standard, share=0.9):
        self.is_metal, self.share = standard == "metal-fast", share

    def off(self, exact, x, ulps=0, absolute=0):
        spacing = np.spacing(np.minimum(np.abs(exact), 3e38).astype(np.float32)).astype(np.float64)
        side = np.asarray(x, np.float32).view(np.uint32) % 3 - 1.0
        is_ordinary = np.isfinite(exact) & np.isfinite(x) & (x != 0) & (np.abs(exact) > 1e-37)
        error = np.maximum(self.share * np.maximum(ulps * spacing, absolute) - spacing / 2, 0)
        return np.where(is_ordinary, exact + side * error, exact).astype(np.float32)

    def quotient(self, a, b):
        exact = a.astype(np.float64) / b
        return self.off(exact, exact, 2.5)

    def function(self, name, *arrays):
        x, by = arrays[0], self.function
        if x.dtype != np.float32 or "erf" in name:
            return super().function(name, *arrays)
        exact, usual = (
            self.in_float64(name, *(y.astype(np.float64) for y in arrays)),
            super().function(name, *arrays),
        )
        if name in ("exp", "exp2"):
            return self.off(exact, x, 3 + np.floor(2 * np.minimum(np.abs(x), 200)))
        if name in ("log", "log2"):
            is_finer = self.is_metal and name == "log2"
            return self.off(
                exact, x, 3 - is_finer, ((x >= 0.5) & (x <= 2)) * 2.0 ** (-21 - is_finer)
            )
        if name in ("sin", "cos"):
            return self.off(exact, x, absolute=2.0 ** (-13 if self.is_metal else -11))
        if name == "rsqrt":
            return self.off(exact, x, 2)
        is_plain = np.isfinite(x) & (x > 0)
        if name == "sqrt":
            inverse = self.off(x.astype(np.float64) ** -0.5, x, 2)
            return np.where(
                is_plain,
                x * inverse if self.is_metal else self.quotient(np.ones_like(x), inverse),
                usual,
            )
        if name == "power":
            return np.where(
                is_plain & np.isfinite(arrays[1]), by("exp2", arrays[1] * by("log2", x)), usual
            )
        if name == "tanh" and self.is_metal:
            t = by("exp", 2 * x)
            return np.where((np.abs(x) < 40) & (x != 0), self.quotient(t - 1, t + 1), usual)
        return self.off(exact, x, absolute=1e-5) if name == "tanh" else usual

    def div(self, a, b):
        a, b = self.aligned(a, b)
        y = super().div(a, b)
        return Var(self.quotient(a.value, b.value), *y.edges) if y.dtype == np.float32 else y


class Asserting(gl.Adapter):
    """An index outside its axis spoils it for the rest of its process."""

    is_spoilt = False

    def __init__(self):
        def take(x, indices, axis):
            self.is_spoilt |= bool(((indices >= x.shape[axis]) | (indices < -x.shape[axis])).any())
            return self.on_the_device(np.take)(x, indices, axis)

        ops = {"take": take, "add": self.on_the_device(lambda a, b: a + b)}
        super().__init__("asserting", dtypes=["float32", "int64"], ops=ops)

    def on_the_device(self, kernel):
        def launched(*operands):
            if self.is_spoilt:
                raise RuntimeError("kernel launch failed, with code 710")
            return kernel(*operands)

        return launched
