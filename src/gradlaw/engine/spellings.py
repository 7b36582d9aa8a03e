"""How gradlaw spells what numpy, torch and JAX call something else, for error messages."""

from gradlaw.spec.families import CHECKED_OPS

_SPELLINGS = {
    "backward grad requires_grad requires_grad_ zero_grad": "gl.grad(f)(x), of a function f",
    "no_grad stop_gradient detach": "gl.detach(x)",
    "jacfwd": 'gl.jacobian(f, mode="forward")',
    "jacrev": "gl.jacobian(f)",
    "array asarray from_numpy": "gl.tensor(values, dtype)",
    "rand randn random normal eye linspace full": "gl.tensor(array), of an array from numpy",
    "zeros_like": "gl.zeros(x.shape, x.dtype)",
    "ones_like": "gl.ones(x.shape, x.dtype)",
    "astype to float double half long type": "gl.cast(x, dtype)",
    "transpose t swapaxes mT": "x.T, or gl.permute(x, axes)",
    "view flatten ravel": "x.reshape(-1)",
    "dot mm einsum": "a @ b",
    "outer": "a[:, None] * b",
    "multiply subtract divide negative": "the operator itself",
    "absolute fabs": "abs(x)",
    "maximum.reduce amax": "gl.max_along(x, axis)",
    "minimum.reduce amin": "gl.min_along(x, axis)",
    "all logical_and.reduce": "mask.numpy().all()",
    "any logical_or.reduce": "mask.numpy().any()",
    "allclose": "np.allclose(a, b), or gl.testing.assert_same_words(a, b)",
    "at": "gl.where or gl.put_at, for a changed tensor",
    "split chunk": "slices, such as x[:2] and x[2:]",
    "pi e inf nan": "Python's own number, from math",
    "nn functional": "the op itself, such as gl.relu(x) or gl.linear(x, weight, bias)",
    "mse_loss": "((a - b) ** 2).mean()",
    "tree tree_map": "a comprehension, such as {name: f(x) for name, x in params.items()}",
    "custom_jvp": "gl.custom_vjp, whose rule serves both modes",
    "size numel dim": "x.shape, x.ndim or len(x)",
    "data value": "x.item(), x.tolist() or x.numpy()",
    "square": "x * x",
    "power": "a ** b",
    "clip": "gl.clamp(x, low, high)",
    "cat concatenate": "gl.concat(parts, axis=0)",
    "stack": "gl.concat([x[None] for x in parts], axis=0)",
    "expand_dims": "x[None], or gl.unsqueeze(x, axis)",
    "var": "gl.variance_along(x, axis)",
    "std": "gl.sqrt(gl.variance_along(x, axis))",
    "one_hot": "gl.cast(labels[:, None] == gl.arange(count), dtype)",
    "vmap": "the function over a leading axis, or a loop",
    "cpu cuda device": "the tensor itself, which is on the CPU",
    "jit compile": "the function itself, which runs as it is written",
    "copy clone": "the tensor itself, which is immutable",
}


def instead_of(name: str) -> str:
    """The end of a sentence, or nothing."""
    for names, ours in _SPELLINGS.items():
        if name in names.split():
            return f"; write {ours}"
    if f"{name}_along" in CHECKED_OPS:
        return f"; write gl.{name}_along(x, axis)"
    return f"; write gl.{name}(x, ...)" if name in CHECKED_OPS else ""
