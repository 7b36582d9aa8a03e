"""Checks on parsed JSON or TOML. Each error names the field in which it was found."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from gradlaw.spec.errors import BadCase, Refusal, brief, unknown
from gradlaw.spec.program import FORMAT_VERSION

T = TypeVar("T")

_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}
_KINDS[int] = "a whole number"


@contextmanager
def within(field: str) -> Iterator[None]:
    """Puts the field's name in front of any error raised inside."""
    try:
        yield
    except Refusal as refusal:
        inner, cause = vars(refusal).get("place", ("", str(refusal)))
        name = field if len(field) <= 40 else brief(field, 40)
        path = name + (inner if not inner or inner.startswith("[") else f".{inner}")
        outer = type(refusal)(f"{path}: {cause}")
        vars(outer)["place"] = path, cause
        raise outer from None


def typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise BadCase(f"expected {_KINDS[kind]}, not {brief(value)}")
    return value


def member(document: dict[str, Any], name: str, kind: type[T], default: T | None = None) -> T:
    if document.get(name) is None and default is not None:
        return default
    with within(name):
        if name not in document:
            raise BadCase("this field is missing")
        return typed(document[name], kind)


def whole(value: object) -> object:
    """2.0 as 2, in a list too: some writers know only one kind of number."""
    if isinstance(value, list):
        return [each if isinstance(each, list) else whole(each) for each in value]
    if isinstance(value, float) and value.is_integer() and str(value) != "-0.0":
        return int(value)
    return value


def only_known(document: dict[str, Any], known: Collection[str]) -> None:
    """A misspelt field would otherwise be passed over in silence."""
    for name in document:
        if name not in known and name not in ("$schema", "comment"):
            raise BadCase(unknown("field", name, known))


def require_version(document: dict[str, Any]) -> None:
    version = document.get("gradlaw")
    with within("gradlaw"):
        if version is None:
            raise BadCase(f"the format version is missing; this release writes {FORMAT_VERSION}")
        if type(version) not in (int, float) or not version >= 1:
            raise BadCase(f"{brief(version)} is not a format version")
        if version > FORMAT_VERSION:
            raise BadCase(
                f"format version {brief(version)} is newer than this release reads"
                f" ({FORMAT_VERSION}); upgrade gradlaw"
            )
