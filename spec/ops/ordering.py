"""Where the elements of a row stand by size."""

from gradlaw.spec.declaration import Composite, Primitive, declare
from gradlaw.spec.formats import INTEGERS, int64
from gradlaw.spec.ops.lookups import take_along
from gradlaw.spec.ops.selection import MaxAlong
from gradlaw.spec.shapes import Shape
from gradlaw.spec.traits import AlongAxis, Decides, Rearranges
from gradlaw.spec.values import Value


class Ranking(AlongAxis, Decides, Primitive):
    """It gives positions along the axis."""

    kinds = INTEGERS
    gives = int64
    constants = (0,)


class ArgmaxAlong(Ranking):
    """The position of the element that `max_along` picks: the first NaN, or the first greatest."""

    def result_shape(self, *shapes: Shape) -> Shape:
        return MaxAlong(self.axis).result_shape(*shapes)


class ArgminAlong(Ranking):
    """The position of the element that `min_along` picks: the first NaN, or the first least."""

    def result_shape(self, *shapes: Shape) -> Shape:
        return MaxAlong(self.axis).result_shape(*shapes)


class Argsort(Ranking):
    """The positions in ascending order of their elements. Ties keep their order; NaNs come last."""


class Sort(AlongAxis, Rearranges, Composite):
    """Each row's words, in the order of `argsort`."""

    kinds = INTEGERS

    def compose(self, x: Value) -> Value:
        return take_along(x, argsort(x, axis=self.axis), axis=self.axis)


argmax_along = declare(ArgmaxAlong)
argmin_along = declare(ArgminAlong)
argsort = declare(Argsort)
sort = declare(Sort)
