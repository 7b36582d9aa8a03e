# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 5. Where the chain rule needs help
#
# Autodiff differentiates the program that ran, not the function that you meant. This has a slope
# everywhere, and is 0 for negative x. But every op on the way to the result takes its turn, also
# one in a branch that `where` did not choose. That branch gets a cotangent of zero, the rule of
# `sqrt` divides it by `2 * sqrt(-1)`, and the gradient is NaN.

# %%
import gradlaw as gl


def guarded_once(x):
    return gl.where(x <= 0, 0, gl.sqrt(x) ** 5)


assert guarded_once(gl.tensor(-1)) == 0
assert gl.isnan(gl.grad(guarded_once)(-1))
gl.explain(guarded_once, -1, tangent=1)

# %% [markdown]
# Forward mode gets 0, because there the `where` comes last and drops the NaN. In reverse mode, a
# second `where` must keep the -1 away from `sqrt`.


# %%
def guarded_twice(x):
    return gl.where(x <= 0, 0, gl.sqrt(gl.where(x <= 0, 1, x)) ** 5)


assert gl.jvp(guarded_once, (-1,), (1,))[1] == gl.grad(guarded_twice)(-1) == 0

# %% [markdown]
# `gl.detach` gives the same value, as a constant. The derivative of `round` is 0 wherever it has
# one, so a network that rounds would learn nothing. This *straight-through* form rounds its value,
# and has the gradient of x itself:


# %%
def rounded(x):
    return x + gl.detach(gl.round(x) - x)


assert gl.grad(gl.round)(2.75) == 0
assert [each.item() for each in gl.value_and_grad(rounded)(2.75)] == [3, 1]

# %% [markdown]
# A *custom rule* replaces the chain rule inside one function. The slope of log(1 + exp(x)) is
# sigmoid(x), which is never above 1. Step by step it is exp(x) / (1 + exp(x)), which is NaN once
# `exp` overflows. The rule has two halves: the first gives the result and what to keep of the
# forward pass, and the second gives a gradient for each argument.


# %%
@gl.custom_vjp
def softplus(x):
    return gl.where(x > 40, x, gl.log1p(gl.exp(x)))


softplus.defvjp(lambda x: (softplus(x), x), lambda x, g: (g * gl.sigmoid(x),))

assert gl.isnan(gl.grad(softplus.function)(1000))
assert gl.grad(softplus)(1000) == 1
assert gl.grad(gl.grad(softplus))(0) == 0.25

# %% [markdown]
# ## Exercise
#
# Nothing makes a custom rule true, so check it. A softmax's Jacobian is not diagonal: raise one
# input, and all the other results fall. The rule below treats each element on its own. Mend it.


# %% tags=["exercise"]
def softmax_rule(y, g, axis):
    """The gradient of x, from y = softmax(x) and its cotangent."""
    return y * (1 - y) * g


# %%
@gl.custom_vjp
def softmax(x, axis):
    return gl.softmax(x, axis)


def forward(x, axis):
    y = softmax(x, axis)
    return y, (y, axis)


softmax.defvjp(forward, lambda kept, g: (softmax_rule(kept[0], g, kept[1]), None))
mine = gl.Adapter(
    "mine",
    dtypes=["float64"],
    ops={"softmax": lambda x, axis: softmax(x, axis)},
    from_numpy=gl.tensor,
    vjp=gl.vjp,
    jvp=gl.jvp,
)

if __name__ == "__main__":
    laws = ["op.gradient", "op.second_derivative", "op.tangent"]
    report = gl.check(mine, ops="softmax", laws=laws, profile="spec")
    print(report)
