"""A program in its library's own terms, with no gradlaw, to paste into a bug report."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gradlaw.backends.arguments import is_a_new_leaf
from gradlaw.backends.libraries.table import Table
from gradlaw.backends.loader import table_of
from gradlaw.laws.judge.distances import flat_words, is_nan
from gradlaw.reports.snippets.code import (
    NUMPYS_OWN,
    Calls,
    as_numbers,
    block,
    listed,
    quoted,
)
from gradlaw.spec.errors import Refusal
from gradlaw.spec.formats import Format
from gradlaw.spec.ops import DERIVATIVES
from gradlaw.spec.program import Program, Step
from gradlaw.spec.rounding import decimal
from gradlaw.spec.words import Words


class LibraryCalls(Calls):
    refusal = "Exception"

    def __init__(self, table: Table, backend: str, program: Program, saved: Path | None) -> None:
        library, _, variant = backend.partition(":")
        is_device = library == "torch" and variant not in ("", *table.compilers)
        self._table, self._device = table, f", device={quoted(variant)}" * is_device
        self._program = program = program.resolved(negative_axes=True)
        self.imports, self.setup = table.imports, []
        if saved:
            self.setup = block(
                f"with open({quoted(saved.as_posix())}) as file:",
                ['inputs = json.load(file)["inputs"]'],
            )
        for name, x in program.inputs.items():
            made = self._made(_loaded(name, x.dtype) if saved else _elements(x), x)
            is_tracked = x.dtype.is_float and bool(program.ops & DERIVATIVES)
            self.setup.append(f"{name} = {made}{table.tracked * is_tracked}")
        steps, self._outputs = list(program.steps), program.outputs
        self._refused = refused = program.refused_step
        if refused:
            # A step is spelled from its operands alone, and nothing follows the refused one.
            steps = steps[: steps.index(refused) + 1]
            self._program = Program(program.inputs, tuple(steps[:-1]), ())
            self._outputs = (refused.out,)
        compiler = table.compilers.get(variant)
        self.steps = self._compiled(compiler, steps) if compiler else self._lines(steps)

    def tensor(self, name: str) -> str:
        return name

    def words(self, name: str, dtype: Format) -> str:
        return self._table.words.format(x=name, bits=dtype.bits)

    def format(self, dtype: Format) -> str:
        alike = (name for name, x in self._program.inputs.items() if x.dtype is dtype)
        return f"{next(alike, None) or self._made('[0]', Words(dtype, (), b''))}.dtype"

    def forced(self) -> list[str]:
        if self._refused:  # its result has no format to be read in
            return [*self.steps, f"computed = {self._table.forced.format(x=self._refused.out)}"]
        formats = {name: x.dtype for name, x in self._program.signatures.items()}
        names = (name for name in self._outputs if name not in self._program.inputs)
        return [*self.steps, *(f"computed = {self.words(x, formats[x])}" for x in names)]

    def _made(self, elements: str, like: Words) -> str:
        dtype = self._table.named(like.dtype.name)
        fields = {"dtype": dtype, "shape": like.shape, "device": self._device}
        return self._table.tensor.format(elements=elements, **fields)

    def _lines(self, steps: Iterable[Step]) -> list[str]:
        table, program, lines = self._table, self._program, []
        for step in steps:
            if step.op in table.rows:
                tracked = table.tracked * (not self._refused and is_a_new_leaf(program, step))
                lines.append(f"{step.out} = {table.spelled(program, step)}{tracked}")
                continue
            y, seed, x = step.names
            lines += block(
                f"def {y}_of({x}):", [*self._lines(program.between(x, y)), f"return {y}"]
            )
            pulled = f"({step.out},) = {table.vjp}({y}_of, {x})[1]({seed})"
            pushed = f"{step.out} = {table.jvp}({y}_of, ({x},), ({seed},))[1]"
            lines.append(pushed if step.op == "jvp" else pulled)
        return lines

    def _compiled(self, compiler: str, steps: list[Step]) -> list[str]:
        """As in the adapters: `vjp` is compiled with the rest, and a tape is read afterwards."""
        inside = [step for step in steps if self._table.vjp or step.op != "grad"]
        rest = [step for step in steps if step not in inside]
        wanted = {*self._outputs, *(name for step in rest for name in step.names)}
        made = f"({''.join(f'{step.out}, ' for step in inside if step.out in wanted).strip()})"
        call = f"f({', '.join(self._program.inputs)})"
        function = block(f"def {call}:", [*self._lines(inside), f"return {made}"])
        return [compiler, *function, f"{made} = {call}", *self._lines(rest)]


def library_calls(backend: str, program: Program, saved: Path | None) -> LibraryCalls | None:
    """None without a table, or where the table cannot spell this program to the bit."""
    table = table_of(backend)
    if table is None or program.ops - {
        *table.rows,
        *["grad"] * bool(table.vjp),
        *["jvp"] * bool(table.jvp),
    }:
        return None
    # Any other format arrives by a conversion, which may rewrite a NaN.
    if any(x.dtype.name not in NUMPYS_OWN and _has_payload(x) for x in program.inputs.values()):
        return None
    with suppress(
        Refusal, ArithmeticError, LookupError, TypeError, ValueError, NotImplementedError
    ):
        return LibraryCalls(table, backend, program, saved)
    return None  # a row could not work out a shape, for a step that the spec refuses


def _has_payload(x: Words) -> bool:
    words = flat_words(x)
    return x.dtype.is_float and bool((is_nan(words, x.dtype) & (words != x.dtype.nan)).any())


def _elements(x: Words) -> str:
    if _has_payload(x):
        return as_numbers(f"np.array({listed(x, x.dtype.hex)}, np.uint{x.dtype.bits})", x.dtype)
    return listed(x, lambda word: decimal(x.dtype, word).replace("NaN", "nan"))


def _loaded(name: str, dtype: Format) -> str:
    if not dtype.is_float:
        return f'inputs[{quoted(name)}]["data"]'
    words = f'[int(word, 16) for word in inputs[{quoted(name)}]["data"]]'
    return as_numbers(f"np.array({words}, np.uint{dtype.bits})", dtype)
