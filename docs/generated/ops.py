"""What follows from the ops' declarations: the tables of the spec, and the schemas."""

import json
import re
from dataclasses import MISSING
from pathlib import Path

from gradlaw.spec import traits
from gradlaw.spec.clauses import page_of
from gradlaw.spec.conventions import BUDGETED, CONVENTIONS, COSTLY
from gradlaw.spec.declaration import Op, Primitive, Reads
from gradlaw.spec.families import FORWARD_OPS, PUBLIC_OPS
from gradlaw.spec.formats import FORMATS
from gradlaw.spec.ops import OPS

ROOT = Path(__file__).parents[2]
INTRODUCTION = """\
# The ops

Each op is `gradlaw.<name>`, called with its operands and then its parameters. Its clause gives its
meaning, its errors and its derivative rule. Axes of one name have one extent, and `...` stands for
any number of axes. The traits, which `spec/traits.py` defines, decide which laws and conventions
apply. The read set is what the tape keeps for a primitive's rule: the operands `x`, or `a` and `b`,
and the result `y`. A composite keeps what its parts keep.

`make docs` writes this page from the declarations in `spec/ops/`.
"""
INTERNAL = """\
## Internal primitives

Rules and composites use these. A recorded program can hold them; no foreign backend is sent them.
`detach` is also `gradlaw.detach`.
"""
COLUMNS = ["op", "operands", "parameters", "kind", "traits", "read set"]


def table(columns: list[str], rows: list[list[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def parameters(op: type[Op]) -> str:
    return ", ".join(
        f"`{name}`" if field.default is MISSING else f"`{name}={field.default}`"
        for name, field in op.declared.items()
    )


def read_set(op: type[Op]) -> str:
    if not issubclass(op, Primitive):
        return ""
    names = {Reads.FIRST: "x" if op.arity == 1 else "a", Reads.SECOND: "b", Reads.OUTPUT: "y"}
    return ", ".join(f"`{names[read]}`" for read in op.reads) or "nothing"


def row(op: type[Op]) -> list[str]:
    return [
        f"[`{op.name}`]({page_of(f'op.{op.name}')}#op{op.name})",
        f"`{op.takes}`",
        parameters(op),
        "primitive" if issubclass(op, Primitive) else "composite",
        ", ".join(base.__name__ for base in op.__mro__ if base.__module__ == traits.__name__),
        read_set(op),
    ]


def page() -> str:
    ops = [op for name, op in sorted(OPS.items()) if name not in ("grad", "jvp")]
    public, internal = ([row(op) for op in ops if op.internal == x] for x in (False, True))
    return "\n".join([INTRODUCTION, table(COLUMNS, public), INTERNAL, table(COLUMNS, internal)])


def signatures() -> str:
    alike: dict[tuple[str, str], list[str]] = {}
    for op in map(OPS.get, PUBLIC_OPS):
        names = [x.name + "?" * x.is_optional for x in op.operands + op.optional]
        operands = ", ".join(names) if op.arity else "one or more"
        alike.setdefault((operands, parameters(op)), []).append(f"`{op.name}`")
    rows = [[", ".join(names), *signature] for signature, names in sorted(alike.items())]
    return table(["ops", "operands", "parameters, with their defaults"], rows)


def conventions() -> str:
    def listed(ops: tuple[str, ...]) -> str:
        rest = [op for op in FORWARD_OPS if op not in ops]
        return (
            ", ".join(ops) if len(rest) > len(ops) else f"all{' but ' * any(rest)}{', '.join(rest)}"
        )

    rows = [
        [
            f"`{name}`",
            ", ".join(value + r"\*" * (value in each.binding) for value in each.values[:4])
            + ", ..." * (len(each.values) > 4),
            "warning" if name in COSTLY else "note",
            "all" if each.formats == (*FORMATS.values(),) else ", ".join(map(str, each.formats)),
            listed(each.ops),
        ]
        for name, each in CONVENTIONS.items()
    ]
    return table(["convention", "values", "price", "formats", "ops"], rows)


def with_part(name: str, pattern: str, part: str) -> dict[str, str]:
    text, count = re.subn(pattern, lambda _: part, (ROOT / name).read_text(encoding="utf-8"))
    assert count == 1, name
    return {name: text}


def files() -> dict[str, str]:
    written = {"spec/index.md": page()}
    written |= with_part("spec/ops.md", r"\| ops \| operands .*\n(\|.*\n)+", signatures())
    written |= with_part("spec/conventions.md", r"\| convention \| .*\n(\|.*\n)+", conventions())
    for schema in ("profile", "report", "lock", "sweep"):
        functions = r'(?<="propertyNames": \{"enum": )\[.*"sqrt".*\]'
        name = f"src/gradlaw/schemas/{schema}.schema.json"
        written |= with_part(name, functions, json.dumps(BUDGETED))
    return written
