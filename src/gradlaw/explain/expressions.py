"""From an expression to a Program. Only the kinds of node named here are read; nothing is run."""

import ast
from dataclasses import fields
from itertools import count

from gradlaw.engine.tracer import fresh
from gradlaw.explain.typed_values import OPERATORS, Source, Typed
from gradlaw.spec.errors import BadRequest, brief, unknown
from gradlaw.spec.families import PUBLIC_OPS
from gradlaw.spec.formats import Format
from gradlaw.spec.ops import OPS
from gradlaw.spec.program import Argument, Program, Step
from gradlaw.spec.words import Words


def parse_expression(text: str, values: dict[str, Typed], dtype: Format) -> Program:
    """The forward program. A number with no tensor beside it is added to `values`."""
    source = Source(text, "the expression")
    try:
        return _Builder(source, values, dtype).program()
    except RecursionError:
        raise source.too_deep() from None


class _Builder:
    def __init__(self, source: Source, values: dict[str, Typed], dtype: Format) -> None:
        self.source, self.values, self.dtype = source, values, dtype
        self.steps: list[Step] = []
        self.known = {name: name for name in values}
        self.taken = set(values) | {
            node.id
            for statement in source.statements
            for node in ast.walk(statement)
            if isinstance(node, ast.Name)
        }
        self.numbers = {"t": count(1), "c": count(1)}

    def program(self) -> Program:
        for statement in self.source.statements:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    if name in self.known:
                        raise self.source.refusal(statement, f"{name} already has a value")
                    result = self.known[name] = self.tensor(self.operand(value, name))
                case ast.Expr(value) if statement is self.source.statements[-1]:
                    name = fresh("z" if "y" in self.taken else "y", self.taken.__contains__)
                    result = self.tensor(self.operand(value, name))
                case _:
                    raise self.source.refusal(statement, "write NAME = ...; before one last result")
        inputs = {name: typed.words for name, typed in self.values.items()}
        return Program(inputs, tuple(self.steps), (result,))

    def new_name(self, prefix: str) -> str:
        return next(
            name for n in self.numbers[prefix] if (name := f"{prefix}{n}") not in self.taken
        )

    def tensor(self, operand: Argument) -> str:
        if isinstance(operand, str):
            return operand
        name = self.new_name("c")
        self.values[name] = Typed(Words.of_numbers(self.dtype, (), [operand]), [operand])
        return name

    def operand(self, node: ast.expr, out: str = "") -> Argument:
        if (number := self.source.number(node)) is not None:
            return number
        match node:
            case ast.Name(name) if name in self.known:
                return self.known[name]
            case ast.Name(name):
                raise BadRequest(
                    f'{brief(name)} has no value; give it one, as in "{name[:20]}=[1, 2]"'
                )
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.operand(operand, out)
            case ast.UnaryOp(ast.USub(), operand):
                return self.step(out, "neg", [operand], {})
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return self.step(out, OPERATORS[type(operator)], [left, right], {})
            case ast.BinOp(_, ast.BitXor(), _):
                raise self.source.refusal(node, "a power is written **")
            case ast.Call(ast.Name(name)):
                return self.call(out, name, node)
        raise self.source.refusal(
            node, "it is made of names, numbers, + - * / ** @, and ops such as sum_along(x, axis=0)"
        )

    def call(self, out: str, name: str, node: ast.Call) -> str:
        if name not in PUBLIC_OPS:
            raise BadRequest(unknown("op", name, PUBLIC_OPS))
        arity, given = OPS[name].arity, node.args
        operands, rest = given[: arity or len(given)], given[arity or len(given) :]
        if arity is None and given and isinstance(given[0], ast.List | ast.Tuple):
            operands, rest = given[0].elts, given[1:]
        declared = [field.name for field in fields(OPS[name])]
        named = [*zip(declared, rest, strict=False), *((k.arg, k.value) for k in node.keywords)]
        parameters = {key: self.parameter(value) for key, value in named if key}
        if len(parameters) != len(rest) + len(node.keywords):
            takes = ", ".join(declared) or "none"
            raise self.source.refusal(node, f"the parameters of {name} are, once each: {takes}")
        return self.step(out, name, operands, parameters)

    def parameter(self, node: ast.expr) -> object:
        match node:
            case ast.List(elements) | ast.Tuple(elements):
                return [self.parameter(element) for element in elements]
            case ast.Constant(int() | str() as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() as value)):
                return -value
            case ast.Name(name) if self.source.number(node) is None:
                return name
        return self.source.calculated(node)

    def step(self, out: str, op: str, nodes: list[ast.expr], parameters: dict[str, object]) -> str:
        declaration = OPS[op].build(parameters)
        # Beside a tensor, 2**24 is one literal, as in Python. Alone, 0.1 + 0.2 is the subject.
        numeric = [self.source.is_arithmetic(node) for node in nodes]
        args = [
            self.source.calculated(node) if is_numeric and not all(numeric) else self.operand(node)
            for node, is_numeric in zip(nodes, numeric, strict=True)
        ]
        if not (declaration.takes_literal and any(isinstance(arg, str) for arg in args)):
            args = [*map(self.tensor, args)]
        given = {name: declaration.parameters[name] for name in parameters}
        self.steps.append(Step(out or self.new_name("t"), op, tuple(args), given))
        self.steps[-1].check_arguments()
        return self.steps[-1].out
