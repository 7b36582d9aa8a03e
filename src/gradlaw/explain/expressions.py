"""From an expression to a Program. Only the kinds of node named here are read; nothing is run."""

import ast
from collections.abc import Sequence
from itertools import count

from gradlaw.engine.tape import Unread
from gradlaw.engine.tracer import fresh
from gradlaw.explain.typed_values import ARITHMETIC, Source, Typed, parse_value
from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import BadRequest, brief, unknown
from gradlaw.spec.families import PUBLIC_OPS
from gradlaw.spec.formats import Format, boolean, int64
from gradlaw.spec.operands import Role
from gradlaw.spec.ops import OPS, Matmul
from gradlaw.spec.program import Argument, Program, Step
from gradlaw.spec.shapes import Signature

_OPERATORS: dict[type[ast.AST], str] = {
    **ARITHMETIC,
    ast.MatMult: "matmul",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.USub: "neg",
    ast.Invert: "logical_not",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_OPS = [*PUBLIC_OPS, "detach"]
_MASKS = "masks are joined by &, | and ~, with each comparison in brackets: (0 < x) & (x < 1)"


def parse_expression(text: str, values: dict[str, Typed], dtype: Format) -> Program:
    """The forward program. A number with no tensor beside it is added to `values`."""
    source = Source(text, "the expression")
    try:
        return _Builder(source, values, dtype).program()
    except RecursionError:
        raise source.too_deep() from None


class _Operand(Unread):
    """An argument of a call, while the op sorts its operands from its parameters."""

    def __init__(self, node: ast.expr) -> None:
        self.node = node

    def __repr__(self) -> str:
        return f"the tensor {ast.unparse(self.node)}"


class _Builder:
    def __init__(self, source: Source, values: dict[str, Typed], dtype: Format) -> None:
        self.source, self.values, self.dtype = source, values, dtype
        self.steps: list[Step] = []
        self.computed: dict[str, Signature] = {}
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
                    result = self.known[name] = self.tensor(value, name)
                case ast.Expr(value) if statement is self.source.statements[-1]:
                    name = fresh("z" if "y" in self.taken else "y", self.taken.__contains__)
                    result = self.tensor(value, name)
                case _:
                    raise self.source.refusal(statement, "write NAME = ...; before one last result")
        inputs = {name: typed.words for name, typed in self.values.items()}
        return Program(inputs, tuple(self.steps), (result,))

    def new_name(self, prefix: str) -> str:
        return next(
            name for n in self.numbers[prefix] if (name := f"{prefix}{n}") not in self.taken
        )

    def signature(self, name: str) -> Signature:
        if name in self.computed:
            return self.computed[name]
        return Signature(self.values[name].words.dtype, self.values[name].words.shape)

    def is_constant(self, node: ast.expr) -> bool:
        is_listed = isinstance(node, ast.List | ast.Tuple) or self.source.truth(node) is not None
        return is_listed or self.source.number(node) is not None

    def constant(self, node: ast.expr, dtype: Format) -> str:
        name = self.new_name("c")
        self.values[name] = self.source.tensor(node, dtype)
        return name

    def tensor(self, node: ast.expr, out: str = "") -> str:
        if self.is_constant(node):
            return self.constant(node, boolean if self.source.is_a_mask(node) else self.dtype)
        match node:
            case ast.Name(name) if name in self.known:
                return self.known[name]
            case ast.Name(name):
                raise BadRequest(
                    f'{brief(name)} has no value; give it one, as in "{name[:20]}=[1, 2]"'
                )
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.tensor(operand, out)
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return self.step(out, OPS[_OPERATORS[type(sign)]](), [operand])
            case ast.BinOp(a, sign, b) if type(sign) in _OPERATORS:
                return self.step(out, OPS[_OPERATORS[type(sign)]](), [a, b])
            case ast.Compare(a, [relation], [b]) if type(relation) in _OPERATORS:
                return self.step(out, OPS[_OPERATORS[type(relation)]](), [a, b])
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                raise self.source.refusal(node, _MASKS)
            case ast.BinOp(_, ast.BitXor(), _):
                raise self.source.refusal(node, "a power is written **")
            case ast.Subscript():
                raise self.source.refusal(node, "write take(x, [0], axis=0), or narrow(...)")
            case ast.Call(ast.Name(name)):
                return self.call(out, name, node)
        raise self.source.refusal(
            node,
            "it is made of names, numbers, + - * / ** @ %, comparisons, & | ~, and ops such as"
            " sum_along(x, axis=0)",
        )

    def call(self, out: str, name: str, node: ast.Call) -> str:
        along = f"{name}_along"
        if name not in _OPS:
            raise BadRequest(unknown("op", name, [along] if along in _OPS else _OPS))
        op, given = OPS[name], node.args
        has_axis = any(k.arg == "axis" for k in node.keywords)
        if has_axis and along in _OPS and "axis" not in op.declared:
            raise self.source.refusal(node, f"write {along}(x, axis=0)")
        if op.arity is None and not (given and isinstance(given[0], ast.List | ast.Tuple)):
            given = [ast.List(given)]
        names = [*op.positional()[: len(given)], *(k.arg for k in node.keywords if k.arg)]
        if len(set(names)) != len(given) + len(node.keywords):
            takes = ", ".join(dict.fromkeys([*op.positional(), *op.added]))
            raise self.source.refusal(node, f"the arguments of {name} are, once each: {takes}")
        nodes = dict(zip(names, [*given, *(k.value for k in node.keywords)], strict=True))
        bound, operands = op.from_named(
            {key: self.argument(op, key, x) for key, x in nodes.items()}
        )
        return self.step(out, bound, [operand.node for operand in operands])

    def argument(self, op: type[Op], name: str, node: ast.expr) -> object:
        is_operand = any(name == operand.name for operand in op.operands + op.optional)
        match node:
            case ast.Constant(None) if all(name != operand.name for operand in op.operands):
                return None
            case ast.List(parts) | ast.Tuple(parts) if is_operand and op.arity is None:
                return [*map(_Operand, parts)]
            case ast.Name(known) if known in self.known:
                return _Operand(node)
            case ast.Call(ast.Name(called)) if called in _OPS:
                return _Operand(node)
        return _Operand(node) if is_operand else self.parameter(node)

    def parameter(self, node: ast.expr) -> object:
        if (truth := self.source.truth(node)) is not None:
            return truth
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

    def step(self, out: str, op: Op, nodes: Sequence[ast.expr]) -> str:
        args = self.arguments(op, nodes)
        step = Step.of(out or self.new_name("t"), op, tuple(args))
        operands = [self.signature(arg) if isinstance(arg, str) else arg for arg in args]
        is_vector = (isinstance(x, Signature) and len(x.shape) == 1 for x in operands)
        if isinstance(op, Matmul) and any(is_vector):
            raise BadRequest("here @ takes matrices; write sum(a * b), or unsqueeze(v, axis=1)")
        _, self.computed[step.out] = step.check(*operands)
        self.steps.append(step)
        return step.out

    def arguments(self, op: Op, nodes: Sequence[ast.expr]) -> list[Argument]:
        """The tensors are found first, since the constants take their format."""
        roles = [x.role for x in op.present] if op.has_roles else [Role.NUMBER] * len(nodes)
        # Beside a tensor, 2**24 is one literal, as in Python. Alone, 0.1 + 0.2 is the subject.
        is_alone = all(map(self.source.is_arithmetic, nodes))
        names = [
            None
            if self.is_constant(node) or (not is_alone and self.source.is_arithmetic(node))
            else self.tensor(node)
            for node in nodes
        ]
        numbers = [name for name, role in zip(names, roles, strict=True) if name and not role]
        beside = self.signature(numbers[0]).dtype if numbers else self.dtype
        args: list[Argument] = []
        for node, name, role in zip(nodes, names, roles, strict=True):
            if role is Role.INDEX:
                args.append(self.as_indices(name) if name else self.constant(node, int64))
            elif name:
                args.append(name)
            elif self.source.is_a_mask(node) and (role or not numbers):
                args.append(self.constant(node, boolean))
            elif op.takes_literal and numbers and not role:
                args.append(self.literal(node, beside))
            else:
                args.append(self.constant(node, beside))
        return args

    def literal(self, node: ast.expr, beside: Format) -> Argument:
        """A list, and an integer that no float64 holds, are constants."""
        if isinstance(node, ast.List | ast.Tuple):
            return self.constant(node, beside)
        number = self.source.element(node, beside)
        is_held = beside.is_float or float(number) == number
        return float(number) if is_held else self.constant(node, beside)

    def as_indices(self, name: str) -> str:
        """A value that was typed with no format is int64, if its first use is as indices."""
        typed = self.values.get(name)
        is_unused = all(name not in step.args for step in self.steps)
        if typed and typed.text and typed.words.dtype.is_float and is_unused:
            self.values[name] = parse_value(typed.text, int64, f"the value of {name}")
        return name
