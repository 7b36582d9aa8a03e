"""From a backend's name on the command line to the backend."""

import json
import os
import shlex
import sys
import traceback
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from gradlaw.backends.adapter import Adapter
from gradlaw.backends.base import Backend
from gradlaw.backends.builtin import Implementation
from gradlaw.backends.libraries import array_api, jax, mlx, onnxruntime, tinygrad, torch
from gradlaw.backends.libraries.table import Table
from gradlaw.backends.process import ProcessBackend
from gradlaw.backends.spool import Spooled, new_spool
from gradlaw.backends.wire import PACKED
from gradlaw.engine.tensor import IMPLEMENTATIONS
from gradlaw.spec import limits
from gradlaw.spec.errors import BadRequest, GradlawError, brief, unknown

DEFAULT_TIMEOUT = 30.0
# Importing a large library from a cold disk can take longer than any case.
_IMPORT_SECONDS = 120.0

# Threads that spin while they wait would starve the other jobs, and JAX would take 75% of a GPU.
_SHARING = {"OMP_WAIT_POLICY": "PASSIVE", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

_NAMES = (
    *("reference", "fast", "numpy", "torch", "torch:compile", "torch:cuda", "jax", "jax:jit"),
    *("tinygrad", "mlx", "onnxruntime", "array-api:MODULE", "py:MODULE:NAME", "cmd:COMMAND"),
)
# The modules that each extra brings, and what pip installs for them.
_EXTRAS = {
    **{name: {name: name} for name in ("torch", "jax", "tinygrad")},
    "mlx": {"mlx": '"mlx[cpu]"'},
    "onnxruntime": {"onnxruntime": "onnxruntime", "onnx": "onnx"},
}


def require_installed(library: str) -> None:
    packages = _EXTRAS.get(library, {})
    if missing := [module for module in packages if find_spec(module) is None]:
        raise BadRequest(
            f"{missing[0]} is not installed; `pip install {' '.join(packages[x] for x in missing)}`"
            f" adds it, as does the extra gradlaw[{library}]"
        )


def require_backend(given: object) -> None:
    if not isinstance(given, str | Backend):
        raise BadRequest(f"{brief(given)} is neither a backend's name nor a gradlaw.Adapter")


def _parsed(name: str) -> tuple[str, str]:
    kind, _, rest = name.partition(":")
    takes_more = kind in ("array-api", "py", "cmd", "torch") and rest.strip()
    if not takes_more and name not in _NAMES:
        raise BadRequest(unknown("backend", name, _NAMES))
    require_installed(kind)
    return kind, rest


def _words(command: str) -> list[str]:
    if os.path.isfile(command):  # a shell has taken the quotes from a path with spaces
        return [command]
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if os.name == "nt":  # where a backslash or an apostrophe is part of a path
        words.escape, words.quotes = "", '"'
    try:
        return list(words)
    except ValueError as error:
        raise BadRequest(f"the command {brief(command)} cannot be split: {error}") from None


def files_named_by(name: str) -> list[Path]:
    """The user's own module or program, which no report may replace."""
    kind, _, rest = name.partition(":")
    module = rest.rpartition(":")[0] if kind == "py" else rest
    stem = module.removesuffix(".py") if module.endswith(".py") else module.replace(".", "/")
    named = _words(rest) if kind == "cmd" else [f"{stem}.py", f"{stem}/__init__.py"]
    return [Path(each) for each in named if os.path.isfile(each)]


def load(name: str, timeout: float = DEFAULT_TIMEOUT) -> Backend:
    """The backend of this name. Any but our own runs in a process of its own."""
    kind, rest = _parsed(name)
    if name in IMPLEMENTATIONS:
        return Implementation(IMPLEMENTATIONS[name])
    if kind == "cmd":
        return ProcessBackend(
            name,
            _words(rest),
            timeout=timeout,
            start_timeout=timeout,
            environment=_SHARING | os.environ,
        )
    wire = Spooled(spool) if (spool := new_spool()) else PACKED
    arguments = [name, json.dumps(vars(limits.current())), *map(str, wire.descriptors)]
    return ProcessBackend(
        name,
        [sys.executable, "-P", "-m", "gradlaw.backends.isolation", *arguments],
        timeout=timeout,
        start_timeout=max(timeout, _IMPORT_SECONDS),
        wire=wire,
        environment=_SHARING | os.environ,
    )


def load_here(name: str) -> Backend:
    """The backend of this name, in this process."""
    kind, rest = _parsed(name)
    if kind == "cmd" or name in IMPLEMENTATIONS:
        return load(name)
    try:
        return _users_backend(rest) if kind == "py" else adapter(name)
    except GradlawError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if frame.filename.startswith("<") else f" ({frame.filename}:{frame.lineno})"
        raise BadRequest(f"{type(error).__name__}: {error}{place}") from None


def adapter(name: str) -> Adapter:
    """The adapter for a library, such as `torch` or `jax:jit`. `replace` puts your kernel in it."""
    kind, rest = _parsed(name)
    if kind == "torch":
        return torch.torch_adapter(rest)
    if kind == "jax":
        return jax.JaxAdapter(jit=rest == "jit")
    if kind == "tinygrad":
        return tinygrad.TinygradAdapter()
    if kind == "mlx":
        return mlx.mlx_adapter()
    if kind == "onnxruntime":
        return onnxruntime.OnnxRuntimeAdapter()
    if kind in ("numpy", "array-api"):
        return array_api.array_api_adapter(rest) if rest else array_api.numpy_adapter()
    raise BadRequest(f"{name} is not a library with an adapter")


def table_of(name: str) -> Table | None:
    """None for a backend that is no library's own, such as one with a kernel replaced."""
    kind, _, rest = name.partition(":")
    if " " in name:
        return None
    tables = {"torch": torch, "jax": jax, "tinygrad": tinygrad, "numpy": array_api}
    tables |= {"mlx": mlx, "onnxruntime": onnxruntime}
    if kind == "array-api":
        return array_api.table_of(rest)
    return tables[kind].TABLE if kind in tables else None


def _users_backend(location: str) -> Backend:
    module, _, attribute = location.rpartition(":")
    if not module or not attribute:
        raise BadRequest(f"py:{location} must have the form py:MODULE:NAME")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).absolute().parent, Path(module).stem
    sys.path.insert(0, str(folder))
    names = vars(import_module(module))
    if attribute not in names:
        raise BadRequest(unknown(f"name in {module}", attribute, names))
    found = names[attribute]
    backend = found() if callable(found) else found
    if not isinstance(backend, Backend):
        raise BadRequest(
            f"{location} must be a gradlaw.Adapter, or a function of no arguments that returns one"
        )
    return backend
