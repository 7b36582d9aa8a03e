"""The Program: what the tape records, files store, backends run and the judge shrinks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from gradlaw.spec.declaration import Op
from gradlaw.spec.errors import BadCase, Refusal
from gradlaw.spec.formats import boolean, float64
from gradlaw.spec.operands import Role
from gradlaw.spec.ops import DERIVATIVES, OPS, Derivative, Grad
from gradlaw.spec.parameters import plain
from gradlaw.spec.rounding import word_of
from gradlaw.spec.shapes import Signature
from gradlaw.spec.words import Words

FORMAT_VERSION = 1
"""The number after `"gradlaw"` in cases, greetings, reports and profiles."""

T = TypeVar("T")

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
        if not op.takes_count(count):
            raise BadCase(f"{self.op} takes {op.operands_taken}, not {count}")
        if named < count and not (named and op.takes_literal):
            raise BadCase(f"{self.op}: a literal can only stand beside a tensor, in a binary op")

    def check(self, *operands: Signature | float) -> tuple[Op, Signature]:
        """The resolved op and the result's signature, or the named error."""
        self.check_arguments()
        op = self.declaration
        dtype = op.literal_format([x.dtype if isinstance(x, Signature) else None for x in operands])
        for number in (x for x in operands if not isinstance(x, Signature)):
            op.check_literal(dtype, number)
        return op.check([x if isinstance(x, Signature) else Signature(dtype, ()) for x in operands])

    @property
    def indices(self) -> list[Argument]:
        """The arguments that are indices."""
        pairs = zip(self.declaration.present, self.args, strict=False)
        return [arg for operand, arg in pairs if operand.role is Role.INDEX]

    def operands(self, values: Mapping[str, T]) -> list[T | float]:
        return [values[arg] if isinstance(arg, str) else arg for arg in self.args]

    def __str__(self) -> str:
        return f"{self.out} = {self.declaration.spell([str(arg) for arg in self.args])}"

    def to_json(self) -> dict[str, Any]:
        args: list[object] = [
            arg if isinstance(arg, str) else {"literal": float64.hex(word_of(float64, arg))}
            for arg in self.args
        ]
        params = {name: plain(value) for name, value in self.params.items() if name != "given"}
        if given := self.declaration.given:  # null stands for an operand that is left out
            args[-len(given) :] = self.declaration.options(args[-len(given) :])
            while args[-1] is None:
                args.pop()
        return {"out": self.out, "op": self.op, "args": args} | (
            {"params": params} if params else {}
        )


Rules = Mapping[type[Op], Callable[..., T]]
"""An interpretation: a rule for each op or trait. The first row that fits an op is its rule."""


def rule_for(op: Op, rules: Rules[T]) -> Callable[..., T]:
    return next(rule for trait, rule in rules.items() if isinstance(op, trait))


def walk(steps: Iterable[Step], values: dict[str, T], rules: Rules[T]) -> Iterator[Step]:
    """Defines each step's name as `rule(step, *operands)`, and then yields the step."""
    for step in steps:
        values[step.out] = rule_for(step.declaration, rules)(step, *step.operands(values))
        yield step


def interpret(steps: Iterable[Step], values: dict[str, T], rules: Rules[T]) -> dict[str, T]:
    """The whole walk. It adds to `values`, and gives them back."""
    deque(walk(steps, values, rules), maxlen=0)
    return values


def ancestors(steps: Sequence[Step], names: Iterable[str]) -> set[str]:
    """These names, and all that they are computed from."""
    needed = set(names)
    for step in reversed(steps):
        if step.out in needed:
            needed.update(step.names)
    return needed


class _Checked(NamedTuple):
    signatures: dict[str, Signature]
    resolved: list[Step]
    """Up to the first that is refused."""
    refusal: Refusal | None


@dataclass(frozen=True, repr=False)
class Program:
    """Named inputs, steps that each define one new name, and the names to read at the end."""

    inputs: Mapping[str, Words]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]

    @cached_property
    def _checked(self) -> _Checked:
        known = {name: Signature(x.dtype, x.shape) for name, x in self.inputs.items()}
        resolved = []

        def check(step: Step, *operands: Signature | float) -> Signature:
            op, signature = step.check(*operands)
            for name in step.indices if op.has_roles else ():
                if isinstance(name, str) and name in self.inputs:
                    op.check_indices(known[step.names[0]].shape, self.inputs[name].integers())
            resolved.append(Step.of(step.out, op, step.args))
            return signature

        try:
            return _Checked(interpret(self.steps, known, {Op: check}), resolved, None)
        except Refusal as refusal:
            return _Checked({}, resolved, refusal.with_traceback(None))

    @property
    def signatures(self) -> dict[str, Signature]:
        """The format and shape of every name. Raises the error of the first step refused."""
        if self._checked.refusal:
            raise self._checked.refusal
        return self._checked.signatures

    def refusal(self) -> Refusal | None:
        """The error that the spec gives for this program, if it gives one."""
        return self._checked.refusal

    @property
    def refused_step(self) -> Step | None:
        return self.steps[len(self._checked.resolved)] if self.refusal() else None

    def resolved(self, *, negative_axes: bool = False) -> "Program":
        """The program with no negative axes and every default filled in, as a backend gets it.

        From a step that is refused on, the axes stay as they are.
        """
        steps = [] if negative_axes else self._checked.resolved
        rest = (Step.of(step.out, step.declaration, step.args) for step in self.steps[len(steps) :])
        program = Program(self.inputs, (*steps, *rest), self.outputs)
        vars(program)["_checked"] = self._checked
        return program

    @cached_property
    def orders(self) -> dict[str, int]:
        """How many derivatives deep each value is."""
        rules: Rules[int] = {
            Derivative: lambda step, y, start, x: max(y + 1, start, x),
            Op: lambda step, *operands: max(x for x in operands if isinstance(x, int)),
        }
        return interpret(self.steps, dict.fromkeys(self.inputs, 0), rules)

    @property
    def differentiated(self) -> set[str]:
        """The names that some derivative passes through."""
        return self.ancestors(step.names[0] for step in self.steps if step.op in DERIVATIVES)

    @property
    def after_tangents(self) -> set[str]:
        """The names of the `jvp` steps, and of all that is computed from them."""
        found: set[str] = set()
        for step in self.steps:
            if step.op == "jvp" or not found.isdisjoint(step.names):
                found.add(step.out)
        return found

    def with_gradients(
        self, y: str, name: str, cotangent: Words, wanted: Mapping[str, str]
    ) -> "Program":
        """With a cotangent of this name, and under each name in `wanted` that value's gradient."""
        steps = [Step.of(out, Grad(), (y, name, x)) for out, x in wanted.items()]
        inputs = {**self.inputs, name: cotangent}
        return Program(inputs, (*self.steps, *steps), (*self.outputs, *wanted))

    def ancestors(self, names: Iterable[str]) -> set[str]:
        return ancestors(self.steps, names)

    def between(self, x: str, y: str) -> list[Step]:
        """The steps through which `y` depends on `x`."""
        needed, reached, path = self.ancestors([y]), {x}, []
        for step in self.steps:
            if step.out in needed and not reached.isdisjoint(step.names):
                reached.add(step.out)
                path.append(step)
        return path

    @cached_property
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
    dtype = words.dtype
    if not dtype.is_float:
        data: list[Any] = list(map(bool, words.buffer) if dtype is boolean else words.integers())
    else:  # all at once, which is ten times quicker than a word at a time
        digits = words.big_endian().hex(" ", dtype.bits // 8)
        data = f"0x{digits.replace(' ', ' 0x')}".split() if digits else []
    return {"dtype": dtype.name, "shape": list(words.shape), "data": data}
