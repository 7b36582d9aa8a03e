"""What every backend offers, and how one can fail."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

from gradlaw.files.fields import member, require_version, typed, within
from gradlaw.spec.cases import NotOffered, Outputs, Reply
from gradlaw.spec.errors import BadCase, GradlawError, unknown
from gradlaw.spec.families import EXTRAS
from gradlaw.spec.formats import Format, format_named
from gradlaw.spec.ops import OPS, Cast
from gradlaw.spec.program import FORMAT_VERSION, Program
from gradlaw.spec.words import Words


@dataclass(frozen=True)
class Greeting:
    """What a backend says of itself: the first line of the process protocol."""

    name: str
    dtypes: tuple[Format, ...]
    ops: frozenset[str]
    version: str = ""
    device: str = ""
    compiles: bool = False
    """A new shape is slow, so the backend gets few shapes and many values for each."""
    negative_axes: bool = False
    """Whether it takes an axis that counts from the end."""
    kinds: tuple[Format, ...] = ()
    """On the wire, they stand among the `dtypes`."""
    extras: frozenset[str] = frozenset()
    """The added operands and parameters that it takes, such as `conv2d.groups`."""

    def to_json(self) -> dict[str, Any]:
        optional: dict[str, object] = {
            "version": self.version,
            "device": self.device,
            "compiles": self.compiles,
        }
        optional |= {"negative_axes": self.negative_axes, "extras": sorted(self.extras)}
        return {
            "gradlaw": FORMAT_VERSION,
            "name": self.name,
            "dtypes": [dtype.name for dtype in self.dtypes + self.kinds],
            "ops": sorted(self.ops),
        } | {name: value for name, value in optional.items() if value}

    @staticmethod
    def read(document: object) -> "Greeting":
        fields = typed(document, dict)
        require_version(fields)
        formats, ops = member(fields, "dtypes", list), member(fields, "ops", list)
        with within("dtypes"):
            dtypes = tuple(dict.fromkeys(map(format_named, formats)))
        with within("ops"):
            for op in ops:
                if typed(op, str) not in OPS:
                    raise BadCase(unknown("op", op, OPS))
        extras = member(fields, "extras", list, [])
        with within("extras"):
            for extra in extras:
                if typed(extra, str) not in EXTRAS:
                    raise BadCase(unknown("extra", extra, EXTRAS))
        return Greeting(
            member(fields, "name", str),
            tuple(dtype for dtype in dtypes if dtype.is_float),
            frozenset(ops),
            str(fields.get("version") or ""),
            str(fields.get("device") or ""),
            member(fields, "compiles", bool, False),
            member(fields, "negative_axes", bool, False),
            tuple(dtype for dtype in dtypes if not dtype.is_float),
            frozenset(extras),
        )

    def lacks(self, program: Program) -> NotOffered | None:
        """What the program needs and the backend does not list."""
        ops = [step.declaration for step in program.steps]
        extras = {extra for op in ops if op.added for extra in op.extras}
        if missing := program.ops - self.ops or extras - self.extras:
            return NotOffered(f"the backend does not list {', '.join(sorted(missing))}")
        formats = {x.dtype for x in program.inputs.values()}
        formats |= {op.dtype for op in ops if isinstance(op, Cast)}
        formats |= {op.gives for op in ops if op.gives}
        if not program.refusal():  # a mask may choose between two literals, which are float64
            formats |= {x.dtype for x in program.signatures.values()}
        if unlisted := formats - {*self.dtypes, *self.kinds}:
            return NotOffered(f"the backend does not list {', '.join(sorted(map(str, unlisted)))}")
        return None


class BackendFailure(GradlawError):
    """The backend crashed, hung or garbled its reply."""

    def __init__(self, cause: str, stderr: str = "", *, hung: bool = False) -> None:
        super().__init__(cause)
        self.cause, self.stderr, self.hung = cause, stderr, hung


class Backend(ABC):
    greeting: Greeting
    is_ours = False
    """One of gradlaw's own implementations: it is held to the exact words and error names."""
    timeout: float | None = None
    """Seconds for one case, where the backend can be stopped."""

    @abstractmethod
    def answer(self, program: Program) -> Reply:
        """The reply to a program. Raises BackendFailure if there is none."""

    def close(self) -> None:  # noqa: B027
        """Ends any process that the backend started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()


def ask(backend: Backend, program: Program) -> Reply:
    """Sends a program as the protocol promises: only what the greeting lists."""
    if missing := backend.greeting.lacks(program):
        return missing
    if backend.is_ours:
        return backend.answer(program)
    return backend.answer(program.resolved(negative_axes=backend.greeting.negative_axes))


def reply_of(backend: Backend, program: Program) -> Reply | BackendFailure:
    """As `ask`, for a caller to whom a failure is one more kind of answer."""
    try:
        return ask(backend, program)
    except BackendFailure as failure:
        return failure


def result_of(reply: Reply | BackendFailure, program: Program, name: str) -> Words | None:
    """This output, if the reply has it with the right format and shape."""
    words = reply.values.get(name) if isinstance(reply, Outputs) else None
    return words if words and (words.dtype, words.shape) == program.signatures[name] else None
