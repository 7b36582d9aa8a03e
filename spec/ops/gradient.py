"""The step that asks for a gradient. It has no kernel: the tape carries it out."""

from gradlaw.spec.declaration import OPS, Op
from gradlaw.spec.errors import BadExtent, NotDifferentiable
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import Shape


class Grad(Op):
    """The vector-Jacobian product of `y`, with a cotangent, with respect to an earlier `x`."""

    takes = "y[...], cotangent[...], x[...]"

    def result_format(self, *formats: Format) -> Format:
        y, cotangent, x = formats
        require_differentiable(y, x)
        super().result_format(y, cotangent)
        return x

    def result_shape(self, *shapes: Shape) -> Shape:
        y, cotangent, x = shapes
        if cotangent != y:
            raise BadExtent(f"the cotangent must have the result's shape, {list(y)}")
        return x


def require_differentiable(*formats: Format) -> None:
    for dtype in formats:
        if not dtype.is_float:
            raise NotDifferentiable(f"a tensor of {dtype} has no gradient; only floats have one")


OPS[Grad.name] = Grad
