"""The pieces of Python that every snippet is made of."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby

from gradlaw.reports.tensors import runs_of
from gradlaw.spec.formats import Format
from gradlaw.spec.words import Words

NUMPYS_OWN = ("float64", "float32", "float16")

_IMPORTS = {
    **{name: f"import {name}" for name in ("faulthandler", "json", "sys", "ml_dtypes")},
    **{name: f"from math import {name}" for name in ("inf", "nan")},
    "np": "import numpy as np",
    "gl": "import gradlaw as gl",
}
_STRING = r'(?<!f)"(?:[^"\\\n]|\\.)*"'


class Calls(ABC):
    """A program as calls of one backend, and how to read what they give."""

    imports: Mapping[str, str]
    """The statement that gives each name, beyond the usual ones."""
    setup: list[str]
    steps: list[str]
    """After these every output has been computed, or will be when it is read."""
    refusal: str
    """The class of what a refusal raises."""

    @abstractmethod
    def tensor(self, name: str) -> str: ...

    @abstractmethod
    def words(self, name: str, dtype: Format) -> str:
        """The value as a numpy array of unsigned integers."""

    @abstractmethod
    def format(self, dtype: Format) -> str:
        """What a tensor's `dtype` equals, if it is of this format."""

    def forced(self) -> list[str]:
        """The steps, and whatever makes a lazy library carry them out."""
        return self.steps

    def watched(self, lines: list[str], timeout: float) -> list[str]:
        """Lines that hold the steps, made to fail if those take longer."""
        start = f"faulthandler.dump_traceback_later({timeout:g}, exit=True)  # ends a hang"
        return [start, *lines, "faulthandler.cancel_dump_traceback_later()"]


def quoted(text: str) -> str:
    """In the quotes that the rest of a snippet has, and with nothing that steers a terminal."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


def block(head: str, body: Iterable[str]) -> list[str]:
    """At the prompt, a blank line inside it would end it."""
    return [head, *(f"    {line}" for line in body if line), ""]


def listed(words: Words, spell: Callable[[int], str]) -> str:
    """An expression for the list of the flat elements, in which a long run is a product."""
    pieces: list[str] = []
    for word, count in runs_of(words):
        pieces += [f"[{spell(word)}] * {count}"] if count > 4 else [f"[{spell(word)}]"] * count
    groups = groupby(pieces, key=lambda piece: piece.endswith("]"))
    joined = (" + ".join(group).replace("] + [", ", " if one else "] + [") for one, group in groups)
    return " + ".join(joined) or "[]"


def as_numbers(words: str, dtype: Format) -> str:
    """From numpy's unsigned integers to their numbers: in float32, if numpy lacks the format."""
    if dtype.name in NUMPYS_OWN or not dtype.is_float:
        return f"{words}.view(np.{dtype})"
    if dtype.name == "bfloat16":
        return f"({words}.astype(np.uint32) << np.uint32(16)).view(np.float32)"
    return f"{words}.view(ml_dtypes.{dtype}).astype(np.float32)"


def script(lines: Iterable[str], imports: Mapping[str, str]) -> str:
    """The lines, after the imports of the names that they use."""
    code, statements = "\n".join(lines), _IMPORTS | {**imports}
    used = _names_in(code)
    used |= _names_in("\n".join(x for name, x in statements.items() if name in used))
    needed = dict.fromkeys(x for name, x in statements.items() if name in used)
    return "\n".join([*needed, code]).lstrip()


def _names_in(code: str) -> set[str]:
    return set(re.findall(r"\w+", re.sub(rf"{_STRING}|\.(inf|nan)\b|#.*", "", code)))
