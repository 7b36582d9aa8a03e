"""Expressions as a reader would write them: for one element, and for a whole tensor."""

from dataclasses import dataclass

from gradlaw.explain.scalars import Aligned, Choice, Constant, Decision, Pick, Role, Scalar
from gradlaw.explain.trace import Element, Stage, Traced
from gradlaw.reports.tensors import spelled
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import brief
from gradlaw.spec.formats import Format, float64
from gradlaw.spec.parameters import plain
from gradlaw.spec.program import Step
from gradlaw.spec.rounding import decimal, holds, word_of

SIGNS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "pow": "**",
    "matmul": "@",
    "remainder": "%",
    "logical_and": "&",
    "logical_or": "|",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}

_PASSED_OVER = ("select", "where", "take")
_TERMS_SPELLED = 8
_LONGEST_UNNAMED = 48
_DEEPEST = 40
_MOST_DEFINITIONS = 6


def call(op: str, operands: list[str]) -> str:
    if op in SIGNS:
        left, right = operands
        left = f"({left})" if op == "pow" and left.startswith("-") else left
        return f"{left} {SIGNS[op]} {right}"
    if op == "neg":
        return f"-({operands[0]})" if operands[0][:1] in "-0123456789" else f"-{operands[0]}"
    return f"~{operands[0]}" if op == "logical_not" else f"{op}({', '.join(operands)})"


def applied(op: Op, operands: list[str]) -> str:
    """An op as it would be written, with no parameter that has its default value."""
    first, defaults = len(operands) - len(op.given), op.defaults()
    options = [f"{name}={x}" for name, x in zip(op.given, operands[first:], strict=True)]
    named = [
        f"{name}={value if isinstance(value, Format) else brief(plain(value))}"
        for name, value in op.parameters.items()
        if name in op.declared and (name not in defaults or value != defaults[name])
    ]
    return call(op.name, [*operands[:first], *options, *named])


def title_of(step: Step, literals: Format = float64) -> str:
    """`literals` is the format that stands beside them."""
    args = [
        str(arg)
        if isinstance(arg, str) or literals.is_float or not holds(literals, arg)
        else decimal(literals, word_of(literals, arg))
        for arg in step.args
    ]
    return f"{step.out} = {applied(step.declaration, args)}"


def operation(scalar: Scalar, operands: list[str]) -> str:
    return call(str(scalar.dtype) if scalar.op == "cast" else scalar.op, operands)


def is_widening(scalar: Scalar) -> bool:
    """Whether it is the cast into a sum's accumulator, which changes no value."""
    is_cast = scalar.op == "cast" and scalar.dtype.is_float
    return is_cast and scalar.dtype is scalar.operands[0].dtype.accumulator


@dataclass(frozen=True)
class View:
    """One stage as it is shown: its composite closed, or opened into primitives."""

    stage: Stage
    opened: bool = False

    def has_name(self, scalar: Scalar) -> bool:
        """Whether it is an element of a tensor that the reader sees."""
        return isinstance(scalar, Element) and (self.opened or scalar.value.is_result)

    def looks_into(self, scalar: Scalar) -> bool:
        if not isinstance(scalar, Element):
            return True
        return scalar.value.stage is self.stage and not self.has_name(scalar)

    def origin(self, scalar: Scalar) -> Scalar:
        """Where the word comes from, past every move and choice that the reader does not see."""
        holder = None
        while not (self.has_name(scalar) or isinstance(scalar, Constant)):
            if isinstance(scalar, Element):
                holder = scalar
            elif not (isinstance(scalar, Choice | Pick) or is_widening(scalar)):
                return holder or scalar
            (scalar,) = scalar.carried
        return scalar

    def label(self, scalar: Scalar) -> str:
        """Its name if it has one, and else its value."""
        origin = self.origin(scalar)
        return origin.name if isinstance(origin, Element) else str(scalar)

    def with_value(self, scalar: Scalar) -> str:
        origin = self.origin(scalar)
        return f"{origin.name} ({scalar})" if isinstance(origin, Element) else str(scalar)

    def added_to_filler(self, scalar: Scalar, *roles: Role) -> Scalar | None:
        """The other term, if this adds it to a zero of such a role and leaves it unchanged."""
        if scalar.op == "add":
            for filler, term in (scalar.operands, reversed(scalar.operands)):
                if term.word == scalar.word and self.filler_role(filler) in roles:
                    return term
        return None

    def filler_role(self, scalar: Scalar) -> Role | None:
        """The role of a constant +0.0, or of a total of nothing but padding."""
        while not (scalar.word or isinstance(scalar, Constant | Choice) or self.has_name(scalar)):
            if scalar.op == "add":
                if self.filler_role(scalar.operands[1]) is not Role.PADDING:
                    return None
            elif scalar.op != "element":
                return None
            scalar = scalar.operands[0]
        return scalar.role if isinstance(scalar, Constant) and not scalar.word else None


class Formula:
    """The expression for one element. Long parts are named, and defined after it."""

    def __init__(self, element: Element, view: View) -> None:
        self._view = view
        self._spelled: dict[Scalar, tuple[str, bool]] = {}
        self._definitions: list[str] = []
        text, _ = self._text(element.source, 0, is_whole=True)
        self.lines = [f"{element.name} = {text}", *self._definitions[::-1][:_MOST_DEFINITIONS]]

    def _operand(self, scalar: Scalar, depth: int, *, bracketed: bool) -> str:
        if scalar not in self._spelled:
            self._spelled[scalar] = self._text(scalar, depth + 1)
        text, is_infix = self._spelled[scalar]
        return f"({text})" if is_infix and bracketed else text

    def _text(self, scalar: Scalar, depth: int, *, is_whole: bool = False) -> tuple[str, bool]:
        """The text, and whether it needs brackets to stand beside an operator."""
        view, holder = self._view, None
        while True:
            if isinstance(scalar, Element):
                if not view.looks_into(scalar) or depth > _DEEPEST:
                    return view.label(scalar), False
                holder, scalar = scalar, scalar.source
            elif scalar.op in _PASSED_OVER or (is_widening(scalar) and not is_whole):
                (scalar,) = scalar.carried
            elif term := view.added_to_filler(scalar, Role.PADDING):
                scalar = term
            else:
                break
        if isinstance(scalar, Constant) or scalar.op == "winner":
            return str(scalar), False
        text = self._computed(scalar, depth)
        if holder and not is_whole and len(text) > _LONGEST_UNNAMED:
            self._definitions.append(f"where {holder.name} = {text}")
            return holder.name, False
        return text, scalar.op in SIGNS

    def _computed(self, scalar: Scalar, depth: int) -> str:
        is_infix = scalar.op in SIGNS

        def inner(operand: Scalar) -> str:
            return self._operand(operand, depth, bracketed=is_infix or scalar.op == "neg")

        if isinstance(scalar, Aligned):
            length, factors = scalar.unit.length, list[Scalar]()
            while isinstance(scalar, Aligned):
                factors[:0], scalar = scalar.operands[:-1], scalar.operands[-1]
            pairs = range(0, len(factors), 2)
            ends = [
                f"{inner(factors[at])} * {inner(factors[at + 1])}" for at in sorted({0, pairs[-1]})
            ]
            products = (" + ... + " if len(pairs) > 2 else " + ").join(ends)
            return f"{products} + {inner(scalar)}, in blocks of {length}"
        if isinstance(scalar, Decision) and len(scalar.operands) > _TERMS_SPELLED:
            return operation(scalar, [inner(scalar.operands[0]), "...", inner(scalar.operands[-1])])
        if len(scalar.operands) != 2 and not isinstance(scalar, Choice):
            return operation(scalar, [*map(inner, scalar.operands)])
        first, later = scalar, []
        while first.op == scalar.op:  # a fold is one chain of operations, with no tensor between
            later.append(first.operands[1])
            first = first.operands[0]
        terms: list[Scalar | None] = [*reversed(later)]
        if len(terms) > _TERMS_SPELLED:
            terms[2:-1] = [None]
        text = inner(first)
        for count, term in enumerate(terms):
            left = f"({text})" if is_infix and count else text
            text = call(scalar.op, [left, inner(term) if term else "..."])
        return text


def definition(value: Traced) -> str:
    """The primitive that made a tensor."""
    if value.stage.is_input:
        return value.name
    if value.op is None:
        return f"{value.name} = {value.elements[0] if value.is_literal else spelled(value.words)}"
    operands = [operand.name for operand in value.operands]
    return f"{value.name} = {operands[0] if value.is_handed_on else applied(value.op, operands)}"


def literal_of(value: Traced) -> str | None:
    """The number, if the value is a literal or its implicit broadcast."""
    leaf = value.operands[0] if value.is_implicit else value
    return str(leaf.elements[0]) if leaf.is_literal else None


def inlined(whole: Traced) -> str:
    """A rule's contribution or an accumulation, as one expression."""

    def text(value: Traced, *, bracketed: bool = False) -> str:
        if number := literal_of(value):
            return number
        is_part = value is whole or (value.rule is whole.rule and value.gradient_of is None)
        if value.op is None or not is_part:
            return value.name
        if value.is_implicit or value.is_handed_on:
            return text(value.operands[0], bracketed=bracketed)
        is_infix = value.op.name in SIGNS
        inner = [text(x, bracketed=is_infix or value.op.name == "neg") for x in value.operands]
        return (
            f"({applied(value.op, inner)})" if bracketed and is_infix else applied(value.op, inner)
        )

    return f"{whole.name} = {text(whole)}"
