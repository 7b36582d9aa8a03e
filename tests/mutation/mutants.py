"""Makes the mutants of a source file, with mutmut's operators and two more.

mutmut's own walk skips decorated functions, class bodies and module-level code, which is where
the ops are declared. So the walk is done here.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import NamedTuple

import libcst as cst
import libcst.matchers as m
from libcst.metadata import MetadataWrapper, PositionProvider, WhitespaceInclusivePositionProvider
from mutmut.mutation.mutators import mutation_operators

_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}
_TOKEN = re.compile(r"\w+|[<>=!*/]+|.")
_CONTEXT = 24

_NOT_RUN = m.OneOf(
    m.Annotation(),
    m.If(test=m.Name("TYPE_CHECKING")),
    m.Assign(targets=[m.AssignTarget(m.Name("__all__"))]),
    m.Assign(targets=[m.AssignTarget(m.Name("example") | m.Name("takes"))]),
    m.Assign(value=m.Call(m.Name("TypeVar"))),
    m.Decorator(m.Call(m.Name("dataclass_transform"))),
)


@dataclass(frozen=True)
class Mutant:
    file: str
    scope: str
    """The class, function or method that holds it. A nested function counts as its outer one."""
    line: int
    """Where its statement starts."""
    in_function: bool
    unit: str = field(repr=False)
    """The text of its function, or else of its statement."""
    change: str
    """As in `if dropped «<=→<» 0:`. It has no line number, so it outlives other edits."""
    original: str = field(repr=False)
    span: slice = field(repr=False, compare=False)
    replacement: str = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.file}: {self.scope}: {self.change}"

    @property
    def source(self) -> str:
        return self.original[: self.span.start] + self.replacement + self.original[self.span.stop :]


class _Place(NamedTuple):
    scope: str = "module"
    line: int = 1
    in_function: bool = False
    unit: str = ""


def _without_the_statement(node: cst.Raise | cst.Expr) -> Iterator[cst.CSTNode]:
    if isinstance(node, cst.Raise) or isinstance(node.value, cst.Call):
        yield cst.Pass()


def _opposite(node: cst.Call) -> Iterator[cst.CSTNode]:
    if isinstance(node.func, cst.Name) and node.func.value in _OPPOSITES:
        yield node.with_changes(func=cst.Name(_OPPOSITES[node.func.value]))


_OPERATORS = [
    *((kind, operator) for kind, _, operator in mutation_operators),
    ((cst.Raise, cst.Expr), _without_the_statement),
    (cst.Call, _opposite),
]


def _shared(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _change(before: str, after: str) -> str:
    old, new = (_TOKEN.findall(" ".join(text.split())) for text in (before, after))
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    removed, added = ("".join(x[head : len(x) - tail])[: 2 * _CONTEXT] for x in (old, new))
    left, right = "".join(old[:head])[-_CONTEXT:], "".join(old[len(old) - tail :])[:_CONTEXT]
    return f"{left}«{removed}→{added}»{right}".strip()


class _Walk:
    def __init__(self, file: str, text: str) -> None:
        wrapper = MetadataWrapper(cst.parse_module(text), unsafe_skip_copy=True)
        self.file, self.text, self.module = file, text, wrapper.module
        self.lines = wrapper.resolve(PositionProvider)
        self.spans = wrapper.resolve(WhitespaceInclusivePositionProvider)
        self.starts = [0, 0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self.seen: Counter[tuple[str, str]] = Counter()

    def below(self, node: cst.CSTNode, place: _Place) -> Iterator[Mutant]:
        if m.matches(node, _NOT_RUN):
            return
        if isinstance(node, cst.BaseStatement):
            lines = self.lines[node]
            place = place._replace(line=lines.start.line)
            if not place.in_function:
                unit = self.text[self.starts[lines.start.line] : self.starts[lines.end.line + 1]]
                place = place._replace(unit=unit)
        if isinstance(node, cst.ClassDef | cst.FunctionDef) and not place.in_function:
            place = place._replace(scope=f"{place.scope}.{node.name.value}".removeprefix("module."))
        for kind, operator in _OPERATORS:
            for mutated in operator(node) if isinstance(node, kind) else ():
                yield self.mutant(node, mutated, place)
        if isinstance(node, cst.Raise):  # the spec names each error, and leaves its wording open
            return
        for child in node.children:
            is_body = isinstance(node, cst.FunctionDef) and child is node.body
            yield from self.below(child, place._replace(in_function=True) if is_body else place)

    def mutant(self, node: cst.CSTNode, mutated: cst.CSTNode, place: _Place) -> Mutant:
        first, last = self.spans[node].start, self.spans[node].end
        start, stop = (self.starts[end.line] + end.column for end in (first, last))
        code = self.module.code_for_node(mutated)
        if isinstance(node, cst.BaseCompoundStatement):  # only the whole tree knows its indentation
            start, stop, code = 0, len(self.text), self.module.deep_replace(node, mutated).code
        left = self.text[:start].rpartition("\n")[2]
        right = self.text[stop:].partition("\n")[0].partition("  #")[0]
        change = _change(left + self.text[start:stop] + right, left + code + right)
        self.seen[place.scope, change] += 1
        if self.seen[place.scope, change] > 1:
            change += f" #{self.seen[place.scope, change]}"
        return Mutant(self.file, *place, change, self.text, slice(start, stop), code)


def mutants_of(file: str, text: str) -> list[Mutant]:
    walk = _Walk(file, text)
    return list(walk.below(walk.module, _Place()))
