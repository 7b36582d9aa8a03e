"""Tempting identities that floating point breaks. Checking one means finding a counterexample."""

from collections.abc import Callable

from gradlaw.laws.generators import palettes
from gradlaw.laws.search.law import Statement, law
from gradlaw.laws.search.trial import Trial
from gradlaw.spec import ops


def _myth(name: str, op: str, clause: str, *uses: str) -> Callable[[Statement], Statement]:
    return law(
        f"myth.{name}", ops=[op], uses=uses, clauses=[clause], of_the_spec=True, is_myth=True
    )


@_myth("associative", "add", "number.rounding")
def addition_is_associative(trial: Trial) -> None:
    """False: (a + b) + c is a + (b + c)."""
    a, b, c = (trial.tensor((), palettes.ordinary) for _ in range(3))
    trial.same((a + b) + c, a + (b + c))


@_myth("distributive", "mul", "number.rounding", "add")
def multiplication_distributes(trial: Trial) -> None:
    """False: a * (b + c) is a * b + a * c."""
    a, b, c = (trial.tensor((), palettes.ordinary) for _ in range(3))
    trial.same(a * (b + c), a * b + a * c)


@_myth("plus_zero", "add", "op.add")
def adding_zero_changes_nothing(trial: Trial) -> None:
    """False: x + 0 is x."""
    x = trial.tensor(())
    trial.same(x, x + 0)


@_myth("times_zero", "mul", "op.mul")
def zero_absorbs(trial: Trial) -> None:
    """False: x * 0 is 0."""
    x = trial.tensor(())
    trial.same(x * 0, trial.filled((), 0))


@_myth("reciprocal", "div", "op.div", "mul")
def dividing_is_multiplying_by_the_reciprocal(trial: Trial) -> None:
    """False: x / c is x * (1 / c)."""
    x, c = (trial.tensor((), palettes.ordinary) for _ in range(2))
    trial.same(x * (1 / c), x / c)


@_myth("two_sums", "sum", "sum.order", "sum_along")
def two_axes_can_be_summed_in_turn(trial: Trial) -> None:
    """False: a sum over two axes is the sum of the rows' sums."""
    x = trial.tensor((2, 2), palettes.ordinary)
    trial.same(ops.sum(ops.sum_along(x, axis=1)), ops.sum(x))


@_myth("maximum_commutes", "maximum", "selection.ties")
def maximum_commutes(trial: Trial) -> None:
    """False: maximum(a, b) is maximum(b, a)."""
    a, b = (trial.tensor((), palettes.zeros) for _ in range(2))
    trial.same(ops.maximum(a, b), ops.maximum(b, a))


@_myth("not_less", "less", "op.less", "logical_not", "greater_equal")
def what_is_not_less_is_greater_or_equal(trial: Trial) -> None:
    """False: not (a < b) is a >= b."""
    a, b = (trial.tensor((), palettes.specials) for _ in range(2))
    trial.same(~(a < b), a >= b)


@_myth("where_guards", "where", "op.where", "less_equal", "sqrt", "grad")
def the_other_branch_never_reaches_the_gradient(trial: Trial) -> None:
    """False: where x is negative, the gradient of where(x <= 0, 0, sqrt(x)) is zero."""
    x = trial.tensor((), palettes.negative)
    y = ops.where(x <= 0, 0, ops.sqrt(x))
    trial.same(trial.grad(y, trial.filled((), 1, "g"), x), trial.filled((), 0))
