"""The half of a trial that draws: calls, layouts and values, but for what its pin fixes."""

from typing import cast

from gradlaw.laws.generators import palettes, rows
from gradlaw.laws.generators.calls import Call, draw_call
from gradlaw.laws.generators.designs import row_axes
from gradlaw.laws.generators.fixed_calls import standard_calls
from gradlaw.laws.generators.layouts import LAYOUTS, laid_out, repeats_values
from gradlaw.laws.generators.operands import words_for
from gradlaw.laws.generators.palettes import ORDINARY_PALETTES, PALETTES, Palette, draw_words
from gradlaw.laws.generators.shapes import draw_shape
from gradlaw.laws.generators.sketch import Sketch, Term
from gradlaw.laws.generators.sources import FixedSource, Source
from gradlaw.laws.judge.accuracy import EVERY_TEST, Measure
from gradlaw.laws.search.setting import Pin, Setting
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.formats import Format
from gradlaw.spec.program import Step
from gradlaw.spec.shapes import Shape
from gradlaw.spec.words import Words

_DRAWN_LAYOUTS = (*[None] * len(LAYOUTS), *LAYOUTS)


class Draws(Sketch):
    def __init__(self, setting: Setting, source: Source, pin: Pin) -> None:
        super().__init__(setting.dtype, source, setting.greeting.kinds)
        self.setting, self.op, self.pin = setting, setting.op, pin
        self.palette = pin.palette or source.choice(PALETTES)
        self.draw = source
        """For shapes, parameters and layouts."""
        self.is_plain = bool(pin.call)
        """Whether to keep to the op's standard call, with no views."""
        if setting.budget.shapes is not None:
            pool = setting.budget.shapes
            pool = min(1 + 6 * pool, 99) if setting.op == PROGRAM else pool
            shape = 0 if pin.palette else source.integer(0, pool)
            self.draw = FixedSource(setting.seed if shape else 0, setting.op, shape)
            self.is_plain |= shape == 0
        self.measure = EVERY_TEST
        """What the values drawn so far are fit for."""
        self.layouts: set[str] = set()
        self.varies = False
        """Whether a drawn call may be a variant."""

    def lists(self, *needed: str) -> bool:
        return self.setting.greeting.ops.issuperset(needed)

    def tensor(
        self,
        shape: Shape | None = None,
        palette: Palette | None = None,
        *,
        dtype: Format | None = None,
        letter: str = "x",
    ) -> Term:
        """A fresh input. Its values mostly come from the trial's palette."""
        if shape is None:
            shape = draw_shape(self.draw) if self.pin.shape is None else self.pin.shape
        return self.given(self._values(shape, palette, dtype), letter)

    def _values(
        self, shape: Shape, palette: Palette | None, dtype: Format | None, axes: Shape | None = None
    ) -> Words:
        operand = len(self.inputs)
        if palette is None:
            other = operand and not self.pin.palette and self.values.one_in(3)
            palette = self.values.choice(PALETTES) if other else self.palette
        if palette is not rows.scattered:
            self.measure &= Measure.SIZE if palette in rows.CONTINUOUS else Measure.NOTHING
        return draw_words(self.values, palette, dtype or self.dtype, shape, operand, axes)

    def view(
        self,
        shape: Shape,
        palette: Palette | None = None,
        *,
        dtype: Format | None = None,
        role: int = 0,
        axes: Shape | None = None,
        words: Words | None = None,
    ) -> Term:
        """A fresh input, or a view of one. `role` is its place among the `Layouts`."""
        name = None if self.is_plain else self.draw.choice(_DRAWN_LAYOUTS)
        name = self.pin.layouts[role] if self.pin.layouts else name
        words, letter = words or self._values(shape, palette, dtype, axes), "xxg"[role]
        layout = LAYOUTS[name] if name else None
        if not (layout and len(shape) >= layout.least_rank and self.lists(*layout.needs)):
            return self.given(words, letter)
        self.layouts.add(cast("str", name))
        if repeats_values(name):  # equal terms round alike
            self.measure = Measure.NOTHING
        return laid_out(self, words, layout, letter)

    def call(self) -> Call:
        """A valid call of the law's op."""
        if self.pin.call:
            return self.pin.call
        if self.is_plain:
            return self.values.choice(standard_calls(self.op, self.setting.formats))
        return self.drawn_call()

    def drawn_call(self) -> Call:
        drawn = draw_call(self.op, self.draw, self.setting.formats)
        if self.varies and self.setting.variant(drawn, 0) and self.draw.one_in(2):
            return self.setting.variant(drawn, self.draw.integer(0, 23)) or drawn
        return drawn

    def applied(self, palette: Palette | None = None) -> tuple[list[Term], Term]:
        """The tensor operands and the result of a valid call of the law's op."""
        valid = self.call()
        operands = [
            self.view(
                x,
                palette,
                role=min(at, 1),
                axes=row_axes(valid, at),
                words=words_for(self.values, valid, at, self.dtype, self.kinds),
            )
            if isinstance(x, tuple)
            else x
            for at, x in enumerate(valid.operands)
        ]
        y = self.step(valid.op, operands)
        self.steps[-1] = Step.of(y.name, valid.op, self.steps[-1].args)  # with its negative axis
        return [x for x in operands if isinstance(x, Term)], y

    def cotangent(self, y: Term, palette: Palette | None = None) -> Term:
        if palette is None and self.palette in ORDINARY_PALETTES:
            palette = palettes.ordinary if self.palette is palettes.ordinary else palettes.integers
        elif palette is None:
            usual = (palettes.integers, palettes.ordinary, palettes.specials, palettes.zeros)
            palette = self.values.choice((self.palette, *usual))
        call = self.pin.call
        axes = row_axes(call, len(call.operands)) if call and call.result == y.shape else None
        return self.view(y.shape, palette, dtype=y.dtype, role=2, axes=axes)
