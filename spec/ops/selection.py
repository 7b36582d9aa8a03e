"""Ops that choose. Their derivatives choose too, and never multiply by a mask."""

from gradlaw.spec.declaration import Composite, Example, Primitive, Reads, Saved, declare
from gradlaw.spec.errors import BadCase, BadExtent
from gradlaw.spec.ops.broadcasting import broadcast_along
from gradlaw.spec.ops.elementwise import Aligned, Binary, Computed
from gradlaw.spec.shapes import Shape, replace_axis
from gradlaw.spec.traits import AlongAxis, Elementwise, Rearranges, Selects
from gradlaw.spec.values import Value


class Select(Aligned):
    """The word of `then` where b beats a, and else the word of `otherwise`.

    b *beats* a if b > a, or if b is NaN and a is not.
    """

    takes = "a[...], b[...], then[...], otherwise[...]"
    constants = (0, 1)
    takes_literal = True
    internal = True
    reads = Reads.FIRST | Reads.SECOND

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        a, b, _, _ = saved.operands
        return _to_the_chosen(a, b, cotangent, if_b_beats=position == 2)


def _to_the_chosen(a: Value, b: Value, cotangent: Value, *, if_b_beats: bool) -> Value:
    return select(a, b, cotangent, 0) if if_b_beats else select(a, b, 0, cotangent)


class Maximum(Selects, Binary):
    """a's word, unless b beats it. So NaN propagates, and a tie goes left, between zeros too."""

    reads = Reads.FIRST | Reads.SECOND

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        a, b = saved.operands
        return _to_the_chosen(a, b, cotangent, if_b_beats=position == 1)


class Minimum(Selects, Binary):
    """a's word, unless -b beats -a. It mirrors `maximum`."""

    is_least = True
    reads = Reads.FIRST | Reads.SECOND

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        a, b = saved.operands
        return _to_the_chosen(-a, -b, cotangent, if_b_beats=position == 1)


class Relu(Elementwise, Selects, Composite):
    """maximum(0, x). The zero wins a tie, so the gradient at zero is +0.0."""

    def compose(self, x: Value) -> Value:
        return maximum(0, x)


class Abs(Computed):
    """|x|. The gradient at zero is +0.0."""

    reads = Reads.FIRST
    exactly = staticmethod(lambda math, x: math.fabs(x))

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        x = saved.operand
        return select(0, x, cotangent, select(x, 0, -cotangent, 0))


class MaxAlong(AlongAxis, Selects, Primitive):
    """The element that a left fold of `maximum` picks along an axis. It gets the cotangent."""

    reads = Reads.FIRST

    def result_shape(self, *shapes: Shape) -> Shape:
        if shapes[0][self.axis] == 0:
            raise BadExtent("an empty axis has no maximum and no minimum")
        return replace_axis(shapes[0], self.axis)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        x = saved.operand
        offered = broadcast_along(cotangent, axis=self.axis, extent=x.shape[self.axis])
        return select(0, winners(x, axis=self.axis), offered, 0)


class MinAlong(AlongAxis, Selects, Primitive):
    """The element that a left fold of `minimum` picks along an axis. It gets the cotangent."""

    is_least = True
    reads = Reads.FIRST

    def result_shape(self, *shapes: Shape) -> Shape:
        return MaxAlong(self.axis).result_shape(*shapes)

    def backward(self, cotangent: Value, saved: Saved, position: int) -> Value:
        return MaxAlong(self.axis).backward(
            cotangent, saved._replace(operands=(-saved.operand,)), 0
        )


class Clamp(Elementwise, Rearranges, Composite):
    """minimum(maximum(x, low), high). Either limit may be None, and x wins a tie with one."""

    takes = "x[...], low?[...], high?[...]"
    takes_literal = True
    example = Example(given=("low", "high"))

    def result_shape(self, *shapes: Shape) -> Shape:
        if not self.given:
            raise BadCase("it needs a low limit, a high one, or both")
        return super().result_shape(*shapes)

    def compose(self, x: Value, *limits: Value) -> Value:
        low, high = self.options(limits)
        x = x if low is None else maximum(x, low)
        return x if high is None else minimum(x, high)


class Winners(AlongAxis, Primitive):
    """1.0 at each element that `max_along` picks, and +0.0 elsewhere. No gradient passes."""

    constants = (0,)
    internal = True

    def result_shape(self, *shapes: Shape) -> Shape:
        MaxAlong(self.axis).result_shape(*shapes)
        return shapes[0]


maximum = declare(Maximum)
minimum = declare(Minimum)
relu = declare(Relu)
abs = declare(Abs)
max_along = declare(MaxAlong)
min_along = declare(MinAlong)
clamp = declare(Clamp)
select = declare(Select)
winners = declare(Winners)
