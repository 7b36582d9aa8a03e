"""A library's spelling of each op. One row both runs a step and prints it.

A row is an expression, written as the body of an f-string. Between braces stand the op's operands
and parameters, and whatever is worked out from their shapes. To run it the braces become brackets,
and to print it they are filled in. A row may also map conditions to such expressions.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from gradlaw.backends.arguments import Kernel, arguments_of, with_whole_literals
from gradlaw.backends.libraries import indices, operands
from gradlaw.spec import shapes
from gradlaw.spec.declaration import Op
from gradlaw.spec.formats import Format
from gradlaw.spec.ops import OPS
from gradlaw.spec.program import Program, Step
from gradlaw.spec.traits import AlongAxis

Row = str | Mapping[str, str]
OTHERWISE = "True"
_IN_BRACES = vars(shapes) | vars(indices) | vars(operands) | {"inf": math.inf}

OPERATORS: dict[str, Row] = {
    "add": "{a} + {b}",
    "sub": "{a} - {b}",
    "mul": "{a} * {b}",
    "div": "{a} / {b}",
    "pow": "{a} ** {b}",
    "neg": "-{x}",
    "matmul": "{a} @ {b}",
    "remainder": "{a} % {b}",
    "equal": "{a} == {b}",
    "not_equal": "{a} != {b}",
    "less": "{a} < {b}",
    "less_equal": "{a} <= {b}",
    "greater": "{a} > {b}",
    "greater_equal": "{a} >= {b}",
    "logical_and": "{a} & {b}",
    "logical_or": "{a} | {b}",
    "logical_not": "~{x}",
}
METHODS: dict[str, Row] = {
    **{op: f"{{x}}.{op}()" for op in ("abs", "sqrt", "exp", "log", "tanh", "sigmoid", "relu")},
    **{op: f"{{x}}.{op}({{axis}})" for op in ("softmax", "log_softmax", "logsumexp")},
    **{op: f"{{x}}.{op}()" for op in ("rsqrt", "exp2", "log2", "sin", "cos", "erf")},
    **{op: f"{{x}}.{op}()" for op in ("floor", "ceil", "trunc", "round", "sign", "isnan", "isinf")},
    **{op: f"{{x}}.{op}({{diagonal}})" for op in ("tril", "triu")},
    "cumsum": "{x}.cumsum({axis})",
    "prod_along": "{x}.prod({axis})",
    "variance_along": "{x}.var({axis}, correction={correction})",
    "sum": "{x}.sum()",
    "mean": "{x}.mean()",
    "sum_along": "{x}.sum({axis})",
    "mean_along": "{x}.mean({axis})",
    "broadcast_along": "{x}.unsqueeze({axis}).expand({insert_axis(x.shape, axis, extent)})",
    "broadcast_axes": "{x}.reshape({with_ones(x.shape, axes)}).expand({shape})",
    "reshape": "{x}.reshape({shape})",
    "permute": "{x}.permute({axes})",
    "flip": "{x}.flip({axis})",
    "squeeze": "{x}.squeeze({axis})",
    "unsqueeze": "{x}.unsqueeze({axis})",
}
"""For the libraries whose tensors have torch's methods."""


def declined(reason: str) -> str:
    """The row for what a library documents as outside its range."""
    return f'{{not_offered("{reason}")}}'


BOTH_OR_NEITHER = {
    "(weight is None) != (bias is None)": declined("a weight with no bias, or the reverse")
}
MASK_AND_CAUSAL = {"causal and mask is not None": declined("a mask together with causal")}
ONLY_HEADS = {"not are_heads(q, k, v)": declined("more than two batch axes, or a broadcast of one")}


def on_tensors(row: str, names: str, made: str) -> dict[str, str]:
    """For a function that takes no literal: `made` turns a NUMBER into a tensor LIKE another."""
    every, rows = names.split(), {}
    made = made.replace("LIKE", f"{{first_tensor({', '.join(every)})}}")
    for chosen in product((True, False), repeat=len(every)):
        literals = [name for name, is_chosen in zip(every, chosen, strict=True) if is_chosen]
        spelled = row
        for name in literals:
            spelled = spelled.replace(f"{{{name}}}", made.replace("NUMBER", f"{{{name}}}"))
        if len(literals) < len(every):
            rows[" and ".join(f"is_literal({name})" for name in literals) or OTHERWISE] = spelled
    return rows


@dataclass(frozen=True, repr=False)
class _Name:
    """A tensor, as a row sees it while it is printed."""

    name: str
    dtype: Format
    shape: shapes.Shape

    def __repr__(self) -> str:
        return self.name


class _Literal(float):
    def __repr__(self) -> str:
        return f"({float(self)})" if math.copysign(1, self) < 0 else str(float(self))


@dataclass(frozen=True)
class Table:
    imports: Mapping[str, str]
    """The statement that gives each name that the rows use."""
    tensor: str
    """How a snippet makes an input, of its flat `elements`, `dtype`, `shape` and `device`."""
    rows: Mapping[str, Row]
    tracked: str = ""
    """What follows that, if a gradient will be asked for."""
    vjp: str = ""
    """The function that differentiates, where there is no row for `grad`."""
    jvp: str = ""
    """That of forward mode, if there is one."""
    compilers: Mapping[str, str] = field(default_factory=dict)
    """The decorator of each variant that compiles."""
    words: str = "np.asarray({x}).view(np.uint{bits})"
    """How a snippet reads `x`: as a numpy array of unsigned integers of its `bits`."""
    forced: str = "np.asarray({x})"
    """What makes the library compute `x`, whatever its format."""
    bool_name: str = "bool"

    def named(self, dtype: str) -> str:
        return self.bool_name if dtype == "bool" else dtype

    def kernels(self, **modules: Any) -> dict[str, Kernel]:
        names = self._imported(modules)
        return {op: self._compiled(op, _to_run, names) for op in self.rows}

    def defined(self, name: str) -> Kernel:
        """`vjp` or `jvp`, as a snippet has it."""
        function: Kernel = eval(name, self._imported({}))
        return function

    def _imported(self, modules: Mapping[str, Any]) -> dict[str, Any]:
        names = {**_IN_BRACES, **modules}
        exec("\n".join(self.imports.values()), names)
        return names

    def spelled(self, program: Program, step: Step) -> str:
        named = {name: _Name(name, *program.signatures[name]) for name in step.names}
        whole = with_whole_literals(program, step, step.operands(named))
        again = {"again": step.out in program.differentiated} if step.op == "grad" else {}
        spell = self._compiled(step.op, lambda text: f"f'''{text}'''", dict(_IN_BRACES))
        printed = [_Literal(x) if isinstance(x, float) else x for x in whole]
        given, parameters = arguments_of(step, printed)
        return str(spell(*given, **parameters, **again))

    def _compiled(self, op: str, source: Callable[[str], str], names: dict[str, Any]) -> Kernel:
        """Only gradlaw's own rows are ever evaluated: nothing of a case or a file."""
        row, declared = self.rows[op], OPS[op]
        arguments = [f"{'*' * (declared.arity is None)}{x.name}" for x in declared.operands]
        arguments += ["again=True"] if op == "grad" else _named_arguments(declared, row)
        choices = {OTHERWISE: row} if isinstance(row, str) else row
        body = "".join(f"({source(text)}) if {when} else " for when, text in choices.items())
        body += "None"
        if issubclass(declared, AlongAxis) and re.search(r"\baxis\b(?!=)", _unpassed(row)):
            # The row computes with the axis itself, so the library would never see a wrong one.
            first = declared.operands[0].name + "[0]" * (declared.arity is None)
            count = f"len({first}.shape) + {declared.counted_axes(2) - 2}"
            body = f"(lambda axis: {body})(resolve_axis(axis, {count}))"
        function: Kernel = eval(f"lambda {', '.join(arguments)}: {body}", names)
        return function


def _named_arguments(op: type[Op], row: Row) -> list[str]:
    """A row takes what was added to its op only if it speaks of it."""
    defaults = op.defaults() | dict.fromkeys(operand.name for operand in op.optional)
    return [name for name in op.declared if name not in defaults] + [
        f"{name}={value!r}"
        for name, value in defaults.items()
        if name not in op.added or re.search(rf"\b{name}\b", str(row))
    ]


def _unpassed(row: Row) -> str:
    return str(row).replace("{axis}", "")


def _to_run(text: str) -> str:
    return re.sub(r"(\w+)\.\{(.*?)\}", r"getattr(\1, \2)", text).replace("{", "(").replace("}", ")")
