"""Cases, and the three replies that a backend can give to one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gradlaw.spec.program import FORMAT_VERSION, Program, tensor_json
from gradlaw.spec.words import Words


@dataclass(frozen=True)
class Outputs:
    """The values of a program's outputs."""

    values: Mapping[str, Words]
    any_nan: Mapping[str, frozenset[int]] = field(default_factory=dict)
    """In an expected reply: the flat positions, by output, at which any NaN will do."""

    def to_json(self) -> dict[str, Any]:
        outputs = {name: tensor_json(words) for name, words in self.values.items()}
        for name, positions in self.any_nan.items():
            for position in positions:
                outputs[name]["data"][position] = "nan"
        return {"outputs": outputs}


@dataclass(frozen=True)
class Refused:
    """The backend raised an error. A foreign backend may name it as it likes."""

    error: str
    message: str = ""
    stderr: str = field(default="", compare=False)
    """The end of what its process printed meanwhile. That is no part of the reply."""

    def to_json(self) -> dict[str, Any]:
        return {"error": self.error} | ({"message": self.message} if self.message else {})


@dataclass(frozen=True)
class NotOffered:
    """The backend does not offer something that the case needs."""

    reason: str

    def to_json(self) -> dict[str, Any]:
        return {"unsupported": self.reason}


Reply = Outputs | Refused | NotOffered


@dataclass(frozen=True)
class Case:
    """A program, and perhaps a name and the reply to expect."""

    program: Program
    name: str = ""
    expect: Reply | None = None
    compare: str | None = None
    """In a test vector: `words` on any backend, or `ordered` only in the spec's order."""

    def to_json(self) -> dict[str, Any]:
        case: dict[str, Any] = {"gradlaw": FORMAT_VERSION}
        if self.name:
            case["name"] = self.name
        if self.compare:
            case["compare"] = self.compare
        case |= self.program.to_json()
        if self.expect:
            case["expect"] = self.expect.to_json()
        return case


def as_expectation(reply: Reply) -> Reply:
    """The spec's reply as a case expects it: any NaN will do where arithmetic made one."""
    if not isinstance(reply, Outputs):
        return reply
    any_nan = {
        name: frozenset(at for at, word in enumerate(words.unpack()) if word == words.dtype.nan)
        for name, words in reply.values.items()
        if words.dtype.is_nan(words.dtype.nan)  # in a format with no NaN, that word is +0.0
    }
    return Outputs(reply.values, {name: found for name, found in any_nan.items() if found})
