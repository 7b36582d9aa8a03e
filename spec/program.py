"""The Program: what the tape records, files store, backends run and the judge shrinks."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import BadCase, Refusal
from gradlaw.spec.formats import float64
from gradlaw.spec.ops import OPS
from gradlaw.spec.parameters import plain
from gradlaw.spec.rounding import word_of
from gradlaw.spec.shapes import Signature
from gradlaw.spec.words import Words

FORMAT_VERSION = 1
"""The number after `"gradlaw"` in cases, greetings, reports and profiles."""

Argument = str | float
"""The name of an earlier value, or a literal."""


@dataclass(frozen=True)
class Step:
    """`out = op(*args, **params)`."""

    out: str
    op: str
    args: tuple[Argument, ...]
    params: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(out: str, op: Op, args: tuple[Argument, ...]) -> "Step":
        step = Step(out, op.name, args, op.parameters)
        vars(step)["declaration"] = op  # spares checking long lists of indices again
        return step

    @cached_property
    def declaration(self) -> Op:
        return OPS[self.op].build(self.params)

    @property
    def names(self) -> list[str]:
        """The arguments that are not literals."""
        return [arg for arg in self.args if isinstance(arg, str)]

    def check_arguments(self) -> None:
        op, count, named = self.declaration, len(self.args), len(self.names)
        if not count or op.arity not in (None, count):
            raise BadCase(f"{self.op} takes {op.arity or 'one or more'} operands, not {count}")
        if named < count and not (named and op.takes_literal):
            raise BadCase(f"{self.op}: a literal can only stand beside a tensor, in a binary op")

    def check(self, known: Mapping[str, Signature]) -> tuple[Op, Signature]:
        """The resolved op and the result's signature, or the named error."""
        self.check_arguments()
        names = self.names
        return self.declaration.check(
            [
                known[arg] if isinstance(arg, str) else Signature(known[names[0]].dtype, ())
                for arg in self.args
            ]
        )

    def __str__(self) -> str:
        return f"{self.out} = {self.declaration.spell([str(arg) for arg in self.args])}"

    def to_json(self) -> dict[str, Any]:
        args = [
            arg if isinstance(arg, str) else {"literal": float64.hex(word_of(float64, arg))}
            for arg in self.args
        ]
        params = {name: plain(value) for name, value in self.params.items()}
        return {"out": self.out, "op": self.op, "args": args} | (
            {"params": params} if params else {}
        )


@dataclass(frozen=True, repr=False)
class Program:
    """Named inputs, steps that each define one new name, and the names to read at the end."""

    inputs: Mapping[str, Words]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        """The format and shape of every name. Raises the error of the first step refused."""
        known = self._input_signatures()
        for step in self.steps:
            known[step.out] = step.check(known)[1]
        return known

    def resolved(self) -> "Program":
        """The program with no negative axes and every default filled in, as a backend gets it.

        From a step that is refused on, the steps stay as they are.
        """
        known = self._input_signatures()
        steps = [Step.of(step.out, step.declaration, step.args) for step in self.steps]
        with suppress(Refusal):
            for index, step in enumerate(steps):
                op, known[step.out] = step.check(known)
                steps[index] = Step.of(step.out, op, step.args)
        return Program(self.inputs, tuple(steps), self.outputs)

    def _input_signatures(self) -> dict[str, Signature]:
        return {name: Signature(x.dtype, x.shape) for name, x in self.inputs.items()}

    def refusal(self) -> Refusal | None:
        """The error that the spec gives for this program, if it gives one."""
        try:
            self.signatures  # noqa: B018
        except Refusal as refusal:
            return refusal
        return None

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """These names, and all that they are computed from."""
        needed = set(names)
        for step in reversed(self.steps):
            if step.out in needed:
                needed.update(step.names)
        return needed

    def between(self, x: str, y: str) -> list[Step]:
        """The steps through which `y` depends on `x`."""
        needed, reached, path = self.ancestors([y]), {x}, []
        for step in self.steps:
            if step.out in needed and not reached.isdisjoint(step.names):
                reached.add(step.out)
                path.append(step)
        return path

    @property
    def ops(self) -> set[str]:
        return {step.op for step in self.steps}

    def __repr__(self) -> str:
        lines = [f"{name} = {words!r}" for name, words in self.inputs.items()]
        return "\n".join([*lines, *map(str, self.steps), f"return {', '.join(self.outputs)}"])

    def to_json(self, tensor: "TensorWriter | None" = None) -> dict[str, Any]:
        """The program as a case, ready for `json.dump`."""
        write = tensor or tensor_json
        return {
            "gradlaw": FORMAT_VERSION,
            "inputs": {name: write(words) for name, words in self.inputs.items()},
            "steps": [step.to_json() for step in self.steps],
            "outputs": list(self.outputs),
        }


TensorWriter = Callable[[Words], dict[str, Any]]


def tensor_json(words: Words) -> dict[str, Any]:
    spell = f"0x{{:0{words.dtype.bits // 4}x}}".format
    data = list(map(spell, words.unpack()))
    return {"dtype": words.dtype.name, "shape": list(words.shape), "data": data}
