"""JSON text: strict about what is ambiguous, and bounded in depth."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gradlaw.files.oversize import oversize, too_deep
from gradlaw.spec.errors import BadCase, Refusal, brief

# A BOM counts as a blank because joining files leaves one in the middle.
_BLANKS = re.compile("[\\s\ufeff]*")


class NegativeZero(int):
    """`-0`: the integer 0 as a parameter, and -0.0 as an element."""


class Misplaced(Exception):
    """A fault in a text, with the line on which it stands."""

    def __init__(self, line: int, refusal: Refusal) -> None:
        self.line, self.refusal = line, refusal


def _integer(digits: str) -> int | float:
    if digits == "-0":
        return NegativeZero()
    return int(digits) if len(digits) < 300 else float(digits)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise BadCase(f"the field {brief(name)} is given twice")
        fields[name] = value
    return fields


_DECODER = json.JSONDecoder(parse_int=_integer, object_pairs_hook=_object)


def _check_size(text: str) -> None:
    if found := oversize(text):
        raise Misplaced(*found)


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text, self.position, self.line = text, 0, 1

    def move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def peek(self) -> str:
        blanks = _BLANKS.match(self.text, self.position)
        self.move_to(blanks.end() if blanks else self.position)
        return self.text[self.position : self.position + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self.position += found
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        line = self.line
        try:
            value, end = _DECODER.raw_decode(self.text, self.position)
        except json.JSONDecodeError as error:
            raise self.syntax_error(error.msg, error.pos) from None
        except RecursionError:
            raise Misplaced(line, too_deep()) from None
        except Refusal as refusal:
            raise Misplaced(line, refusal) from None
        self.move_to(end)
        return line, value

    def syntax_error(self, complaint: str, position: int) -> Misplaced:
        rest = self.text[position:].strip()
        if not rest or (complaint.startswith("Unterminated") and "\n" not in rest):
            line = self.text.rstrip().count("\n") + 1
            return Misplaced(line, BadCase("the JSON is cut off before its end"))
        column = position - self.text.rfind("\n", 0, position)
        cause = f"not JSON at column {column}: {complaint.lower().removesuffix(' at')}"
        line = self.text.count("\n", 0, position) + 1
        return Misplaced(line, BadCase(f"{cause}, at {brief(rest[:20])}"))


def documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each value of a file with its first line: one value, a list of them, or one after another."""
    _check_size(text)
    scanner = _Scanner(text)
    while scanner.peek():
        if not scanner.take("["):
            yield scanner.value()
        elif not scanner.take("]"):
            yield scanner.value()
            while not scanner.take("]"):
                if not scanner.take(","):
                    raise scanner.syntax_error("Expecting ',' or ']'", scanner.position)
                yield scanner.value()


def parse_line(line: bytes) -> Any:
    """The one value on a line of the process protocol."""
    try:
        text = line.decode()
        _check_size(text)
        scanner = _Scanner(text)
        _, value = scanner.value()
        if scanner.peek():
            raise scanner.syntax_error("Expecting the end of the line", scanner.position)
    except UnicodeError:
        raise BadCase("the line is not UTF-8 text") from None
    except Misplaced as fault:
        raise fault.refusal from None
    return value
