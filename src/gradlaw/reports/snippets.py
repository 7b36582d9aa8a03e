"""A failing case as a few lines of torch or JAX, to paste into a bug report."""

import math
import re
from collections.abc import Callable, Iterable
from itertools import groupby
from string import Formatter
from typing import Any

from gradlaw.backends import spelling
from gradlaw.reports.tensors import runs_of
from gradlaw.spec.program import Program, Step
from gradlaw.spec.rounding import decimal
from gradlaw.spec.shapes import Shape, window_span
from gradlaw.spec.words import Words

_MOST_RUNS = 200

_OPERATORS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "pow": "{0} ** {1}",
    "neg": "-{0}",
    "matmul": "{0} @ {1}",
    "reshape": "{0}.reshape({shape})",
    "sum": "{0}.sum()",
    "mean": "{0}.mean()",
    "squeeze": "{0}.squeeze({axis})",
    "sum_along": "{0}.sum({axis})",
    "mean_along": "{0}.mean({axis})",
}
_FUNCTIONS = ("abs", "sqrt", "exp", "log", "tanh", "maximum", "minimum")

_TORCH = {
    **_OPERATORS,
    **{name: f"torch.{name}({{all}})" for name in (*_FUNCTIONS, "sigmoid", "relu")},
    **{
        name: f"{{0}}.{name}({{axis}})"
        for name in ("softmax", "log_softmax", "logsumexp", "unsqueeze")
    },
    "cast": "{0}.to(torch.{dtype})",
    "max_along": "{0}.max({axis}).values",
    "sum_to_size": "{0}.sum_to_size({shape})",
    "reduce_to": "{0}.sum_to_size({shape}).unsqueeze(0).sum(0)",
    "broadcast_to": "{0}.broadcast_to({shape})",
    "broadcast_along": "{0}.unsqueeze({axis}).expand({result})",
    "broadcast_axes": "{0}.reshape({with_ones}).expand({shape})",
    "permute": "{0}.permute({axes})",
    "concat": "torch.cat([{all}], {axis})",
    "narrow": "{0}.narrow({axis}, {start}, {length})",
    "pad": "F.pad({0}, {flat_widths})",
    "unfold": "{0}.unfold({axis}, {span}, {stride})[..., ::{dilation}].movedim(-1, {axis} + 1)",
    "gather": "{0}.index_select({axis}, {0}.new_tensor({indices}, dtype=torch.long))",
    "scatter": "{0}.new_zeros({result}).index_add({axis},"
    " {0}.new_tensor({indices}, dtype=torch.long), {0})",
    "fold": "{0}.new_zeros({result}).index_add({axis}, {0}.new_tensor({lanes}, dtype=torch.long),"
    " {0}.reshape({merged}))",
    "max_pool": "F.max_pool2d({0}, {size}, {stride}, {padding}, {dilation})",
    "avg_pool": "F.avg_pool2d({0}, {size}, {stride})",
    "conv2d": "F.conv2d({0}, {1}, stride={stride}, padding={padding}, dilation={dilation})",
    "layer_norm": "F.layer_norm({0}, {0}.shape[-1:], eps={eps})",
    "rms_norm": "F.rms_norm({0}, {0}.shape[-1:], eps={eps})",
    "cross_entropy": "F.cross_entropy({0}, {0}.new_tensor({targets}, dtype=torch.long))",
}

_JAX = {
    **_OPERATORS,
    **{name: f"jnp.{name}({{all}})" for name in _FUNCTIONS},
    **{name: f"jax.nn.{name}({{0}})" for name in ("sigmoid", "relu")},
    **{name: f"jax.nn.{name}({{0}}, {{axis}})" for name in ("softmax", "log_softmax", "logsumexp")},
    "cast": "{0}.astype(jnp.{dtype})",
    "max_along": "{0}.max({axis})",
    "sum_to_size": "{0}.sum({stretched}).reshape({shape})",
    "reduce_to": "{0}.sum({stretched}).reshape({shape})",
    "unsqueeze": "jnp.expand_dims({0}, {axis})",
    "broadcast_to": "jnp.broadcast_to({0}, {shape})",
    "broadcast_along": "jnp.broadcast_to(jnp.expand_dims({0}, {axis}), {result})",
    "broadcast_axes": "jnp.broadcast_to({0}.reshape({with_ones}), {shape})",
    "permute": "{0}.transpose({axes})",
    "concat": "jnp.concat([{all}], axis={axis})",
    "narrow": "jax.lax.slice_in_dim({0}, {start}, {start} + {length}, axis={axis})",
    "pad": "jnp.pad({0}, {widths})",
    "unfold": "jnp.take({0}, jnp.array({lanes}), {axis}).reshape({result})",
    "gather": "jnp.take({0}, jnp.array({indices}, int), {axis})",
    "scatter": "jnp.zeros({result}, {0}.dtype).at[{before}jnp.array({indices}, int)].add({0})",
    "fold": "jnp.zeros({result}, {0}.dtype).at[{before}jnp.array({lanes})]"
    ".add({0}.reshape({merged}))",
    "max_pool": "jax.lax.reduce_window({0}, -inf, jax.lax.max, (1, 1, {size}, {size}),"
    " (1, 1, {stride}, {stride}), [(0, 0)] * 2 + [({padding}, {padding})] * 2,"
    " window_dilation=(1, 1, {dilation}, {dilation}))",
    "avg_pool": "jax.lax.reduce_window({0}, 0.0, jax.lax.add, (1, 1, {size}, {size}),"
    " (1, 1, {stride}, {stride}), 'VALID') / {size} ** 2",
    "conv2d": "jax.lax.conv_general_dilated({0}, {1}, ({stride}, {stride}),"
    " [({padding}, {padding})] * 2, rhs_dilation=({dilation}, {dilation}))",
    "layer_norm": "jax.nn.standardize({0}, axis=-1, epsilon={eps})",
    "cross_entropy": "-jnp.take_along_axis(jax.nn.log_softmax({0}, 1),"
    " jnp.array({targets}, int)[:, None], 1).mean()",
}


class _Derived(dict[str, Any]):
    """A step's parameters, and what the templates derive from them."""

    def __init__(self, step: Step, operand: Shape, result: Shape) -> None:
        super().__init__(step.params, result=result, all=", ".join(map(_argument, step.args)))
        self.operand = operand

    def __missing__(self, name: str) -> object:
        x = self.operand
        derivations: dict[str, Callable[[], object]] = {
            "with_ones": lambda: spelling.with_ones(x, self["axes"]),
            "stretched": lambda: spelling.stretched_axes(x, self["shape"]),
            "widths": lambda: spelling.pad_widths(x, self["axis"], self["start"], self["extent"]),
            "flat_widths": lambda: [width for pair in self["widths"][::-1] for width in pair],
            "span": lambda: window_span(self["size"], self["dilation"]),
            "merged": lambda: spelling.merged(x, self["axis"]),
            "before": lambda: ":, " * self["axis"],
            "lanes": lambda: spelling.window_indices(
                self.get("extent", x[self["axis"]]), self["size"], self["stride"], self["dilation"]
            ),
        }
        return derivations[name]()


def _argument(argument: str | float) -> str:
    if isinstance(argument, str):
        return argument
    return f"({argument!r})" if math.copysign(1, argument) < 0 else repr(argument)


def _call(templates: dict[str, str], program: Program, step: Step) -> str:
    operand, result = (program.signatures[name].shape for name in (step.names[0], step.out))
    if step.op == "sum_to_size" and operand == result and templates is _JAX:
        return f"{step.names[0]}.reshape({result})"
    arguments = list(map(_argument, step.args))
    return Formatter().vformat(templates[step.op], arguments, _Derived(step, operand, result))


def _elements(words: Words) -> str:
    """A Python expression for the flat elements."""
    pieces: list[str] = []
    for word, count in runs_of(words):
        number = decimal(words.dtype, word).lower()
        pieces += [f"[{number}] * {count}"] if count > 4 else [f"[{number}]"] * count
    groups = groupby(pieces, key=lambda piece: piece.endswith("]"))
    return " + ".join(
        " + ".join(group).replace("] + [", ", ") if single else " + ".join(group)
        for single, group in groups
    )


def _torch_lines(program: Program, variant: str) -> list[str]:
    options = f', device="{variant}"' if variant not in ("", "compile") else ""
    tracked = ".requires_grad_()" if "grad" in program.ops else ""
    lines = ["import torch", "import torch.nn.functional as F"]
    for name, x in program.inputs.items():
        made = f"torch.tensor({_elements(x) or []}, dtype=torch.{x.dtype}{options})"
        lines.append(f"{name} = {made}.reshape({x.shape}){tracked}")
    forward = [step for step in program.steps if step.op != "grad"]
    if variant == "compile":
        inputs, made = ", ".join(program.inputs), "".join(f"{step.out}, " for step in forward)
        lines += ["@torch.compile", f"def f({inputs}):"]
        lines += [f"    {step.out} = {_call(_TORCH, program, step)}" for step in forward]
        lines += [f"    return ({made})", f"({made}) = f({inputs})"]
    differentiated = program.ancestors(s.names[0] for s in program.steps if s.op == "grad")
    for step in program.steps:
        if step.op == "grad":
            y, cotangent, wanted = step.names
            keep = "create_graph" if step.out in differentiated else "retain_graph"
            lines.append(
                f"({step.out},) = torch.autograd.grad({y}, {wanted}, {cotangent}, {keep}=True,"
                " materialize_grads=True)"
            )
        elif variant != "compile":
            lines.append(f"{step.out} = {_call(_TORCH, program, step)}")
    return lines


def _jax_steps(program: Program, steps: Iterable[Step]) -> list[str]:
    lines = []
    for step in steps:
        if step.op != "grad":
            lines.append(f"{step.out} = {_call(_JAX, program, step)}")
            continue
        y, cotangent, x = step.names
        lines += [f"def {y}_of({x}):", *_indented(_jax_steps(program, program.between(x, y)))]
        lines += [f"    return {y}", f"({step.out},) = jax.vjp({y}_of, {x})[1]({cotangent})"]
    return lines


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _jax_lines(program: Program, variant: str) -> list[str]:
    lines = ["import jax", "import jax.numpy as jnp", "import numpy as np"]
    lines.append('jax.config.update("jax_enable_x64", True)')
    for name, x in program.inputs.items():
        made = f"np.array({_elements(x) or []}).astype(jnp.{x.dtype}).reshape({x.shape})"
        lines.append(f"{name} = jnp.asarray({made})")
    steps = _jax_steps(program, program.steps)
    if variant != "jit":
        return lines + steps
    inputs = ", ".join(program.inputs)
    made = "".join(f"{name}, " for name in program.outputs if name not in program.inputs)
    lines += ["@jax.jit", f"def f({inputs}):", *_indented(steps)]
    return [*lines, f"    return ({made})", f"({made}) = f({inputs})"]


def snippet(backend: str, program: Program, shown: str, expected: str) -> str | None:
    """Code that prints the value `shown`. None for other backends, or if it would be long."""
    library, _, variant = backend.partition(":")
    if library not in ("torch", "jax") or " " in backend or program.refusal():
        return None
    if sum(len(runs_of(x)) for x in program.inputs.values()) > _MOST_RUNS:
        return None
    lines = (_torch_lines if library == "torch" else _jax_lines)(program.resolved(), variant)
    lines.append(f"print({shown}.tolist())" + (f"  # expected {expected}" if expected else ""))
    code = "\n".join(lines)
    if " F." not in code:
        code = code.replace("import torch.nn.functional as F\n", "")
    if "float64" not in code and library == "jax":
        code = code.replace('jax.config.update("jax_enable_x64", True)\n', "")
    constants = sorted(set(re.findall(r"\b(?:inf|nan)\b", code.partition("  # expected")[0])))
    return f"from math import {', '.join(constants)}\n{code}" if constants else code
