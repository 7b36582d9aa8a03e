"""Programs on given arrays, and verdicts on replies that a test computes."""

import numpy as np

from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import NUMPY_TYPES, to_words
from gradlaw.fast.kernels import FAST
from gradlaw.laws.generators.calls import call
from gradlaw.laws.generators.sketch import Sketch
from gradlaw.laws.generators.sources import FixedSource
from gradlaw.laws.judge.accuracy import Measure
from gradlaw.laws.judge.replies import judge
from gradlaw.spec.cases import Outputs
from gradlaw.spec.formats import FORMATS, float32
from gradlaw.spec.profile import SPEC, Scope


def program_of(name, *arrays, g=None, **parameters):
    """The result is y, and with a cotangent the gradients are d, d2 and so on."""
    sketch = Sketch(float32, FixedSource())
    operands = [sketch.given(to_words(np.asarray(x))) for x in arrays]
    y = sketch.step(call(name, *(x.shape for x in operands), **parameters).op, operands)
    if g is not None:
        cotangent = sketch.given(to_words(np.asarray(g)), "g")
        for x in sketch.differentiable(operands):
            sketch.grad(y, cotangent, x)
    return sketch.program()


def under(op, **conventions):
    scopes = ((name, dtype) for name in conventions for dtype in FORMATS.values())
    return SPEC.changed({Scope(name, op, dtype): conventions[name] for name, dtype in scopes})


@np.errstate(all="ignore")
def judgement_on(program, profile=SPEC, measure=Measure.NOTHING, **given):
    """On the spec's reply with these values replaced, each rounded to its format."""
    expected, values = answer(program, FAST), {}
    for name, array in given.items():
        dtype, shape = program.signatures[name]
        values[name] = to_words(np.broadcast_to(array, shape).astype(NUMPY_TYPES[dtype]))
    return judge(program, Outputs({**expected.values, **values}), expected, profile, measure)


def verdict_on(*case, **given):
    return judgement_on(*case, **given).verdict
