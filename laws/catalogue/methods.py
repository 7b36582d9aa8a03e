"""`fast` picks its method by size, and `reference` is too slow to follow it to those sizes.

So the sizes are brought down to `reference`.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import prod

from gradlaw.backends.builtin import Implementation
from gradlaw.fast import self_tests, tuning
from gradlaw.fast.kernels import FAST
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import Call, call
from gradlaw.laws.search.law import law
from gradlaw.laws.search.setting import Layouts, Pin, Setting
from gradlaw.laws.search.trial import Trial
from gradlaw.spec.cases import Outputs
from gradlaw.spec.families import having
from gradlaw.spec.formats import bfloat16, float8_e4m3fn, float32, float64
from gradlaw.spec.ops import Pool

_FAST = Implementation(FAST)
_ONE_AT_A_TIME = threading.Lock()
_TINY = {"CHUNK": 5, "BLOCK": 6, "PANEL": 9, "FEW": 2, "SHORT_ROW": 1}
_SMALL = {"CHUNK": 8, "BLOCK": 24, "PANEL": 36, "FEW": 2, "SHORT_ROW": 3}
_PINNED_ELEMENTS = 128
_FALLING_BACK = " once its self-tests have failed"
_VARIANTS = ((_TINY, ""), (_SMALL, ""), (_SMALL, _FALLING_BACK))

_CALLS: dict[str, list[Call]] = {
    **{op: [call(op, (3, 7), (3, 7))] for op in ("mul", "maximum", "minimum", "pow")},
    **{op: [call(op, (3, 7))] for op in ("exp", "log")},
    "cast": [call("cast", (6, 7), dtype=dtype) for dtype in (bfloat16, float8_e4m3fn)],
    "max_along": [call("max_along", shape, axis=1) for shape in ((3, 4, 5), (2, 11, 2))],
    "reduce_to": [
        call("reduce_to", (3, 2, 5, 4), shape=shape)
        for shape in ((2, 1, 4), (5, 1), (3, 1, 1, 4), (3, 2, 5, 1), (3, 2, 5, 4), ())
    ],
    "sum_along": [call("sum_along", x, axis=1) for x in ((2, 0, 2), (2, 9, 2), (2, 9, 4))],
    "scatter": [call("scatter", (3, 5, 4), axis=1, indices=(2, 0, 2, 1, 2), extent=3)],
    "fold": [call("fold", (3, 4, 3, 2), axis=1, size=3, stride=1, extent=6)],
    "matmul": [
        call("matmul", *shapes)
        for shapes in (((2, 4, 3), (2, 3, 7)), ((4, 9), (9, 2)), ((1, 35), (35, 1)))
    ],
    "conv2d": [
        call("conv2d", (2, 2, 3, 4), (2, 2, 2, 3), stride=2, padding=1, dilation=2),
        call("conv2d", (1, 1, 13, 2), (1, 1, 2, 1), padding=1),
        call("conv2d", (1, 1, 13, 8), (1, 1, 1, 1), stride=5, padding=3),
    ],
    "conv_transpose2d": [call("conv_transpose2d", (1, 2, 5, 2), (2, 1, 2, 2), stride=2, groups=2)],
    "cumsum": [call("cumsum", (2, 11), axis=1)],
    "sort": [call("sort", (3, 4, 3), axis=1)],
    "gelu": [call("gelu", (5, 6))],
    "softmax": [call("softmax", shape, axis=-1) for shape in ((27,), (5, 6))],
    "layer_norm": [call("layer_norm", (5, 6), (6,), given=("weight",), eps=1e-3)],
    "attention": [call("attention", (5, 2), (5, 2), (5, 1), causal=True)],
    **{op: [call(op, (2, 2, 5, 4), size=n, stride=2) for n in (2, 3)] for op in having(Pool)},
}
_CALLS["max_pool"][1] = call("max_pool", (1, 2, 4, 5), size=3, stride=1, padding=1)


@contextmanager
def _methods(sizes: Mapping[str, int], *, falling_back: bool) -> Iterator[None]:
    with _ONE_AT_A_TIME:
        usual, outcomes = {name: vars(tuning)[name] for name in sizes}, self_tests.OUTCOMES
        try:
            vars(tuning).update(sizes)
            if falling_back:
                self_tests.OUTCOMES = dict.fromkeys(self_tests.SELF_TESTS, False)
            yield
        finally:
            vars(tuning).update(usual)
            self_tests.OUTCOMES = outcomes


def _past_every_size(setting: Setting) -> Iterator[Pin]:
    some = (palettes.ordinary, palettes.specials, palettes.midpoints, palettes.ties, palettes.huge)
    for palette in some[: setting.budget.pinned // 2]:
        yield from (Pin(palette, valid) for valid in _CALLS[setting.op])
    yield Pin(palettes.negative_zeros, _CALLS[setting.op][-1])
    yield Pin(palettes.ordinary, _CALLS[setting.op][-1], layouts=Layouts(*["column-major"] * 3))


@law(
    "op.methods",
    ops=list(_CALLS),
    uses=["grad"],
    clauses=["verdict.sizes"],
    formats=[float64, float32, bfloat16, float8_e4m3fn],
    pins=_past_every_size,
    effort=0.25,
    of_the_spec=True,
)
def every_method_gives_the_same_words(trial: Trial) -> None:
    """`fast` gives the same words in blocks of any size, and by the methods it falls back on."""
    operands, y = trial.applied()
    cotangent = trial.cotangent(y)
    results = [y, *(trial.grad(y, cotangent, x) for x in trial.differentiable(operands))]
    expected = Outputs({term.name: trial.words(term) for term in (*operands, *results)})
    # A large case gets larger blocks, since their count is what takes the time.
    factor = max(prod(term.shape) for term in (*operands, y)) // _PINNED_ELEMENTS + 1
    for least, remark in _VARIANTS:
        sizes = least | {name: least[name] * factor for name in ("CHUNK", "BLOCK", "PANEL")}
        with _methods(sizes, falling_back=bool(remark)):
            reply = _FAST.answer(trial.program([*operands, *results]))
        trial.holds(reply == expected, f"With {sizes}, `fast` gives other words{remark}.")
