"""JSON text: strict about what is ambiguous, and bounded in depth."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from gradlaw.files.oversize import oversize, too_deep
from gradlaw.files.text import line_too_long
from gradlaw.spec import limits
from gradlaw.spec.errors import BadCase, Refusal, TooLarge, brief

# A BOM counts as a blank because joining files leaves one in the middle.
_BLANKS = re.compile("[\\s\ufeff]*")
_READ_AHEAD = 2**20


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


class _Scanner:
    """Holds whole lines only, so that no string or number is ever cut in two."""

    def __init__(self, lines: Iterable[str], longest_value: float = math.inf) -> None:
        self.unread, self.longest_value = iter(lines), longest_value
        self.text, self.position, self.line, self.is_in_list = "", 0, 1, False

    def read_on(self) -> bool:
        """At least doubles what is ahead, so that a long value is parsed only a few times."""
        lines, wanted = [], max(_READ_AHEAD, len(self.text) - self.position)
        while wanted > 0 and (line := next(self.unread, "")):
            lines.append(line)
            wanted -= len(line)
        if not lines:
            return False
        start = self.text.rfind("\n", 0, self.position) + 1
        self.text, self.position = self.text[start:] + "".join(lines), self.position - start
        if found := oversize("[" * self.is_in_list + self.text[self.position :]):
            raise Misplaced(self.line + found[0] - 1, found[1])
        return True

    def move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def peek(self) -> str:
        while True:
            blanks = _BLANKS.match(self.text, self.position)
            self.move_to(blanks.end() if blanks else self.position)
            if self.position < len(self.text) or not self.read_on():
                return self.text[self.position : self.position + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self.position += found
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        line = self.line
        try:
            value, end = self.decoded()
        except RecursionError:
            raise Misplaced(line, too_deep()) from None
        except Refusal as refusal:
            raise Misplaced(line, refusal) from None
        self.move_to(end)
        return line, value

    def decoded(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.position)
            except json.JSONDecodeError as error:
                self.require_short(error.pos)
                if error.pos < len(self.text) or not self.read_on():
                    raise self.syntax_error(error.msg, error.pos) from None
            else:
                self.require_short(end)
                return value, end

    def require_short(self, end: int) -> None:
        if end - self.position > self.longest_value:
            raise TooLarge(line_too_long("this case, written on several lines,"))

    def syntax_error(self, complaint: str, position: int) -> Misplaced:
        rest = self.text[position:].strip()
        if not rest or (complaint.startswith("Unterminated") and "\n" not in rest):
            line = self.line_at(len(self.text.rstrip()))
            return Misplaced(line, BadCase("the JSON is cut off before its end"))
        column = position - self.text.rfind("\n", 0, position)
        cause = f"not JSON at column {column}: {complaint.lower().removesuffix(' at')}"
        return Misplaced(self.line_at(position), BadCase(f"{cause}, at {brief(rest[:20])}"))

    def line_at(self, position: int) -> int:
        return (
            self.line + self.text.count("\n", 0, position) - self.text.count("\n", 0, self.position)
        )


def documents(text: str | Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Each value of a file with its first line: one value, a list of them, or one after another.

    Given the file's lines, it holds little more than one value at a time.
    """
    longest = limits.current().line_bytes
    scanner = _Scanner([text]) if isinstance(text, str) else _Scanner(text, longest)
    while scanner.peek():
        if not scanner.take("["):
            yield scanner.value()
            continue
        scanner.is_in_list = True
        if not scanner.take("]"):
            yield scanner.value()
            while not scanner.take("]"):
                if not scanner.take(","):
                    raise scanner.syntax_error("Expecting ',' or ']'", scanner.position)
                yield scanner.value()
        scanner.is_in_list = False


def parse_line(line: bytes) -> Any:
    """The one value on a line of the process protocol."""
    try:
        scanner = _Scanner([line.decode()])
        _, value = scanner.value()
        if scanner.peek():
            raise scanner.syntax_error("Expecting the end of the line", scanner.position)
    except UnicodeError:
        raise BadCase("the line is not UTF-8 text") from None
    except Misplaced as fault:
        raise fault.refusal from None
    return value
