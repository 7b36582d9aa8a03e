"""TOML as people read it: commented tables, with one line for each entry."""

import textwrap
import tomllib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import tomlkit

from gradlaw.spec.errors import BadCase, BadRequest, Refusal

T = TypeVar("T")


def table(title: str, comment: str, entries: Mapping[str, Any]) -> str:
    """With no title, these are the entries at the top of the file."""
    lines = [f"# {line}" for line in textwrap.wrap(comment, 98)]
    lines += [f"[{title}]"] if title else []
    return "".join(f"{line}\n" for line in [*lines, *_entries(entries)])


def _entries(entries: Mapping[str, Any]) -> list[str]:
    return [f"{tomlkit.key(name).as_string()} = {_spelled(x)}" for name, x in entries.items()]


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_entries(value))} }}"
    return str(tomlkit.item(spelled_safely(value) if isinstance(value, str) else value).as_string())


def spelled_safely(text: str) -> str:
    """TOML 1.0 has no lone surrogate, and lacks tomlkit's `\\e`."""
    return text.encode(errors="backslashreplace").decode().replace("\x1b", "\\x1b")


def parse_toml(
    text: str, name: str, read: Callable[[dict[str, Any]], T], not_toml: str = "not TOML"
) -> T:
    """What `read` makes of the document. An error names the file, and the line where it can."""
    try:
        if not text.strip():
            raise BadCase("the file is empty")
        return read(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"{name}: {not_toml}: {error}") from None
    except Refusal as refusal:
        line = _line_of(text, vars(refusal).get("place", ("",))[0])
        raise BadRequest(f"{name}:{line}: {refusal}") from None


def _line_of(text: str, field: str) -> int:
    """The line on which a dotted field stands, as near as a search for its parts can tell."""
    lines, at = [line.partition("#")[0] for line in text.split("\n")], 0
    for part in field.split("."):
        at = next((index for index in range(at, len(lines)) if part in lines[index]), at)
    return at + 1


def flattened(entries: Mapping[str, object]) -> dict[str, object]:
    """A key that was written without quotes has been split at its dots."""
    flat: dict[str, object] = {}
    for name, value in entries.items():
        inner = flattened(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{name}.{rest}".removesuffix("."): x for rest, x in inner.items()}
    return flat
