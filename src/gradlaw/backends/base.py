"""What every backend offers, and how one can fail."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from gradlaw.backends.excuses import excuse_in
from gradlaw.files.fields import member, require_version, typed, within
from gradlaw.spec.cases import NotOffered, Outputs, Refused, Reply
from gradlaw.spec.conventions import MULTIPLYING
from gradlaw.spec.errors import BadCase, BadRequest, GradlawError, unknown
from gradlaw.spec.families import EXTRAS
from gradlaw.spec.formats import FORMATS, Format, format_named
from gradlaw.spec.ops import OPS, Cast
from gradlaw.spec.program import FORMAT_VERSION, Program
from gradlaw.spec.traits import Specialised
from gradlaw.spec.words import Words

_LARGEST_KEPT = 2**20
# A backend that fails now and then is not spoilt.
_TRIES = 3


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
    storage: tuple[Format, ...] = ()
    """These too stand among the `dtypes`. They are sent only to `cast` and the block formats."""
    tf32: frozenset[str] = frozenset()
    """The ops that may use TF32 at any size, by a switch of the library's."""
    switches: str = ""
    """Those switches, as they were read."""

    def to_json(self) -> dict[str, Any]:
        optional: dict[str, object] = {
            "version": self.version,
            "device": self.device,
            "compiles": self.compiles,
        }
        optional |= {"negative_axes": self.negative_axes, "extras": sorted(self.extras)}
        optional |= {"tf32": sorted(self.tf32), "switches": self.switches}
        return {
            "gradlaw": FORMAT_VERSION,
            "name": self.name,
            "dtypes": [dtype.name for dtype in self.dtypes + self.storage + self.kinds],
            "ops": sorted(self.ops),
        } | {name: value for name, value in optional.items() if value}

    @staticmethod
    def read(document: object) -> "Greeting":
        fields = typed(document, dict)
        require_version(fields)
        formats, ops = member(fields, "dtypes", list), member(fields, "ops", list)
        with within("dtypes"):
            dtypes = tuple(dict.fromkeys(map(format_named, formats)))
        return Greeting(
            member(fields, "name", str),
            tuple(dtype for dtype in dtypes if dtype.name in FORMATS),
            _names("ops", ops, "op", OPS),
            str(fields.get("version") or ""),
            str(fields.get("device") or ""),
            member(fields, "compiles", bool, False),
            member(fields, "negative_axes", bool, False),
            tuple(dtype for dtype in dtypes if not dtype.is_float),
            _names("extras", member(fields, "extras", list, []), "extra", EXTRAS),
            tuple(dtype for dtype in dtypes if dtype.is_for_storage),
            _names("tf32", member(fields, "tf32", list, []), "product", MULTIPLYING),
            str(fields.get("switches") or ""),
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
        if unlisted := formats - {*self.dtypes, *self.storage, *self.kinds}:
            return NotOffered(f"the backend does not list {', '.join(sorted(map(str, unlisted)))}")
        return None


def _names(field: str, given: list[Any], noun: str, known: Collection[str]) -> frozenset[str]:
    with within(field):
        for name in given:
            if typed(name, str) not in known:
                raise BadCase(unknown(noun, name, known))
    return frozenset(given)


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

    _answered: Program | None = None
    """A small case that it has answered."""

    @abstractmethod
    def answer(self, program: Program) -> Reply:
        """The reply to a program. Raises BackendFailure if there is none."""

    def restart(self, refusal: Refused) -> None:
        """After a refusal that has left it unable to answer."""
        raise BadRequest(
            f"{self.greeting.name} answers nothing since it raised {refusal.error}:"
            f" {refusal.message}\nCheck it by name, as py:MODULE:NAME, so that it can be restarted."
            " If an index outside its axis did this, checks_indices=False sends none."
        )

    def recover(self, program: Program, reply: Reply) -> None:
        """An error on a device may spoil it for every later case, whatever its message says."""
        known = self._answered
        if isinstance(reply, Outputs) and not program.refusal():
            size = _size(program)
            if program.steps and 0 < size < (_size(known) if known else _LARGEST_KEPT):
                self._answered = program.resolved()
        elif isinstance(reply, Refused) and known:
            with suppress(BackendFailure):
                if not any(isinstance(self.answer(known), Outputs) for _ in range(_TRIES)):
                    self.restart(reply)

    def close(self) -> None:  # noqa: B027
        """Ends any process that the backend started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()


def passed_on(backend: Backend, program: Program) -> Reply:
    """Sends a program as the protocol promises: only what the greeting lists."""
    if missing := backend.greeting.lacks(program):
        return missing
    if backend.is_ours:
        return backend.answer(program)
    if _computes_in_storage(program):
        return NotOffered("a storage format is sent only to cast and to the block formats")
    return backend.answer(program.resolved(negative_axes=backend.greeting.negative_axes))


def ask(backend: Backend, program: Program) -> Reply:
    """As a client, which restarts a device that an error has spoilt, and excuses its limits."""
    if backend.is_ours:
        return passed_on(backend, program)
    try:
        reply = passed_on(backend, program)
    except BackendFailure as failure:
        if not failure.hung and (excuse := excuse_in(f"{failure.cause}\n{failure.stderr}")):
            return excuse
        raise
    backend.recover(program, reply)
    return (isinstance(reply, Refused) and excuse_in(f"{reply.error}: {reply.message}")) or reply


def _computes_in_storage(program: Program) -> bool:
    known = program.inputs if program.refusal() else program.signatures
    return any(x.dtype.is_for_storage for x in known.values()) and not all(
        isinstance(step.declaration, Cast | Specialised) for step in program.steps
    )


def _size(program: Program) -> int:
    return sum(x.size for x in program.inputs.values())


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
