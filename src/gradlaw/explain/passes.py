"""Watches the engine's own passes over the tape: each rule, what it reads, and each addition."""

from collections.abc import Callable, Mapping
from typing import Any, cast

from gradlaw.engine.tape import Entries, Entry, pull_back, push_forward
from gradlaw.explain.machine import Machine
from gradlaw.explain.scalars import Scalar
from gradlaw.explain.trace import Pass, Rule, Stage, Traced
from gradlaw.reference.dense import Dense
from gradlaw.spec.declaration import Primitive, Saved
from gradlaw.spec.ops.broadcasting import stretch
from gradlaw.spec.ops.movement import Reshape
from gradlaw.spec.tangents import Tangents
from gradlaw.spec.values import Value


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


def forward(machine: Machine, y: Traced, tangent: Traced, x: Traced, name: str) -> Pass:
    """One pass of forward mode, from x to y."""
    this_pass = Pass([], y, tangent, y.stage.order + 1, by=x)
    watcher, entries = _Watcher(machine, this_pass), list[Any](machine.entries)
    (found,) = push_forward(entries, {x.slot: tangent}, [y.slot], watcher.apply_forward_rule)
    if found is None:
        watcher.begin(f"{y.name} does not depend on {x.name}, so its tangent is +0.0")
        found = stretch(y.constant(0), y.shape)
    elif x is y:
        watcher.begin(f"{y.name} has the tangent that it was given")
        found = watcher.handed_on(tangent)
    watcher.hand_over(name, y, cast("Traced", found))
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
        self.machine.stage = Stage(title, self.this_pass.order, is_tangent=bool(self.this_pass.by))
        self.this_pass.stages.append(self.machine.stage)

    def apply_rule(self, result: Traced, cotangent: Traced, saved: Saved, position: int) -> Traced:
        self.note_accumulation()
        rule = Rule(result, self.machine.owners[result.operands[position].slot])
        op = cast("Primitive", result.op)
        share = self.run(rule, saved, lambda: op.backward(cotangent, saved, position))
        self.note_gradient(rule.target, share)
        return share

    def apply_forward_rule(self, slot: int, tangents: Tangents) -> Traced:
        entry, result = cast("Entry", self.machine.entries[slot]), self.machine.owners[slot]
        tangent = self.run(Rule(result, result), entry.saved, lambda: entry.push(tangents))
        self.machine.rule, self.this_pass.gradients[result] = None, tangent
        tangent.gradient_of, tangent.is_result = result, result.is_result
        return tangent

    def run(self, rule: Rule, saved: Saved, compute: Callable[[], Value]) -> Traced:
        machine, stage = self.machine, rule.result.stage
        if stage is not self.through:
            self.through = stage
            self.begin(f"{'forward' if self.this_pass.by else 'back'} through {_called(stage)}")
        machine.rule = rule
        machine.stage.rules.append(rule)
        start = len(machine.stage.values)
        share = cast("Traced", compute())
        made = machine.stage.values[start:]
        used = {x for value in made for x in value.operands}
        kept = dict.fromkeys([*saved.operands, saved.output])
        rule.read = [x for x in kept if isinstance(x, Traced) and x in used]
        rule.contribution = share if share in made else self.handed_on(share)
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
        self.hand_over(name, x, gradient)

    def hand_over(self, name: str, x: Traced, gradient: Traced) -> None:
        if gradient.is_handed_on:  # each name needs a slot of its own
            self.machine.enter(gradient)
        self.this_pass.gradients[x] = gradient
        gradient.name, gradient.gradient_of, gradient.is_result = name, x, True

    def finished(self) -> Pass:
        this_pass = self.this_pass
        this_pass.stages = [stage for stage in this_pass.stages if stage.values]
        form = (
            "{}_dot" if this_pass.by else f"d{this_pass.order if this_pass.order > 1 else ''}{{}}"
        )
        for target, gradient in this_pass.gradients.items():
            gradient.name = gradient.name or self.machine.claim(form.format(target.name))
        for stage in this_pass.stages:
            stage.values[-1].is_result |= not stage.results
            self.machine.number([value for value in stage.values if value.gradient_of], "g")
            self.machine.number(stage.values, "u")
        return this_pass


def _called(stage: Stage) -> str:
    if not stage.rules:
        return stage.title
    return f"the rules that gave {' and '.join(value.name for value in stage.results)}"
