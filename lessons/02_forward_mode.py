# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 2. Forward mode
#
# A function from n numbers to m has m·n derivatives. Their matrix is its *Jacobian*, J. Move the
# input in a direction v, called a *tangent*, and the result moves in the direction Jv. That
# *Jacobian-vector product* is what `gl.jvp` gives, and it never forms J.

# %%
from itertools import count

import numpy as np

import gradlaw as gl


def f(x):
    return gl.concat([x * x, x[:1] * x[1:]], axis=0)


x, v = gl.tensor([3, 5]), gl.tensor([1, 10])
jacobian = gl.jacobian(f, mode="forward")(x)
assert jacobian.tolist() == [[6, 0], [0, 10], [5, 3]]
assert gl.jvp(f, (x,), (v,))[1].tolist() == (jacobian @ v).tolist() == [6, 100, 35]

# %% [markdown]
# Each op turns its operands' tangents into its result's, in the order in which the ops ran. So this
# is *forward mode*. The tangent [1, 0] gives J's first column, and the whole of J takes n passes.

# %%
gl.explain(lambda x: gl.exp(x) * x, [0.5, 2], tangent=[1, 0], order=0, dtype=gl.float32)

# %% [markdown]
# To build it, let each number carry its tangent, and give each op a rule. Python's own `if` and
# `for` need none, since the rules see only the ops that really ran.
#
# The rules use the same ops, so a `jvp` can run inside another, which gives second derivatives.
# Each call then needs a *level* of its own. An op serves the innermost level among its operands,
# to which all else is a constant, and hands what is inside them on to the levels further out.

# %%
levels = count()


class Dual:
    def __init__(self, value, tangent, level):
        self.value, self.tangent, self.level = value, tangent, level


def apart(x, level):
    """Its value and its tangent, as this level sees them."""
    return (x.value, x.tangent) if isinstance(x, Dual) and x.level == level else (x, 0)


def op(compute, rule):
    def apply(*operands):
        level = max((x.level for x in operands if isinstance(x, Dual)), default=None)
        if level is None:
            return compute(*operands)
        values, tangents = zip(*(apart(x, level) for x in operands), strict=True)
        return Dual(apply(*values), rule(*values, *tangents), level)

    return apply


add = op(np.add, lambda a, b, ta, tb: add(ta, tb))
sub = op(np.subtract, lambda a, b, ta, tb: sub(ta, tb))
mul = op(np.multiply, lambda a, b, ta, tb: add(mul(ta, b), mul(a, tb)))


def jvp(function, primals, tangents):
    level = next(levels)
    duals = (Dual(x, t, level) for x, t in zip(primals, tangents, strict=True))
    return apart(function(*duals), level)


def slope(function):
    return lambda x: jvp(function, (x,), (1,))[1]


assert slope(slope(lambda x: mul(x, mul(x, x))))(3) == 18
# The inner slope is 1 whatever x is. With one level for both calls, this would give 2.
assert slope(lambda x: mul(x, slope(lambda y: add(x, y))(1)))(1) == 1

# %% [markdown]
# ## Exercise
#
# Write the rule of a / b. Either operand may move.


# %% tags=["exercise"]
def div_rule(a, b, ta, tb):
    """The tangent of a / b, by `add`, `sub`, `mul` and `div`."""
    return div(ta, b)


# %%
div = op(np.divide, div_rule)
mine = gl.Adapter("mine", dtypes=["float64"], ops={"mul": mul, "div": div}, jvp=jvp)

if __name__ == "__main__":
    report = gl.check(mine, ops=["mul", "div"], laws="op.tangent", profile="spec")
    print(report)
