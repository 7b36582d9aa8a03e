"""The named errors. A reply carries the class's name, so the names are part of the protocol."""

import difflib
from collections.abc import Iterable


class GradlawError(Exception):
    """The base of every error that gradlaw raises on purpose."""


class Refusal(GradlawError):
    """An op or a case that the spec gives no result for."""


class IncompatibleBroadcast(Refusal):
    """Shapes do not broadcast as asked."""


class NotReducible(Refusal):
    """The shapes broadcast, but the target is not a reduction of the source."""


class BadAxis(Refusal):
    """An axis is out of range or repeated, or the axes are not a permutation."""


class BadExtent(Refusal):
    """A size is not positive, a range lies outside its axis, or extents disagree."""


class BadRank(Refusal):
    """The op needs another rank."""


class WindowDoesNotFit(Refusal):
    """The dilated window is longer than its axis."""


class BadIndex(Refusal):
    """An index lies outside its axis."""


class FormatMismatch(Refusal):
    """The operands have different formats, or one is not of the kind that the op takes."""


class NotDifferentiable(Refusal):
    """A gradient is asked of an integer or a bool, or with respect to one."""


class TooLarge(Refusal):
    """A stated limit is passed. It is raised from the shapes, before anything is allocated."""


class BadCase(Refusal):
    """A case, or a call, is malformed."""


class BadRequest(GradlawError):
    """A request cannot be carried out: a bad option or file, or a backend that does not start."""


class UnsafeFloatMode(GradlawError):
    """The processor flushes subnormals or rounds in another direction, so `fast` cannot answer."""


def brief(value: object, width: int = 60) -> str:
    """A user's value as it is quoted in a message: escaped, and of bounded length."""
    try:
        text = repr(value)
    except (ValueError, RecursionError):
        return "a value too long to show"
    return text if len(text) <= width else text[: width - 3] + "..."


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not known, with the nearest name that is."""
    names = list(map(str, known))
    nearest = difflib.get_close_matches(str(name)[:100].lower(), names, n=1)
    if nearest:
        return f"unknown {kind} {brief(name)}; did you mean {nearest[0]!r}?"
    choices = f"; choose from {', '.join(names)}" if 0 < len(names) <= 16 else ""
    return f"unknown {kind} {brief(name)}{choices}"


def several(count: int, noun: str, plural: str = "") -> str:
    """`1 case`, `2 cases`, and with `plural` `2 axes`."""
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"
