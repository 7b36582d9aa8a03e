"""What the device beneath a user's kernel may do: its matrix unit, TF32, and its functions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from importlib import import_module

import numpy as np

from gradlaw.backends.libraries import jax, torch
from gradlaw.engine.interpreter import answer
from gradlaw.fast.arrays import Array, as_float64, bits_of, to_array
from gradlaw.fast.kernels import FAST, FastKernels
from gradlaw.fast.products import matmul
from gradlaw.spec.conventions import CONVENTIONS, MULTIPLYING, PROGRAM
from gradlaw.spec.formats import float8_e4m3fn, float32
from gradlaw.spec.profile import SPEC, Profile, Scope
from gradlaw.spec.program import Program
from gradlaw.spec.units import TF32_DROPS, poorest
from gradlaw.spec.words import Words

_FEWEST_TELLING = 32


def may_use_tf32(program: Program) -> bool:
    signatures = program.signatures
    return any(x.op in MULTIPLYING and signatures[x.out].dtype is float32 for x in program.steps)


def switches_of(library: str, device: str) -> tuple[Collection[str], str]:
    if library == "jax":
        return jax.tf32_switches()
    return torch.tf32_switches(device.partition(":")[0]) if library == "torch" else ((), "")


def device_profile(given: Profile | None, device: str) -> Profile:
    """A kernel may reach a unit that its library never uses, so on a GPU it may have any."""
    if given is None:
        formats = CONVENTIONS["matrix_unit"].formats if device != "cpu" else ()
        units = {dtype: str(poorest(dtype)) for dtype in formats if dtype is not float32}
        return SPEC.in_every_product("matrix_unit", units)
    profile = replace(given, departures={}, probed=False)
    for (name, _, dtype), value in given.departures.items():
        if name in ("tf32", "matrix_unit"):
            profile = profile.in_every_product(name, {dtype: value})
    return profile


def with_the_overflow_of(library: str, profile: Profile) -> Profile:
    """A reference's cast to float8 means what its library does, and torch's versions differ."""
    if library != "torch":
        return profile
    module = import_module(library)
    saturates = module.tensor(1e4).to(module.float8_e4m3fn).float().isfinite()
    value = "saturates" if saturates else "nan"
    return profile.changed({Scope("overflow", PROGRAM, float8_e4m3fn): value})


class _InTf32(FastKernels):
    def __init__(self, *, rounds: bool) -> None:
        self.half = rounds << TF32_DROPS - 1

    def matmul(self, a: Array, b: Array) -> Array:  # type: ignore[override]
        if a.dtype != np.float32:
            return matmul(a, b)
        return matmul(
            *(((bits_of(x) + self.half) >> TF32_DROPS << TF32_DROPS).view(x.dtype) for x in (a, b))
        )


def _apart_from_a_gain(error: Array, exact: Array) -> Array:
    return np.asarray(error - exact * (error @ exact) / (exact @ exact))


@np.errstate(all="ignore")
def shows_tf32(program: Program, values: Mapping[str, Words]) -> bool | None:
    """Whether a kernel's errors follow those of TF32 on this case. None if it cannot tell."""
    ways: Sequence[FastKernels] = (FAST, _InTf32(rounds=False), _InTf32(rounds=True))
    ours, *models = (answer(program, kernels).values for kernels in ways)
    found = set()
    for name in (x for x in program.outputs if ours[x].dtype is float32):
        exact, theirs, *modelled = (
            as_float64(to_array(x[name])).ravel() for x in (ours, values, *models)
        )
        error = _apart_from_a_gain(theirs - exact, exact)
        for model in (_apart_from_a_gain(x - exact, exact) for x in modelled):
            size, own = np.linalg.norm(model), np.linalg.norm(error)
            if np.count_nonzero(exact) >= _FEWEST_TELLING and size > 2**-16 * np.linalg.norm(exact):
                found.add(
                    False if own < size / 16 else True if error @ model > size * own / 2 else None
                )
    return True if True in found else False if found == {False} else None
