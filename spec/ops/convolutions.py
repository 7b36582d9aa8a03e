"""Convolutions, composed from windows and `matmul`."""

from gradlaw.spec.declaration import Example, declare
from gradlaw.spec.errors import BadExtent, WindowDoesNotFit, several
from gradlaw.spec.ops.images import HEIGHT, WIDTH_AFTER_HEIGHT, padded
from gradlaw.spec.ops.indexing import fold, unfold
from gradlaw.spec.ops.matrices import transposed
from gradlaw.spec.ops.means import Widened
from gradlaw.spec.ops.movement import narrow, pad, permute, reshape, squeeze, unsqueeze
from gradlaw.spec.parameters import (
    Dilation,
    Dilations,
    ForEachAxis,
    Groups,
    Integers,
    Overhangs,
    Padding,
    Paddings,
    Stride,
    Strides,
)
from gradlaw.spec.shapes import (
    Shape,
    require_extents,
    require_positive,
    require_rank,
    require_shape,
    window_count,
    window_span,
)
from gradlaw.spec.traits import Convolves, OnImages
from gradlaw.spec.values import Value


def for_each(count: int, value: ForEachAxis) -> Integers:
    if isinstance(value, tuple) and len(value) != count:
        raise BadExtent(f"{list(value)} is not one number for {several(count, 'axis', 'axes')}")
    return value if isinstance(value, tuple) else (value,) * count


def _with_bias(y: Value, bias: Value | None) -> Value:
    return y if bias is None else y + reshape(bias, shape=(*bias.shape, 1, 1))


def _require_groups(groups: int, **counts: int) -> None:
    require_positive(groups=groups)
    for name, count in counts.items():
        if count % groups:
            raise BadExtent(f"{groups} groups do not divide the {name}, of which there are {count}")


class Conv2d(OnImages, Convolves, Widened):
    """Cross-correlation with a weight of [filters, channels / groups, height, width]."""

    takes = (
        "x[batch, channels, height, width], weight[filters, channels, rows, columns],"
        " bias?[filters]"
    )
    example = Example((2, 2, 4, 5), (2, 2, 3, 3), padding=1)
    added = ("bias", "groups")

    stride: Stride = 1
    padding: Padding = 0
    dilation: Dilation = 1
    groups: Groups = 1

    def result_shape(self, *shapes: Shape) -> Shape:
        image, weight, *bias = shapes
        require_rank(image, 4)
        require_rank(weight, 4)
        for shape in bias:
            require_shape("the bias", shape, weight[:1])
        require_extents(self.padding)
        require_positive(stride=self.stride, dilation=self.dilation, size=min(weight[2:]))
        _require_groups(self.groups, filters=weight[0])
        if image[1] != (read := weight[1] * self.groups):
            raise BadExtent(f"the channels differ: {image[1]} in the input, {read} in the weight")
        rows, columns = (
            window_count(extent + 2 * self.padding, size, self.stride, self.dilation)
            for extent, size in zip(image[2:], weight[2:], strict=True)
        )
        return image[0], weight[0], rows, columns

    def compose(self, *operands: Value) -> Value:
        """With no bias it is not widened: `matmul` rounds once as it is."""
        return super().compose(*operands) if self.given else self.formula(*operands)

    def formula(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        batch, filters, rows, columns = self.result_shape(x.shape, weight.shape)
        _, channels, height, width = weight.shape
        x = padded(x, self.padding)
        for axis, size in ((HEIGHT, height), (WIDTH_AFTER_HEIGHT, width)):
            x = unfold(x, axis=axis, size=size, stride=self.stride, dilation=self.dilation)
        count, terms, groups = batch * rows * columns, channels * height * width, self.groups
        windows = permute(x, axes=(0, 2, 4, 1, 3, 5))
        if groups == 1:
            windows = reshape(windows, shape=(count, terms))
            product = windows @ transposed(reshape(weight, shape=(filters, terms)))
        else:
            windows = _swapped(reshape(windows, shape=(count, groups, terms)))
            weight = reshape(weight, shape=(groups, filters // groups, terms))
            product = _swapped(windows @ transposed(weight))
        y = permute(reshape(product, shape=(batch, rows, columns, filters)), axes=(0, 3, 1, 2))
        return _with_bias(y, bias)


def _swapped(x: Value) -> Value:
    """From [positions, groups, n] to a matrix for each group, or back."""
    return permute(x, axes=(1, 0, 2))


class Conv1d(Convolves, Widened):
    """`conv2d` of an image of one row, with a weight of [filters, channels / groups, size]."""

    takes = "x[batch, channels, length], weight[filters, channels, size], bias?[filters]"
    example = Example((2, 2, 9), (2, 2, 3), padding=1)

    stride: Strides = 1
    padding: Paddings = 0
    dilation: Dilations = 1
    groups: Groups = 1

    @property
    def on_one_row(self) -> Conv2d:
        (stride,), (dilation,) = for_each(1, self.stride), for_each(1, self.dilation)
        return Conv2d(stride, 0, dilation, self.groups, given=self.given)

    def result_shape(self, *shapes: Shape) -> Shape:
        x, weight, *bias = shapes
        require_rank(x, 3)
        require_rank(weight, 3)
        (padding,) = for_each(1, self.padding)
        require_extents(padding)
        row, sizes = (*x[:2], 1, x[2] + 2 * padding), (*weight[:2], 1, weight[2])
        batch, filters, _, length = self.on_one_row.result_shape(row, sizes, *bias)
        return batch, filters, length

    def formula(self, x: Value, weight: Value, *bias: Value) -> Value:
        row = unsqueeze(padded(x, *for_each(1, self.padding)), axis=2)
        return squeeze(self.on_one_row(row, unsqueeze(weight, axis=2), *bias), axis=2)


class ConvTranspose2d(OnImages, Convolves, Widened):
    """The adjoint of `conv2d`, with a weight of [channels, filters / groups, height, width]."""

    takes = (
        "x[batch, channels, height, width], weight[channels, filters, rows, columns],"
        " bias?[filters]"
    )
    example = Example((2, 2, 3, 4), (2, 2, 3, 3), stride=2, padding=1, output_padding=1)

    stride: Strides = 1
    padding: Paddings = 0
    output_padding: Overhangs = 0
    groups: Groups = 1
    dilation: Dilations = 1

    @property
    def steps(self) -> list[Integers]:
        """Stride, padding, output padding and dilation: of the height, and of the width."""
        every = (self.stride, self.padding, self.output_padding, self.dilation)
        return list(zip(*(for_each(2, value) for value in every), strict=True))

    def result_shape(self, *shapes: Shape) -> Shape:
        image, weight, *bias = shapes
        require_rank(image, 4)
        require_rank(weight, 4)
        _require_groups(self.groups, channels=image[1])
        require_shape("the weight", weight, (image[1], *weight[1:]))
        for shape in bias:
            require_shape("the bias", shape, (weight[1] * self.groups,))
        extents = []
        for count, size, step in zip(image[2:], weight[2:], self.steps, strict=True):
            stride, padding, overhang, dilation = step
            require_extents(padding, overhang)
            require_positive(stride=stride, dilation=dilation, size=size, extent=count)
            if overhang >= max(stride, dilation):
                raise BadExtent("output_padding must be less than the stride or the dilation")
            extents.append((count - 1) * stride + window_span(size, dilation) + overhang)
            extents[-1] -= 2 * padding
        if min(extents) < 1:
            raise WindowDoesNotFit("the padding leaves nothing of the result")
        return (image[0], weight[1] * self.groups, *extents)

    def formula(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        result, groups = self.result_shape(x.shape, weight.shape), self.groups
        (batch, channels, rows, columns), (_, filters, height, width) = x.shape, weight.shape
        pixels = permute(x, axes=(0, 2, 3, 1))
        pixels = reshape(pixels, shape=(batch * rows * columns, groups, channels // groups))
        weight = reshape(weight, shape=(groups, channels // groups, filters * height * width))
        y = _swapped(_swapped(pixels) @ weight)
        y = reshape(y, shape=(batch, rows, columns, result[1], height, width))
        y = permute(y, axes=(0, 3, 1, 4, 2, 5))
        for at, axis in ((1, WIDTH_AFTER_HEIGHT), (0, HEIGHT)):
            (stride, padding, overhang, dilation), size = self.steps[at], y.shape[axis + 1]
            full = (y.shape[axis] - 1) * stride + window_span(size, dilation)
            y = fold(y, axis=axis, size=size, stride=stride, extent=full, dilation=dilation)
            y = pad(y, axis=axis, start=0, extent=full + overhang) if overhang else y
            y = narrow(y, axis=axis, start=padding, length=result[2 + at])
        return _with_bias(y, bias)


conv2d = declare(Conv2d)
conv1d = declare(Conv1d)
conv_transpose2d = declare(ConvTranspose2d)
