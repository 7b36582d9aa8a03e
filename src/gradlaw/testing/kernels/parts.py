"""A case's results, in groups that a kernel may compute with the same leeway."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from gradlaw.fast.arrays import NUMPY_TYPES, to_array, to_words
from gradlaw.laws.search.shrinker import keeping
from gradlaw.spec import ops
from gradlaw.spec.formats import INTEGERS, Format, float32, float64
from gradlaw.spec.profile import Leeway
from gradlaw.spec.program import Program
from gradlaw.spec.words import Words
from gradlaw.testing.kernels.references import Formula


def only(program: Program, outputs: Sequence[str]) -> Program:
    return keeping(replace(program, outputs=()), outputs)


def _coarsest(formats: Iterable[Format]) -> Format:
    usable = (x for x in formats if x.is_float and x.bits >= 16)
    return min(usable, key=lambda x: x.precision, default=float32)


def _apart(program: Program, dtype: Format) -> frozenset[str]:
    formats = {name: x.dtype for name, x in program.signatures.items() if x.dtype.is_float}
    reached = {name for name, own in formats.items() if own.precision <= dtype.precision}
    for step in program.steps:
        if step.out in formats and reached.intersection(step.names):
            reached.add(step.out)
    return frozenset(step.out for step in program.steps if step.out not in reached)


def _counting(program: Program) -> frozenset[str]:
    found, signatures = set[str](), program.signatures
    for step in (x for x in program.steps if signatures[x.out].dtype is float64):
        if all(x in found or not signatures[x].dtype.is_float for x in step.names):
            found.add(step.out)
    return frozenset(found)


def _ranked(program: Program, name: str) -> int:
    """The length of the rows that were last ranked on the way to this value, or 0."""
    earlier, extent = program.ancestors([name]), 0
    for step in program.steps:
        if step.out in earlier and isinstance(op := step.declaration, ops.Ranking):
            extent = program.signatures[step.names[0]].shape[op.axis]
    return extent


def _on_its_own_indices(program: Program, values: Mapping[str, Words]) -> Program:
    """A kernel that returns the indices that it chose has shown which way each near tie went."""
    steps, signatures, chosen = {x.out: x for x in program.steps}, program.signatures, {}
    for name in (x for x in values if x in steps and signatures[x].dtype in INTEGERS):
        step = steps[name]
        is_converted = step.op == "cast" and signatures[step.names[0]].dtype in INTEGERS
        source = step.names[0] if is_converted else name
        indices = to_array(values[name]).astype(NUMPY_TYPES[signatures[source].dtype])
        if indices.size and 0 <= indices.min() <= indices.max() < _ranked(program, source):
            chosen[source] = to_words(indices)
    rest = tuple(x for x in program.steps if x.out not in chosen)
    return Program({**program.inputs, **chosen}, rest, program.outputs) if chosen else program


def parts_of(
    program: Program,
    values: Mapping[str, Words],
    formula: Formula,
    operands: Sequence[str],
    accumulator: str,
) -> Iterator[tuple[Program, Leeway]]:
    signatures, groups = program.signatures, dict[tuple[Format, str, bool], list[str]]()
    of_operands = _coarsest(signatures[x].dtype for x in operands)
    for name in program.outputs:
        own, manner = signatures[name].dtype, accumulator
        dtype = own if own.is_float and own.bits >= 16 else of_operands
        if name not in formula.program.outputs:  # a gradient may read the stored results
            dtype = _coarsest([dtype, *(signatures[x].dtype for x in formula.differentiable)])
            manner = "stepwise" if accumulator == "wide" else accumulator
        groups.setdefault((dtype, manner, own.is_float), []).append(name)
    settled, counting = _on_its_own_indices(program, values), _counting(program)
    for (dtype, manner, are_floats), names in groups.items():
        leeway = Leeway(dtype, manner, _apart(program, dtype), counting=counting)
        yield only(settled if are_floats else program, names), leeway
