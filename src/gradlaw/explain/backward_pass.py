"""Watches the engine's own backward pass: each rule, what it reads, and each accumulation."""

from collections.abc import Mapping
from typing import cast

from gradlaw.engine.tape import Entries, pull_back
from gradlaw.explain.machine import Machine
from gradlaw.explain.scalars import Scalar
from gradlaw.explain.trace import Pass, Rule, Stage, Traced
from gradlaw.reference.dense import Dense
from gradlaw.spec.declaration import Primitive, Saved
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.ops.movement import Reshape


def backward(machine: Machine, y: Traced, cotangent: Traced, wanted: Mapping[str, Traced]) -> Pass:
    """One pass from y. `wanted` maps the name of each gradient to what it is the gradient of."""
    watcher = _Watcher(machine, Pass([], y, cotangent, y.stage.order + 1))
    entries: Entries = [
        entry and entry._replace(op=cast("Primitive", _Watched(watcher, owner)))
        for entry, owner in zip(machine.entries, machine.owners, strict=True)
    ]
    found = pull_back(entries, y.slot, cotangent, [x.slot for x in wanted.values()])
    watcher.note_accumulation()
    for (name, x), gradient in zip(wanted.items(), found, strict=True):
        watcher.deliver(name, x, cast("Traced | None", gradient))
    return watcher.finished()


class _Watched:
    """Stands in for an op on the tape."""

    def __init__(self, watcher: "_Watcher", result: Traced) -> None:
        self.watcher, self.result = watcher, result
        self.constants = cast("Primitive", result.op).constants

    def backward(self, cotangent: Traced, saved: Saved, position: int) -> Traced:
        return self.watcher.apply_rule(self.result, cotangent, saved, position)


class _Watcher:
    def __init__(self, machine: Machine, this_pass: Pass) -> None:
        self.machine, self.this_pass = machine, this_pass
        self.through: Stage | None = None

    def begin(self, title: str) -> None:
        self.machine.stage = Stage(title, self.this_pass.order)
        self.this_pass.stages.append(self.machine.stage)

    def apply_rule(self, result: Traced, cotangent: Traced, saved: Saved, position: int) -> Traced:
        self.note_accumulation()
        machine = self.machine
        if result.stage is not self.through:
            self.through = result.stage
            self.begin(f"back through {_called(result.stage)}")
        rule = machine.rule = Rule(result, machine.owners[result.operands[position].slot])
        machine.stage.rules.append(rule)
        start = len(machine.stage.values)
        op = cast("Primitive", result.op)
        share = cast("Traced", op.backward(cotangent, saved, position))
        used = {x for value in machine.stage.values[start:] for x in value.operands}
        kept = dict.fromkeys([*saved.operands, saved.output])
        rule.read = [x for x in kept if isinstance(x, Traced) and x in used]
        rule.contribution = self.handed_on(cotangent) if share is cotangent else share
        self.note_gradient(rule.target, rule.contribution)
        return rule.contribution

    def handed_on(self, cotangent: Traced) -> Traced:
        """The cotangent under a name of its own. It keeps its slot, as it does in the engine."""
        data = Dense[Scalar](cotangent.dtype, cotangent.shape, cotangent.elements)
        value = self.machine.add(data, Reshape(cotangent.shape), [cotangent])
        value.slot, value.is_handed_on = cotangent.slot, True
        return value

    def note_accumulation(self) -> None:
        """Whatever the engine computed after a rule returned is the sum of two contributions."""
        rule, self.machine.rule = self.machine.rule, None
        if rule and rule.contribution and self.machine.stage.values[-1] is not rule.contribution:
            rule.accumulation = self.machine.stage.values[-1]
            self.note_gradient(rule.target, rule.accumulation)

    def note_gradient(self, target: Traced, gradient: Traced) -> None:
        if earlier := self.this_pass.gradients.get(target):
            earlier.is_partial = True
            earlier.is_result &= earlier.stage is not gradient.stage
        self.this_pass.gradients[target] = gradient
        gradient.gradient_of, gradient.is_result = target, target.stage is not self.through

    def deliver(self, name: str, x: Traced, gradient: Traced | None) -> None:
        y = cast("Traced", self.this_pass.result)
        if gradient is None:
            self.begin(f"no gradient reaches {x.name} from {y.name}, so it gets +0.0")
            gradient = stretch(x.constant(0), x.shape)
        elif x is y:
            self.begin(f"the gradient of {y.name} by itself is the cotangent")
            gradient = self.handed_on(gradient)
        if gradient.is_handed_on:  # each name needs a slot of its own
            self.machine.enter(gradient)
        self.this_pass.gradients[x] = gradient
        gradient.name, gradient.gradient_of, gradient.is_result = name, x, True

    def finished(self) -> Pass:
        this_pass = self.this_pass
        this_pass.stages = [stage for stage in this_pass.stages if stage.values]
        prefix = "d" if this_pass.order == 1 else f"d{this_pass.order}"
        for target, gradient in this_pass.gradients.items():
            gradient.name = gradient.name or self.machine.claim(prefix + target.name)
        for stage in this_pass.stages:
            stage.values[-1].is_result |= not stage.results
            self.machine.number([value for value in stage.values if value.gradient_of], "g")
            self.machine.number(stage.values, "u")
        return this_pass


def _called(stage: Stage) -> str:
    if not stage.rules:
        return stage.title
    return f"the rules that gave {' and '.join(value.name for value in stage.results)}"
