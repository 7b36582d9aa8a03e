"""The names of the ops that have a trait, for conventions, laws and files."""

from typing import Any, cast

from gradlaw.spec import traits
from gradlaw.spec.declaration import Composite, Op
from gradlaw.spec.formats import float32
from gradlaw.spec.ops import DERIVATIVES, OPS, Norm, OfLogits
from gradlaw.spec.ops.elementwise import Arithmetic, Binary, Computed, Curve, Function

_SIMPLEST_FIRST = (
    *(Arithmetic, Binary, traits.Elementwise, traits.Selects, traits.Moves, traits.Sums),
    *(traits.Contracts, traits.Averages, OfLogits, Op),
)


def _rank(name: str) -> int:
    return next(at for at, trait in enumerate(_SIMPLEST_FIRST) if issubclass(OPS[name], trait))


PUBLIC_OPS = tuple(sorted(name for name, op in OPS.items() if not op.internal))
"""The ops that a backend can be sent, `grad` and `jvp` among them."""
SPECIALISED = tuple(name for name, op in OPS.items() if issubclass(op, traits.Specialised))
FORWARD_OPS = tuple(
    sorted((x for x in OPS if x in PUBLIC_OPS and x not in (*DERIVATIVES, *SPECIALISED)), key=_rank)
)
"""Those that take every format, and so have the laws of every op."""
CHECKED_OPS = FORWARD_OPS + SPECIALISED


def having(*wanted: type[Op]) -> tuple[str, ...]:
    """The ops with all of these traits."""
    return tuple(op for op in FORWARD_OPS if all(issubclass(OPS[op], x) for x in wanted))


def curve_of(name: str) -> Curve:
    """Empty for an op that is no function."""
    return op.curve if issubclass(op := OPS[name], Function) else Curve(0)


def curved(curve: Curve) -> tuple[str, ...]:
    return tuple(op for op in FORWARD_OPS if curve in curve_of(op))


def exactly(name: str, math: Any, *operands: Any) -> Any:
    """The result of the op of this name before it is rounded."""
    return cast("type[Computed]", OPS[name]).exactly(math, *operands)


def with_domain(domain: object) -> tuple[str, ...]:
    return tuple(op for op in FORWARD_OPS if domain in (x.type for x in OPS[op].declared.values()))


ARITHMETIC, BINARY, FUNCTIONS = having(Arithmetic), having(Binary), having(Function)
UNARY = tuple(op for op in having(traits.Elementwise) if OPS[op].takes == Op.takes)
TRANSCENDENTAL = tuple(op for op in FUNCTIONS if Curve.ALGEBRAIC not in curve_of(op))
MAXIMA, MOVES, REPEATS = having(traits.Selects), having(traits.Moves), having(traits.Repeats)
SUMS, PRODUCTS, MEANS = having(traits.Sums), having(traits.Contracts), having(traits.Averages)
NORMS = having(Norm)
DECISIONS, REARRANGING = having(traits.Decides), having(traits.Rearranges)
DIFFERENTIABLE = tuple(
    op
    for op in FORWARD_OPS
    if op not in DECISIONS and any(x.has_gradient(float32) for x in OPS[op].operands)
)
_UNFUSED = MAXIMA + MOVES + SUMS + PRODUCTS + MEANS + DECISIONS + REARRANGING
FUSED = tuple(op for op in having(Composite) if op not in _UNFUSED)
EXTRAS = tuple(f"{op}.{name}" for op in CHECKED_OPS for name in OPS[op].added)
"""What a backend may list beside its ops."""
