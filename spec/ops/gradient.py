"""The steps that ask for a derivative. They have no kernel: the tape carries them out."""

from gradlaw.spec.declaration import OPS, Op
from gradlaw.spec.errors import BadExtent, NotDifferentiable
from gradlaw.spec.formats import Format
from gradlaw.spec.shapes import Shape


class Derivative(Op):
    """Of its first operand, with respect to its third. The second is where it starts from."""


class Grad(Derivative):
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


class Jvp(Derivative):
    """The Jacobian-vector product of `y`, with a tangent of an earlier `x`."""

    takes = "y[...], tangent[...], x[...]"

    def result_format(self, *formats: Format) -> Format:
        y, tangent, x = formats
        require_differentiable(y, x)
        super().result_format(x, tangent)
        return y

    def result_shape(self, *shapes: Shape) -> Shape:
        y, tangent, x = shapes
        if tangent != x:
            raise BadExtent(f"the tangent must have the shape of its operand, {list(x)}")
        return y


def require_differentiable(*formats: Format) -> None:
    for dtype in formats:
        if not dtype.is_float:
            raise NotDifferentiable(f"a tensor of {dtype} has no gradient; only floats have one")


OPS[Grad.name], OPS[Jvp.name] = Grad, Jvp
DERIVATIVES = frozenset([Grad.name, Jvp.name])
