"""What torch's gradcheck and assert_close make of a fault, used as a careful tester would.

Both get 30 random calls of the faulty op, with literals and variants, and assert_close gets special
values and a long call too. Both keep their default tolerances. assert_close compares values and
gradients with the correct twin's, and a call counts for gradcheck only if the twin passes it.
"""

import numpy as np
import torch

import gradlaw as gl
from gradlaw.backends.adapter import arguments_of
from gradlaw.laws.generators import palettes
from gradlaw.laws.generators.calls import call, draw_call
from gradlaw.laws.generators.fixed_calls import long_calls
from gradlaw.laws.generators.operands import variant
from gradlaw.laws.generators.sketch import one_call
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.spec.cases import Outputs
from gradlaw.spec.families import ARITHMETIC, curve_of
from gradlaw.spec.ops.elementwise import Curve
from zoo.checks import twin_of
from zoo.engine import Engine, EngineAdapter, Var
from zoo.extended.library import Extended


def _calls(fault, source, formats):
    op, engine = fault.op, fault.engine
    formats = [*formats, *(getattr(gl, kind) for kind in engine.kinds)]
    calls = [draw_call(op, source, formats) for _ in range(30)]
    if issubclass(engine, Extended):
        calls[::2] = (variant(each, turn) or each for turn, each in enumerate(calls[::2]))
    if op in (*ARITHMETIC, "pow"):
        calls += [call(op, *pair) for x in (2.0, 0.1, 0.0) for pair in ((x, (8,)), ((8,), x))]
    return calls


def _as_torch(words):
    raw = torch.tensor(list(words.buffer), dtype=torch.uint8)
    dtype = getattr(torch, words.dtype.name)
    return raw.view(dtype) if words.size else torch.zeros(0, dtype=dtype)


def by_assert_close(fault):
    source, dtype = FixedSource(fault.op), getattr(gl, fault.dtype)
    faulty, twin = EngineAdapter(fault.engine()), EngineAdapter(twin_of(fault.engine)())
    calls = _calls(fault, source, [gl.bfloat16]) + long_calls(fault.op, 1000, [gl.bfloat16])
    for valid in calls:
        for palette in (palettes.ordinary, palettes.specials):
            program = one_call(valid, dtype, source, [palette], palettes.ordinary)
            given, expected = faulty.answer(program), twin.answer(program)
            if not isinstance(given, Outputs):
                return True
            try:
                for name, words in expected.values.items():
                    assert given.values[name].shape == words.shape
                    actual = _as_torch(given.values[name])
                    torch.testing.assert_close(actual, _as_torch(words), equal_nan=True)
            except AssertionError:
                return True
    return False


def _lifted(function, engine):
    """A function of Vars to a list of Vars, as a torch function with the engine's own gradients."""

    class Lifted(torch.autograd.Function):
        @staticmethod
        def forward(context, *tensors):
            context.save_for_backward(*tensors)
            results = function(*(Var(x.detach().numpy().copy()) for x in tensors))
            return tuple(torch.tensor(y.value.copy()) for y in results)

        @staticmethod
        def backward(context, *cotangents):
            count = len(context.saved_tensors)

            def gradients(*values):
                operands = values[:count]
                pairs = list(zip(function(*operands), values[count:], strict=True))
                return [
                    Engine.accumulate(engine, [engine.grad(y, g, x) for y, g in pairs])
                    for x in operands
                ]

            return _lifted(gradients, engine)(*context.saved_tensors, *cotangents)

    return Lifted.apply


def _passes_gradcheck(engine, program):
    (step,) = program.steps
    kernel = EngineAdapter(engine).entry(step.op)
    tensors = {name: _as_torch(x).reshape(x.shape) for name, x in program.inputs.items()}
    floats = {name: x for name, x in tensors.items() if x.is_floating_point()}

    def function(*varied):
        known = {name: Var(x.numpy()) for name, x in tensors.items() if name not in floats}
        known |= zip(floats, varied, strict=True)
        operands, named = arguments_of(step, [known.get(x, x) for x in step.args if x is not None])
        named |= {"dtype": np.dtype(np.float64)} if "dtype" in named else {}
        return [kernel(*operands, **named)]

    inputs = [x.requires_grad_() for x in floats.values()]
    checks = (torch.autograd.gradcheck, torch.autograd.gradgradcheck)
    try:
        return all(check(_lifted(function, engine), inputs, fast_mode=True) for check in checks)
    except Exception:
        return False


def by_gradcheck(fault):
    source = FixedSource(fault.op)
    torch.manual_seed(0)
    for valid in _calls(fault, source, [gl.float64]):
        is_bounded = curve_of(fault.op) & (Curve.OF_POSITIVES | Curve.ABOVE_MINUS_ONE)
        palette = palettes.positive if is_bounded else palettes.ordinary
        program = one_call(valid, gl.float64, source, [palette], None)
        fails = not _passes_gradcheck(fault.engine(), program)
        if fails and _passes_gradcheck(twin_of(fault.engine)(), program):
            return True
    return False
