"""`check_function`: a user's own kernel, judged against its formula."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.sources import FixedSource, Source
from gradlaw.laws.judge.formulas import readings
from gradlaw.laws.search.budgets import BUDGETS
from gradlaw.laws.search.examiner import Hearing
from gradlaw.reports.report import Report
from gradlaw.spec.cases import Outputs
from gradlaw.spec.errors import BadRequest, Refusal, brief, unknown
from gradlaw.spec.formats import Format
from gradlaw.spec.parameters import as_format
from gradlaw.spec.program import Program
from gradlaw.spec.shapes import Signature
from gradlaw.spec.words import Words
from gradlaw.testing.function_cases import Formula, KernelExaminer, shrunk
from gradlaw.testing.function_inputs import Draw, Operands
from gradlaw.testing.function_reports import ACCUMULATORS, Tally, failure
from gradlaw.testing.libraries import kernel_of

_LARGEST_VALUE = 2**17
"""A long extent that makes any value larger is passed over."""


def check_function(
    kernel: Callable[..., Any],
    *,
    like: Callable[..., Any],
    shapes: Sequence[Any] | None = None,
    dtypes: object = "float32",
    within: Sequence[Any] | None = None,
    gradients: bool | Sequence[str] = True,
    backward: Callable[..., Any] | None = None,
    accumulator: str = "stepwise",
    library: str | None = None,
    device: str = "cpu",
    budget: str = "standard",
    seed: int = 0,
) -> Report:
    """Asserts that a kernel's values and gradients lie within the bounds derived from its formula.

    `kernel` is a torch, JAX or numpy function, or an `autograd.Function`, and `like` is its formula
    in gradlaw ops. `shapes` has one shape for each operand; an extent that is a name, as in
    `[("n", "d"), ("d",)]`, is varied and shrunk. `within` keeps operands in a range `(low, high)`.
    `gradients` is False, or names the operands that have one. `backward(cotangent, *operands)`
    takes the place of the library's autodiff. `accumulator` says what a kernel below float32 may
    round to its format: `wide` only its result, `stepwise` each op, `narrow` each partial sum too.
    """
    __tracebackhide__ = True
    for kind, value, known in (
        ("budget", budget, BUDGETS),
        ("accumulator", accumulator, ACCUMULATORS),
    ):
        if value not in known:
            raise BadRequest(unknown(kind, value, known))
    formats = list(map(as_format, dtypes if isinstance(dtypes, list | tuple) else [dtypes]))
    if not formats:
        raise BadRequest("dtypes is empty, so there is nothing to check")
    if kinds := [dtype for dtype in formats if not dtype.is_float]:
        raise BadRequest(f"dtypes takes formats of floats, and not {kinds[0]}")
    names = _operand_names(like)
    operands = Operands.read(shapes, within, len(names) or 1)
    try:
        inspect.signature(like).bind(*operands.shapes)
    except TypeError as error:
        raise BadRequest(f"shapes must hold one shape for each operand of like: {error}") from None
    names = [*names, *["x"] * len(operands.shapes)][: len(operands.shapes)]
    first = next(operands.draws(budget, FixedSource(), few_shapes=True))
    example = operands.drawn(first, formats[0], FixedSource())
    runner = kernel_of(kernel, library, device, backward, example)
    has_autodiff = runner.library != "numpy" or backward is not None
    formula = Formula(like, names, _wanted(gradients, names, has_autodiff=has_autodiff))
    title = f"{getattr(kernel, '__name__', type(kernel).__name__)} in {runner.library}"
    lines = [title if formula.wanted else f"{title}, values only"]
    for dtype in formats:
        examiner = KernelExaminer(runner, formula, operands, accumulator)
        lines.append(f"  {_check_format(examiner, dtype, budget, seed, title)}")
    return Report(closing=lines)


def _operand_names(like: Callable[..., Any]) -> list[str]:
    if not callable(like):
        raise BadRequest(f"like must be a function of gradlaw ops, not {brief(like)}")
    parameters = inspect.signature(like).parameters.values()
    positional = [x for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [x.name for x in positional if x.default is x.empty]


def _wanted(gradients: bool | Sequence[str], names: list[str], *, has_autodiff: bool) -> list[int]:
    if isinstance(gradients, bool):
        return list(range(len(names))) if gradients and has_autodiff else []
    if not has_autodiff:
        raise BadRequest("numpy has no autodiff, so a gradient needs backward=")
    chosen = [gradients] if isinstance(gradients, str) else gradients
    if stray := [name for name in chosen if name not in names]:
        raise BadRequest(unknown("operand", stray[0], names))
    return sorted(set(map(names.index, chosen)))


def _case(examiner: KernelExaminer, draw: Draw, dtype: Format, source: Source) -> Program:
    def cotangent(y: Signature) -> Words:
        if not y.dtype.is_float:
            raise BadRequest(f"like must give floats, not {y.dtype}; `cast` it, and the kernel too")
        return palettes.draw_words(source, draw.cotangent, y.dtype, y.shape, 0)

    return examiner.formula.program(examiner.operands.drawn(draw, dtype, source), cotangent)


def _cases(
    examiner: KernelExaminer, dtype: Format, budget: str, seed: int
) -> Iterable[tuple[Draw, Program]]:
    source = FixedSource("check_function", seed, dtype.name)
    draws = examiner.operands.draws(budget, source, few_shapes=examiner.kernel.library == "jax")
    largest = 0
    for draw in draws:
        if largest and max(map(prod, examiner.operands.shapes_at(draw.extents))) > largest:
            continue
        try:
            program = _case(examiner, draw, dtype, source)
        except Refusal as refusal:
            if largest:  # such as a window that does not fit this extent
                continue
            shapes = examiner.operands.shapes_at(draw.extents)
            raise BadRequest(f"the formula fails on shapes={shapes}: {refusal}") from None
        size = max(prod(signature.shape) for signature in program.signatures.values())
        largest = largest or max(_LARGEST_VALUE, 4 * size)
        if size <= largest:
            yield draw, program


def _check_format(
    examiner: KernelExaminer, dtype: Format, budget: str, seed: int, title: str
) -> Tally:
    __tracebackhide__ = True
    tally, heard = Tally(dtype), list[Hearing]()
    for draw, program in _cases(examiner, dtype, budget, seed):
        examiner.strided = draw.strided
        if not heard:
            examiner.reading = next(readings(program))
        hearing = examiner.hear(program)
        if hearing.judgement.verdict.fails:
            hearing = _in_another_reading(hearing, heard, examiner)
        if hearing.judgement.verdict.fails:
            raise AssertionError(str(failure(shrunk(hearing, examiner), examiner, title, seed)))
        tally.verdicts[hearing.judgement.verdict] += 1
        if hearing.reply:
            heard.append(hearing)
        if hearing.reply and draw.palette in palettes.ORDINARY_PALETTES:
            tally.note(
                hearing.judgement.verdict, examiner.bounds.values(), ["value", *program.outputs[1:]]
            )
    if tally.shortfall:
        raise AssertionError(
            f"inconclusive  {title}, {dtype}: {tally.shortfall}. A format with more range, or"
            " within= for the formula's domain, may settle it."
        )
    return tally


def _in_another_reading(
    failing: Hearing, heard: list[Hearing], examiner: KernelExaminer
) -> Hearing:
    """A kernel may treat a tie in any one way, but must keep to it."""
    for reading in readings(failing.program):
        other = replace(examiner, reading=reading)
        replies = [(x.program, x.reply) for x in (failing, *heard) if isinstance(x.reply, Outputs)]
        if reading == examiner.reading or not failing.reply:
            continue
        if not any(other.judged(*each).judgement.verdict.fails for each in replies):
            examiner.reading = reading
            return examiner.judged(*replies[0])
    return failing
