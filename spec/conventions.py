"""The closed list of conventions. `conventions.md` says what each value means."""

from dataclasses import dataclass

from gradlaw.spec.families import (
    BINARY,
    DECISIONS,
    DIFFERENTIABLE,
    FORWARD_OPS,
    FUNCTIONS,
    FUSED,
    MAXIMA,
    MEANS,
    MOVES,
    NORMS,
    PRODUCTS,
    REARRANGING,
    REPEATS,
    SUMS,
    having,
)
from gradlaw.spec.formats import (
    FORMATS,
    STORAGE_FORMATS,
    Format,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
    float32,
)
from gradlaw.spec.ops import (
    SCALE_ROUNDINGS,
    Attention,
    Comparison,
    Pool,
    Ranking,
    Staircase,
    Triangle,
)
from gradlaw.spec.ops.elementwise import Arithmetic, Binary, Computed
from gradlaw.spec.traits import Indexed, Linear
from gradlaw.spec.units import DECLARABLE

PROGRAM = "program"
"""Stands in an op's place for what holds for all the steps of a program, or between them."""


@dataclass(frozen=True)
class Convention:
    """A coherent choice, made once for a backend, an op and a format."""

    name: str
    values: tuple[str, ...]
    """The spec's own comes first, and the most permissive last."""
    ops: tuple[str, ...]
    formats: tuple[Format, ...] = tuple(FORMATS.values())
    binding: tuple[str, ...] = ()
    """The values under which the spec's own words can be wrong."""
    only_by_name: tuple[Format, ...] = ()
    """The formats that a profile's one value for every format leaves out."""

    @property
    def usual_formats(self) -> tuple[Format, ...]:
        return tuple(dtype for dtype in self.formats if dtype not in self.only_by_name)

    @property
    def reaches_kinds(self) -> bool:
        """Whether a tensor of a kind follows what any format does."""
        return self.name in ("index_tie", "duplicate_index", "negative_index")

    @property
    def clause(self) -> str:
        return f"convention.{self.name}"


_NARROW = tuple(dtype for dtype in FORMATS.values() if dtype.bits < 32)
_STORAGE = tuple(STORAGE_FORMATS.values())
_BELOW_FLOAT64 = tuple(dtype for dtype in FORMATS.values() if dtype.bits < 64)
_ADDING = (*SUMS, *PRODUCTS, *MEANS)
_COMPUTED_WITH_LITERALS = (*having(Binary, Computed), *having(Comparison))
_RECIPROCALS = ("reciprocal", "wide-reciprocal")
_EXACT_GRADIENTS = tuple(
    op for op in DIFFERENTIABLE if op not in ("div", *FUNCTIONS, *MEANS, *FUSED, *having(Staircase))
)
_CHOOSING = (*MAXIMA, "clamp")
_STRETCHING = (*(op for op in BINARY if op not in DECISIONS), "fma", "where", "clamp")
_WITH_AFFINE = (*NORMS, "group_norm", "batch_norm")
_SORTING, _WINNING = ("sort", "argsort"), tuple(op for op in having(Ranking) if op != "argsort")
_MAY_SATURATE = (float8_e5m2, float8_e4m3fnuz, float8_e5m2fnuz)
MULTIPLYING = (*PRODUCTS, *having(Attention))
"""The ops that a matrix unit may compute."""

ACCEPTANCES = {
    "FormatMismatch": "mixed_formats",
    "BadRank": "bad_rank",
    "BadExtent": "bad_extent",
    "BadIndex": "bad_index",
    "WindowDoesNotFit": "oversized_window",
}
"""The refusals that a backend may leave out, and the convention for each. The rest are owed."""


def _choice(name: str, values: tuple[str, ...], ops: tuple[str, ...]) -> Convention:
    """A convention of which every value but `unspecified` means exactly one behaviour."""
    return Convention(name, values, ops, binding=tuple(v for v in values[1:] if v != "unspecified"))


_LISTED = (
    _choice("zero_sum", ("positive", "first-term", "unspecified"), _ADDING),
    _choice("zero_tie", ("first", "last", "ordered", "unspecified"), _CHOOSING),
    Convention("zero_literal", ("added", "unspecified"), having(Arithmetic, Linear)),
    Convention("zero_gradient", ("exact", "unspecified"), _EXACT_GRADIENTS),
    _choice("tie_gradient", ("first", "last", "split"), (*_CHOOSING, "leaky_relu")),
    _choice("abs_slope", ("zero", "one", "sign"), ("abs",)),
    _choice("selection", ("select", "mask"), (*_CHOOSING, "abs", "where", *having(Triangle))),
    Convention("step_gradient", ("none", "zeros"), having(Staircase)),
    Convention("nan_gradient", ("winner", "unspecified"), (*_CHOOSING, "leaky_relu")),
    Convention(
        "nan_payload", ("kept", "rewritten"), (*MAXIMA, *MOVES, *REARRANGING, "sum_to_size")
    ),
    _choice("zero_result", ("specified", "operand", "unspecified"), ("sign", "remainder")),
    _choice("nan_sign", ("nan", "zero"), ("sign",)),
    Convention("gelu_limit", ("zero", "nan"), ("gelu",)),
    Convention("zero_count", ("divides", "nan"), ("variance_along",)),
    _choice("norm_slope", ("zero", "nan"), ("norm_along",)),
    Convention("squares", ("scaled", "plain"), ("norm_along",)),
    _choice("no_key", ("zeros", "nan", "unspecified"), ("attention",)),
    _choice("index_tie", ("first", "last"), _WINNING),
    _choice("zero_rank", ("equal", "ordered"), (*_WINNING, *_SORTING)),
    _choice("nan_winner", ("first", "skipped"), _WINNING),
    _choice("nan_order", ("last", "first"), _SORTING),
    Convention("duplicate_index", ("last", "first", "any"), ("put_at",), binding=("first",)),
    Convention("negative_index", ("counted", "refused"), having(Indexed)),
    Convention("subnormals", ("kept", "flushed"), FORWARD_OPS, binding=("flushed",)),
    _choice("division", ("true", *_RECIPROCALS), ("div",)),
    _choice("stretched_divisor", ("true", *_RECIPROCALS), ("div",)),
    _choice("literal_divisor", ("true", *_RECIPROCALS), ("div",)),
    _choice("literal_dividend", ("true", *_RECIPROCALS), ("div",)),
    Convention("mean", ("divides", "reciprocal", "termwise"), MEANS, binding=("reciprocal",)),
    Convention(
        "literal",
        ("rounded", "float32", "float64"),
        _COMPUTED_WITH_LITERALS,
        _BELOW_FLOAT64,
        binding=("float32", "float64"),
    ),
    Convention("literal_rounding", ("once", "twice"), _COMPUTED_WITH_LITERALS, _NARROW, ("twice",)),
    Convention("half_power", ("pow", "sqrt"), ("pow",)),
    Convention(
        "cast_rounding", ("once", "twice"), ("cast",), (*_NARROW, *_STORAGE), ("twice",), _STORAGE
    ),
    Convention("integer_rounding", ("once", "twice"), ("cast",), _NARROW, binding=("twice",)),
    Convention("cast_overflow", ("saturates", "unspecified"), ("cast",)),
    Convention(
        "overflow",
        ("nan", "saturates"),
        (PROGRAM,),
        (float8_e4m3fn, *_MAY_SATURATE),
        ("saturates",),
        _MAY_SATURATE,
    ),
    Convention("accumulator", ("wide", "stepwise", "narrow"), (*_ADDING, *FUSED), _NARROW),
    Convention(
        "gradient_accumulator",
        ("wide", "narrow"),
        (*_STRETCHING, *REPEATS, "cumsum", *PRODUCTS, *FUSED, *having(Pool)),
        _NARROW,
    ),
    Convention("affine_accumulator", ("wide", "narrow"), _WITH_AFFINE, _NARROW),
    Convention("intermediates", ("rounded", "contracted", "wide"), (PROGRAM,)),
    Convention("convolution", ("direct", "winograd"), ("conv2d",)),
    Convention("tf32", ("unused", "rounded", "truncated", "either"), MULTIPLYING, (float32,)),
    Convention("matrix_unit", ("none", *DECLARABLE), MULTIPLYING, _BELOW_FLOAT64),
    _choice("scale_rounding", SCALE_ROUNDINGS, ("quantize_blocks",)),
    *(Convention(name, ("refused", "accepted"), FORWARD_OPS) for name in ACCEPTANCES.values()),
)
CONVENTIONS = {convention.name: convention for convention in _LISTED}

ULPS = "ulps"
"""Stands among the conventions for a budget above the spec's."""
COSTLY = (
    *("accumulator", "gradient_accumulator", "affine_accumulator"),
    *("tf32", "matrix_unit", "convolution", "subnormals", ULPS, "mean"),
    *("division", "stretched_divisor", "literal_divisor", "literal_dividend"),
    *("literal_rounding", "cast_rounding", "integer_rounding", "squares"),
)
"""A departure in one of these costs accuracy, and is a warning. Any other is a note."""
MAY_BE_GROSS = ("accumulator", "gradient_accumulator", "affine_accumulator", "intermediates")

ULP_LADDER = (1, 2, 4, 8, 16)
SPEC_ULPS = 4
BUDGETED = (*FUNCTIONS, "div")
"""The ops that may have a ULP limit."""
MOST_PROBED_FOR_DIV = 3
"""That many words hold the 2.5 ULP which WGSL and Metal allow."""


def most_ulps(dtype: Format) -> int:
    """No budget is higher."""
    return 1 if dtype.bits == 8 else ULP_LADDER[-1]
