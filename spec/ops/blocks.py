"""Block formats: narrow elements that share a scale, along the last axis."""

from math import inf, nan, prod
from typing import Any, Literal, NamedTuple

from gradlaw.spec import formats
from gradlaw.spec.declaration import Composite, declare
from gradlaw.spec.errors import BadCase, BadRank, FormatMismatch
from gradlaw.spec.formats import Format, float8_e4m3fn, float8_e8m0fnu, float32, float64
from gradlaw.spec.ops.arithmetic import cast
from gradlaw.spec.ops.broadcasting import broadcast_along
from gradlaw.spec.ops.masks import isnan, where
from gradlaw.spec.ops.movement import detach, narrow, pad, reshape
from gradlaw.spec.ops.selection import clamp, max_along
from gradlaw.spec.rounding import float_of
from gradlaw.spec.shapes import Shape, require_shape
from gradlaw.spec.traits import Specialised
from gradlaw.spec.values import V, Value


class Scheme(NamedTuple):
    elements: Format
    scales: Format = float8_e8m0fnu
    length: int = 32

    @property
    def is_mx(self) -> bool:
        return self.scales is float8_e8m0fnu

    def shape_of_scales(self, shape: Shape) -> Shape:
        if not shape:
            raise BadRank("blocks lie along the last axis, and there is none")
        return (*shape[:-1], -(-shape[-1] // self.length))


SCHEMES = {
    "mxfp8_e4m3": Scheme(float8_e4m3fn),
    "mxfp8_e5m2": Scheme(formats.float8_e5m2),
    "mxfp6_e2m3": Scheme(formats.float6_e2m3fn),
    "mxfp6_e3m2": Scheme(formats.float6_e3m2fn),
    "mxfp4_e2m1": Scheme(formats.float4_e2m1fn),
    "nvfp4": Scheme(formats.float4_e2m1fn, float8_e4m3fn, 16),
}
PARTS = ("elements", "scales", "tensor_scale")
SCALE_ROUNDINGS = ("floor", "ceil", "even", "rceil")


def _largest(dtype: Format) -> float:
    return float_of(dtype, dtype.largest)


def _require_a_tensor_scale(scheme: Scheme, given: tuple[Format, ...]) -> None:
    if given and (scheme.is_mx or given[0] is not float32):
        raise FormatMismatch("only nvfp4 has a scale for the tensor, and that is float32")


def _for_each_element(scales: Value, scheme: Scheme, extent: int) -> Value:
    repeated = broadcast_along(scales, axis=-1, extent=scheme.length)
    whole = reshape(repeated, shape=(*scales.shape[:-1], scales.shape[-1] * scheme.length))
    return narrow(whole, axis=-1, start=0, length=extent)


class QuantizeBlocks(Specialised, Composite):
    """The elements and the scales of x in a block format, and for nvfp4 the tensor's scale."""

    takes = "x[..., n], tensor_scale?[]"
    order = ("x", "scheme")
    added = ("scale_rounding", "tensor_scale")

    scheme: Literal[*SCHEMES]  # type: ignore[valid-type]
    part: Literal[*PARTS]  # type: ignore[valid-type]
    """A step has one result, so each of them takes a step."""
    scale_rounding: Literal[*SCALE_ROUNDINGS] = "floor"  # type: ignore[valid-type]

    @property
    def layout(self) -> Scheme:
        return SCHEMES[self.scheme]

    def result_format(self, *formats: Format) -> Format:
        if not formats[0].is_float:
            raise FormatMismatch(f"it takes no {formats[0]}; `cast` converts")
        _require_a_tensor_scale(self.layout, formats[1:] + (float32,) * (self.part == PARTS[2]))
        if not self.layout.is_mx and self.scale_rounding != "floor":
            raise BadCase("nvfp4 rounds its scales to nearest, and takes no scale_rounding")
        return (self.layout.elements, self.layout.scales, float32)[PARTS.index(self.part)]

    def result_shape(self, *shapes: Shape) -> Shape:
        for shape in shapes[1:]:
            require_shape("the tensor's scale", shape, ())
        return (shapes[0], self.layout.shape_of_scales(shapes[0]), ())[PARTS.index(self.part)]

    def compose(self, x: Value, tensor_scale: Value | None = None) -> Value:
        scheme, x = self.layout, cast(detach(x), dtype=float64)
        if scheme.is_mx:
            scales = self._powers_of_two(self._largest_of_each_block(x))
        else:
            overall = self._of_the_tensor(x) if tensor_scale is None else detach(tensor_scale)
            if self.part == "tensor_scale":
                return overall
            overall = cast(overall, dtype=float64)
            scales = self._under(overall, self._largest_of_each_block(x))
        if self.part == "scales":
            return scales
        steps = _for_each_element(cast(scales, dtype=float64), scheme, x.shape[-1])
        scaled, top = x / (steps if scheme.is_mx else steps * overall), _largest(scheme.elements)
        return cast(where(isnan(scaled), 0, clamp(scaled, -top, top)), dtype=scheme.elements)

    def _largest_of_each_block(self, x: Value) -> Value:
        shape, length = self.layout.shape_of_scales(x.shape), self.layout.length
        whole = pad(abs(x), axis=-1, start=0, extent=shape[-1] * length)
        return max_along(reshape(whole, shape=(*shape, length)), axis=-1)

    def _powers_of_two(self, largest: Value) -> Value:
        elements, top = self.layout.elements, _largest(float8_e8m0fnu)
        wanted: Value = clamp(largest / 2**elements.max_exponent, 1 / top, top)
        nearest = cast(cast(wanted, dtype=float8_e8m0fnu), dtype=float64)
        floor: Value = where(nearest > wanted, nearest / 2, nearest)
        if self.scale_rounding == "floor":
            return cast(floor, dtype=float8_e8m0fnu)
        if self.scale_rounding == "even":
            rises = wanted >= floor * (2 - 2.0**-elements.precision)
        else:
            room = _largest(elements) / 2**elements.max_exponent
            rises = wanted > floor * (room if self.scale_rounding == "rceil" else 1)
        return cast(where(rises, floor * 2, floor), dtype=float8_e8m0fnu)

    def _of_the_tensor(self, x: Value) -> Value:
        sizes = reshape(where(abs(x) < inf, abs(x), 0), shape=(prod(x.shape),))
        largest: Value = max_along(
            pad(sizes, axis=0, start=0, extent=max(sizes.shape[0], 1)), axis=0
        )
        wanted = largest / (_largest(self.layout.elements) * _largest(self.layout.scales))
        return cast(clamp(wanted, 2.0**float32.quantum_exponent, _largest(float32)), dtype=float32)

    def _under(self, overall: Value, largest: Value) -> Value:
        elements, scales, _ = self.layout
        wanted = largest / (overall * _largest(elements))
        held = clamp(wanted, 2.0**scales.min_exponent, _largest(scales))
        return cast(where(largest < inf, held, nan), dtype=scales)


class DequantizeBlocks(Specialised, Composite):
    """Each element times its block's scale, and for nvfp4 the tensor's, rounded once."""

    takes = "elements[..., n], scales[..., blocks], tensor_scale?[]"

    dtype: Format = float32

    @staticmethod
    def scheme_of(elements: Format, scales: Format) -> Scheme:
        for scheme in SCHEMES.values():
            if scheme[:2] == (elements, scales):
                return scheme
        raise FormatMismatch(f"no scheme has elements of {elements} under scales of {scales}")

    def result_format(self, *formats: Format) -> Format:
        _require_a_tensor_scale(self.scheme_of(*formats[:2]), formats[2:])
        if not self.dtype.is_float:
            raise FormatMismatch(f"it gives no {self.dtype}; `cast` converts")
        return self.dtype

    def check_together(self, *operands: Any) -> None:
        elements, scales, *overall = operands
        scheme = self.scheme_of(elements.dtype, scales.dtype)
        require_shape("the scales", scales.shape, scheme.shape_of_scales(elements.shape))
        for x in overall:
            require_shape("the tensor's scale", x.shape, ())

    def compose(self, elements: Value, scales: Value, tensor_scale: Value | None = None) -> Value:
        scheme, steps = self.scheme_of(elements.dtype, scales.dtype), cast(scales, dtype=float64)
        steps = steps if tensor_scale is None else steps * cast(tensor_scale, dtype=float64)
        exact = cast(elements, dtype=float64) * _for_each_element(steps, scheme, elements.shape[-1])
        return cast(exact, dtype=self.dtype)


_one_part = declare(QuantizeBlocks)
dequantize_blocks = declare(DequantizeBlocks)


def quantize_blocks(
    x: V, scheme: str, *, scale_rounding: str = "floor", tensor_scale: Any = None
) -> tuple[V, ...]:
    """The elements and the scales of x in a block format, and for nvfp4 the tensor's scale."""
    named = {"scheme": scheme, "scale_rounding": scale_rounding, "tensor_scale": tensor_scale}
    elements = _one_part(x, part=PARTS[0], **named)
    others = PARTS[1:2] if SCHEMES[scheme].is_mx else PARTS[1:]
    return elements, *(_one_part(x, part=part, **named) for part in others)
