"""Writes docs/ops.md from the ops' declarations: `python docs/write_ops.py`."""

from dataclasses import MISSING, fields
from pathlib import Path

from gradlaw.spec.declaration import Composite, Op, Primitive, Reads
from gradlaw.spec.ops import OPS

INTRODUCTION = """\
# The ops

Each op is `gradlaw.<name>`, called with its operands and then its parameters. Its clause gives its
meaning, its errors and its derivative rule. The read set is what the tape keeps for a primitive's
rule: the operands `x`, or `a` and `b`, and the result `y`. A composite keeps what its parts keep.

`python docs/write_ops.py` writes this page from the declarations in `spec/ops/`.
"""
INTERNAL = """\
## Internal primitives

Rules and composites use these. A recorded program can hold them; no foreign backend is sent them.
"""
HEADER = "| op | operands | parameters | kind | read set | clause |\n|---|---|---|---|---|---|\n"


def read_set(op: type[Op]) -> str:
    if not issubclass(op, Primitive):
        return ""
    names = {Reads.FIRST: "x" if op.arity == 1 else "a", Reads.SECOND: "b", Reads.OUTPUT: "y"}
    return ", ".join(f"`{names[read]}`" for read in op.reads) or "nothing"


def row(op: type[Op]) -> str:
    parameters = [
        f"`{field.name}`" if field.default is MISSING else f"`{field.name}={field.default}`"
        for field in fields(op)
    ]
    cells = [
        f"`{op.name}`",
        str(op.arity or "1 or more"),
        ", ".join(parameters),
        "primitive" if issubclass(op, Primitive) else "composite",
        read_set(op),
        f"[`op.{op.name}`](../spec/ops.md#op{op.name})",
    ]
    return f"| {' | '.join(cells)} |\n"


def table(*, internal: bool) -> str:
    ops = [op for _, op in sorted(OPS.items()) if issubclass(op, Primitive | Composite)]
    return HEADER + "".join(row(op) for op in ops if op.internal == internal)


def page() -> str:
    return "\n".join([INTRODUCTION, table(internal=False), INTERNAL, table(internal=True)])


if __name__ == "__main__":
    Path(__file__).with_name("ops.md").write_text(page(), encoding="utf-8")
