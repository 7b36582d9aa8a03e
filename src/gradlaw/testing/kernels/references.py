"""A user's reference as a program in our ops, with its gradients."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gradlaw.audit.claims import in_a_format
from gradlaw.engine.tracer import as_written, fresh, renamed
from gradlaw.fast.arrays import Array, to_words
from gradlaw.formulas.scene import NoFormula, on_fast
from gradlaw.spec import ops
from gradlaw.spec.errors import BadCase, BadRequest, GradlawError, brief
from gradlaw.spec.program import Program, Step
from gradlaw.spec.shapes import Signature
from gradlaw.spec.words import Words
from gradlaw.testing.kernels.arguments import Arguments
from gradlaw.testing.kernels.operands import Operand
from gradlaw.testing.kernels.traces import Trace, results_of

Cotangents = Callable[[str, Signature], Array]
"""From its name and what it belongs to."""


class Declined(Exception):
    """The reference does not take these operands."""


class Formula(NamedTuple):
    program: Program
    """Its first inputs are the operands, and its outputs are the results, by the user's names."""
    returned: Sequence[str]
    written: Mapping[str, int]
    """The results that are an operand's words afterwards, each with that operand's place."""
    differentiable: Sequence[str]
    has_peeked: bool


def cotangent_name(result: str) -> str:
    """Unlike any parameter's name."""
    return f"cotangent of {result}"


def gradient_name(operand: str, order: int = 1) -> str:
    return f"{'second ' * (order == 2)}grad {operand}"


class Reference:
    def __init__(
        self, function: Any, library: str, arguments: Arguments, operands: Sequence[Operand]
    ) -> None:
        """The library may be `gradlaw`."""
        self.function, self.library = function, library
        self.arguments, self.operands = arguments, operands
        self._formulas: dict[object, Formula] = {}

    def formula(self, arrays: Sequence[Array], *, anew: bool = False) -> Formula:
        key = tuple(x.shape for x in arrays)
        known = self._formulas.get(key)
        if anew or not known:
            self._formulas[key] = known = self._named(self._traced(arrays))
            if known.has_peeked:
                del self._formulas[key]
            return known
        words = {
            x.name: to_words(in_a_format(a)) for x, a in zip(self.operands, arrays, strict=True)
        }
        return known._replace(
            program=replace(known.program, inputs={**known.program.inputs, **words})
        )

    def _traced(self, arrays: Sequence[Array]) -> Trace:
        def called(tensors: Sequence[Any]) -> Any:
            return self.arguments.called(self.function, tensors)

        try:
            if self.library == "torch":
                from gradlaw.testing.kernels.torch_tracer import traced

                return traced(called, arrays, [x.has_gradient for x in self.operands])
            if self.library == "jax":
                from gradlaw.testing.kernels.jax_tracer import traced as from_its_jaxpr

                return from_its_jaxpr(called, arrays)
            return _of_our_ops(called, arrays)
        except NoFormula as error:
            raise BadRequest(f"the reference cannot be traced: {error}") from None
        except Exception as error:
            said = (
                str(error)
                if isinstance(error, GradlawError)
                else f"{type(error).__name__}: {error}"
            )
            raise Declined(said[:500]) from error

    def _named(self, trace: Trace) -> Formula:
        program, names = trace.program, [x.name for x in self.operands]
        labels = [fresh(x, names.__contains__) for x in trace.returned]
        written = {f"{names[at]} afterwards": at for at in trace.written}
        given, steps = dict(zip(program.inputs, names, strict=False)), list(program.steps)
        outputs = []
        for label, name in zip([*labels, *written], program.outputs, strict=True):
            if name in given or name in program.inputs:  # each result needs a step of its own
                steps.append(
                    Step.of(f"={label}", ops.Reshape(program.signatures[name].shape), (name,))
                )
                name = steps[-1].out
            given[name] = label
            outputs.append(name)
        if not outputs:
            raise BadRequest("the reference returns no tensor and changes none")
        program = renamed(Program(program.inputs, tuple(steps), tuple(outputs)), given)
        wanted = {x.name for x in self.operands if x.has_gradient}
        differentiable = [
            label
            for label, path in zip(labels, trace.returned, strict=True)
            if program.signatures[label].dtype.is_float
            and path not in trace.constant
            and wanted & program.ancestors([label])
        ]
        return Formula(program, labels, written, differentiable, trace.has_peeked)


def _of_our_ops(called: Callable[[Sequence[Any]], Any], arrays: Sequence[Array]) -> Trace:
    names: list[str] = []

    def flat(*tensors: Any) -> list[Any]:
        results = results_of(returned := called(tensors))
        if not results:
            raise BadCase(
                f"it must return tensors, computed by gradlaw's ops, not {brief(returned)}"
            )
        names.extend(results)
        return list(results.values())

    program = as_written(flat, [on_fast(in_a_format(x)) for x in arrays])
    # Python may branch on a value, and nothing shows that it did.
    return Trace(program, names, has_peeked=True)


def with_gradients(
    program: Program, results: Collection[str], wanted: Sequence[str], order: int, drawn: Cotangents
) -> Program:
    """Each gradient is that of all these results together. A second is that of all the first."""
    for level in range(1, order + 1) if results and wanted else ():
        cotangents: dict[str, Words] = {
            cotangent_name(y): to_words(drawn(cotangent_name(y), program.signatures[y]))
            for y in results
        }
        steps, outputs = list(program.steps), [gradient_name(x, level) for x in wanted]
        for x, name in zip(wanted, outputs, strict=True):
            sources = [y for y in results if x in program.ancestors([y])] or [*results][:1]
            parts = [name] if len(sources) == 1 else [f"{name} from {y}" for y in sources]
            for part, y in zip(parts, sources, strict=True):
                steps.append(Step.of(part, ops.Grad(), (y, cotangent_name(y), x)))
            total = parts[0]
            for at, part in enumerate(parts[1:], 2):
                steps.append(
                    Step.of(name if at == len(parts) else f"{name} {at}", ops.Add(), (total, part))
                )
                total = steps[-1].out
        program = Program(
            {**program.inputs, **cotangents}, tuple(steps), (*program.outputs, *outputs)
        )
        results = outputs
    return program
