"""An executable specification of tensor ops and autodiff, exact to the bit.

The names in `__all__` are the public API. Each is imported on first use, so that the command line
and pytest start quickly, and `gradlaw.spec` and `gradlaw.reference` load without numpy.
"""

import os
import sys
from importlib import import_module
from types import ModuleType

# Not from `typing`, whose import would delay the command line's handling of Ctrl-C.
TYPE_CHECKING = False
if TYPE_CHECKING:
    # ruff: noqa: F403, F405
    from typing import Any

    from gradlaw.audit.api import audit as audit
    from gradlaw.backends.adapter import Adapter as Adapter
    from gradlaw.backends.api import BackendRefused as BackendRefused
    from gradlaw.backends.api import run as run
    from gradlaw.backends.loader import adapter as adapter
    from gradlaw.check.api import check as check
    from gradlaw.engine.autodiff import *
    from gradlaw.engine.custom_rules import custom_vjp as custom_vjp
    from gradlaw.engine.factories import *
    from gradlaw.engine.manners import *
    from gradlaw.engine.tensor import Tensor as Tensor
    from gradlaw.engine.tensor import tensor as tensor
    from gradlaw.engine.tracer import record as record
    from gradlaw.explain.explanation import explain as explain
    from gradlaw.spec.errors import *
    from gradlaw.spec.formats import *
    from gradlaw.spec.limits import *
    from gradlaw.spec.ops import *  # type: ignore[assignment]
    from gradlaw.spec.program import Program as Program
    from gradlaw.version import __version__ as __version__

    bool = boolean

# In a clone without symbolic links, the links to the top-level folders are plain files.
if os.path.isfile(os.path.join(__path__[0], "spec")):
    __path__.append(os.path.dirname(os.path.dirname(__path__[0])))

_EXPORTS = {
    "audit.api": ["audit"],
    "backends.adapter": ["Adapter"],
    "backends.api": ["BackendRefused", "run"],
    "backends.loader": ["adapter"],
    "check.api": ["check"],
    "engine.autodiff": ["grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp"],
    "engine.custom_rules": ["custom_vjp"],
    "engine.factories": ["arange", "ones", "zeros"],
    "engine.manners": ["mean", "sum"],
    "engine.tensor": ["Tensor", "tensor"],
    "engine.tracer": ["record"],
    "explain.explanation": ["explain"],
    "spec.limits": ["Limits", "limited"],
    "spec.program": ["Program"],
}


def _homes() -> dict[str, str]:
    """The module of each public name."""
    from gradlaw.spec import errors, families, formats

    raised = [errors.GradlawError, errors.BadRequest, errors.UnsafeFloatMode]
    exports = {
        "spec.errors": [error.__name__ for error in raised + errors.Refusal.__subclasses__()],
        "spec.formats": ["Format", *formats.EVERY_DTYPE],
        "spec.ops": [*families.CHECKED_OPS, "detach"],
    } | _EXPORTS
    return {name: home for home, names in exports.items() for name in names}


def __getattr__(name: str) -> "Any":
    if name == "__all__":
        return __dir__()
    if name == "__version__":
        return import_module("gradlaw.version").__version__
    if name == "testing":
        return import_module("gradlaw.testing")
    if name.startswith("_") or name not in (homes := _homes()):
        hint = "" if name[:1] == "_" else import_module("gradlaw.engine.spellings").instead_of(name)
        raise AttributeError(f"module 'gradlaw' has no attribute {name!r}{hint}")
    home = import_module(f"gradlaw.{homes[name]}")
    found = globals()[name] = getattr(home, "boolean" if name == "bool" else name)
    return found


def __dir__() -> list[str]:
    return sorted(_homes())


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing one of these packages must not hide the function of that name.
        if not (name in ("audit", "check", "explain") and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
