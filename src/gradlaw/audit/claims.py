"""What a call's formula says of each result, made ready to be cut up and judged."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from gradlaw.audit.calls import Call, Result
from gradlaw.engine.tracer import fresh
from gradlaw.fast.arrays import FORMAT_OF, Array, to_array
from gradlaw.fast.kernels import FAST
from gradlaw.formulas.scene import NoFormula, Open, Scene
from gradlaw.formulas.terms import shaped, to, wrapped
from gradlaw.laws.generators.sketch import Term
from gradlaw.laws.judge.fusion import only_moves, widens
from gradlaw.laws.search.pieces import Arrays, Cutter, evaluated
from gradlaw.spec import ops
from gradlaw.spec.families import FUSED, TRANSCENDENTAL
from gradlaw.spec.profile import Profile
from gradlaw.spec.program import Step, ancestors
from gradlaw.spec.shapes import Signature
from gradlaw.spec.traits import Averages, Contracts, Decides, Moves, Rearranges, Selects, Sums
from gradlaw.spec.values import Value

_REGROUPING = (ops.Reshape, ops.Squeeze, ops.Unsqueeze)


def in_a_format(x: Array) -> Array:
    """Narrow integers become int32."""
    return x if x.dtype in FORMAT_OF else x.astype(np.int32)


def _is_exact(step: Step, signatures: Mapping[str, Signature]) -> bool:
    """Whether every correct library gets the same from it, so that it need not be judged."""
    has_floats = any(signatures[name].dtype.is_float for name in step.names)
    return only_moves(step) or widens(step, signatures) or not has_floats


class Claim:
    """That one result is what some steps give.

    The exact steps that come first are only carried out. The rest are judged, on what those give.
    """

    def __init__(
        self,
        position: int,
        steps: Sequence[Step],
        signatures: Mapping[str, Signature],
        result: str,
        reason: str = "",
    ) -> None:
        self.position, self.result, self.reason = position, result, reason
        """`reason` says why the result is open, if it is."""
        needed = ancestors(steps, [result])
        self.steps = [step for step in steps if step.out in needed]
        self.signatures = {name: signatures[name] for name in needed}
        self.sources = needed - {step.out for step in self.steps}
        self.is_moving = all(_is_exact(step, signatures) for step in self.steps)
        self.plans: dict[object, Any] = {}

    @cached_property
    def _parts(self) -> tuple[list[Step], dict[str, str], Cutter]:
        """The early steps, what each input of the others is called before, and those others."""
        steps, name, signatures = list(self.steps), self.result, dict(self.signatures)
        while steps and steps[-1].out == name and isinstance(steps[-1].declaration, _REGROUPING):
            name = steps.pop().names[0]
        if not steps:
            steps = [Step.of(f"{name}'", ops.Reshape(signatures[name].shape), (name,))]
            name, signatures[steps[0].out] = steps[0].out, signatures[name]
        late = {name}
        varied = {step.names[2] for step in steps if step.op == "grad"}
        for step in steps:
            stretches = isinstance(step.declaration, ops.BroadcastTo)
            follows = not (late | varied).isdisjoint(step.names)
            if stretches or follows or not _is_exact(step, signatures):
                late.add(step.out)
        early, judged = ([x for x in steps if (x.out in late) == is_late] for is_late in (0, 1))
        # A view of an operand goes by the operand's name.
        called: dict[str, str] = {}
        for old in dict.fromkeys(x for step in judged for x in step.names if x not in late):
            roots = sorted(ancestors(early, [old]) & self.sources, key=lambda x: x[0] == "c")
            wish = roots[0] if len(roots) == 1 else old
            called[old] = fresh(wish, lambda x: x in late or x in called.values())
        judged = [
            Step.of(x.out, x.declaration, tuple(called.get(cast("str", a), a) for a in x.args))
            for x in judged
        ]
        held = {called.get(x, x): signatures[x] for x in (*late, *called)}
        return early, called, Cutter(judged, held, name)

    @property
    def cutter(self) -> Cutter:
        return self._parts[2]

    def inputs(self, arrays: Arrays) -> dict[str, Array]:
        """Of the steps that are judged."""
        early, called, _ = self._parts
        found = {}
        for old, new in called.items():
            needed = ancestors(early, [old])
            steps, own = [x for x in early if x.out in needed], needed & self.sources
            found[new] = (
                evaluated(steps, {x: arrays[x] for x in own}, old, FAST) if steps else arrays[old]
            )
        return found

    def whole(self, arrays: Arrays) -> Array:
        return evaluated(self.steps, {x: arrays[x] for x in self.sources}, self.result, FAST)

    def has(self, *traits: type) -> bool:
        return any(isinstance(step.declaration, traits) for step in self.cutter.steps)

    @cached_property
    def computes(self) -> bool:
        """Whether it makes new numbers, and does not only choose among those that it is given."""
        choosing = Moves | Selects | Rearranges | Decides
        is_chosen = all(isinstance(step.declaration, choosing) for step in self.steps)
        return not (self.reason or self.is_moving or is_chosen)

    @cached_property
    def has_functions(self) -> bool:
        return any(step.op in TRANSCENDENTAL or step.op in FUSED for step in self.steps)

    @cached_property
    def is_quick(self) -> bool:
        """Whether the spec's own words take about as long as the library's did."""
        sums = (x for x in self.steps if isinstance(x.declaration, Sums | Contracts | Averages))
        return not self.has_functions and all(x.op == "add_at" for x in sums)

    @cached_property
    def adds(self) -> bool:
        """Whether it is a sum that small integers make exact, whatever its order."""
        is_float = self.signatures[self.result].dtype.is_float
        if self.is_moving or self.has_functions or self.reason or not is_float:
            return False
        sums = [
            at
            for at, x in enumerate(self.steps)
            if isinstance(x.declaration, Sums | Contracts | Averages)
        ]
        return len(sums) == 1


class Formula:
    """A call's claims. It serves other calls of the same signature, unless it `has_peeked`."""

    def __init__(self, call: Call, profile: Profile) -> None:
        scene = Scene(profile)
        scene.results = [x.array if x.array is None else in_a_format(x.array) for x in call.results]
        named = zip(map(in_a_format, call.operands), call.operand_names, strict=True)
        operands = [scene.operand_of(array, name) for array, name in named]
        with scene.entered():
            said = list(flattened(call.formula(scene, operands)))
            given = [x for x in call.results[len(said) :] if x.array is not None and x.array.size]
            if given:
                raise NoFormula(f"no formula gives its {given[0].name}")
            self.claims = [
                _claim(scene, at, each, result)
                for at, (each, result) in enumerate(zip(said, call.results, strict=False))
                if each is not None and result.array is not None
            ]
        self.operand_names = [x.name for x in operands]
        self._constants = {name: to_array(words) for name, words in scene.inputs.items()}
        self._read_back = {term.name: at for at, term in scene.read_back.items()}
        self.has_peeked, self.asked, self.granted = bool(scene.peeked), scene.asked, scene.granted
        self.repeatable = self.places(scene.repeatable)
        self.reads = self.places(scene.peeked.union(*(claim.sources for claim in self.claims)))

    def places(self, names: set[str]) -> list[int]:
        """Of the operands among these."""
        return [at for at, name in enumerate(self.operand_names) if name in names]

    def arrays(self, call: Call) -> dict[str, Array]:
        given = {self.operand_names[at]: call.operands[at] for at in self.reads}
        given |= {x: cast("Array", call.results[at].array) for x, at in self._read_back.items()}
        return self._constants | {name: in_a_format(x) for name, x in given.items()}


def flattened(said: object) -> Iterator[Any]:
    if isinstance(said, list | tuple) and not isinstance(said, Open):
        for each in said:
            yield from flattened(each)
    else:
        yield said


def _claim(scene: Scene, position: int, said: Value | Open, result: Result) -> Claim:
    value, reason = said if isinstance(said, Open) else (said, "")
    name = as_given(scene, position, value, result).name
    return Claim(position, scene.steps, scene.known, name, reason)


def as_given(scene: Scene, position: int, value: Value, result: Result) -> Term:
    """What a formula says, in the format and the shape in which the library gives it."""
    raw = cast("Array", result.array)
    dtype = FORMAT_OF[in_a_format(raw).dtype]
    # Each device saves what it needs later in a format and a shape of its own.
    is_saved = position > 0 and dtype.is_float and value.dtype.is_float
    if is_saved and raw.size == np.prod(value.shape):
        value = shaped(value, raw.shape)
    if is_saved or result.is_written or raw.dtype not in FORMAT_OF:
        value = to(value, dtype)
    if raw.dtype not in FORMAT_OF and (scene.inputs or not all(map(only_moves, scene.steps))):
        value = wrapped(value, raw.dtype)
    return cast("Term", value)
