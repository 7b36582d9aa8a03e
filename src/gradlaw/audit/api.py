"""`gradlaw.audit`: the command, for Python."""

from collections.abc import Iterable
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from gradlaw.audit.hearings import SAMPLE_SIZES
from gradlaw.audit.job import Audit, Stopped
from gradlaw.audit.outcome import INTERRUPTION, Request
from gradlaw.audit.report import report_of
from gradlaw.backends.loader import require_installed
from gradlaw.files.profiles import chosen_profile
from gradlaw.spec.errors import BadRequest, brief, unknown

File = str | PathLike[str] | None


def request_for(
    budget: str,
    profile: File,
    modules: str | Iterable[str],
    steps: int | Iterable[int | range],
    fail_fast: bool,
    invariance: bool,
    save: File,
    against: File,
) -> Request:
    if budget not in SAMPLE_SIZES:
        raise BadRequest(unknown("budget", budget, SAMPLE_SIZES))
    names = (
        [modules]
        if isinstance(modules, str) or not isinstance(modules, Iterable)
        else list(modules)
    )
    listed = (
        list(steps) if isinstance(steps, Iterable) and not isinstance(steps, range) else [steps]
    )
    runs = [range(x, x + 1) if isinstance(x, int) else x for x in listed]
    for name in (x for x in names if not isinstance(x, str)):
        raise BadRequest(
            f"a module is chosen by its name, as in `named_modules`, not as {brief(name)}"
        )
    if not all(isinstance(x, range) and x and x[0] > 0 for x in runs):
        raise BadRequest(f"steps are counted from 1, so {brief(steps)} will not do")
    # The script may change the working folder.
    paths = (Path(x).absolute() if x else None for x in (save, against))
    return Request(
        budget, chosen_profile(profile, exact=False), names, runs, fail_fast, invariance, *paths
    )


def ending_of(raised: BaseException | None) -> str:
    if raised is None or isinstance(raised, Stopped):
        return ""
    if isinstance(raised, SystemExit):
        return f"the script exited with {brief(raised.code)}" if raised.code else ""
    if isinstance(raised, KeyboardInterrupt):
        return INTERRUPTION
    return f"the script raised {type(raised).__name__}: {str(raised)[:300]}".removesuffix(": ")


class TorchAudit:
    """A context manager, and the report of what has been judged inside it so far."""

    def __init__(self, request: Request) -> None:
        require_installed("torch")
        self.audit, self._entered = Audit(request), ExitStack()
        self._was_entered = False

    def __enter__(self) -> Self:
        from gradlaw.audit.torch_mode import auditing_torch

        if self._was_entered:
            raise BadRequest("an audit is entered once; call gradlaw.audit() again for another")
        self._was_entered = True
        self._entered.enter_context(auditing_torch(self.audit))
        return self

    def __exit__(
        self, kind: object, raised: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self._entered.close()
        self.audit.end(ending_of(raised))
        return isinstance(raised, Stopped)

    @property
    def passed(self) -> bool:
        return self.audit.outcome.passed

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return repr(report_of(self.audit.outcome))

    def to_json(self) -> dict[str, Any]:
        """The report as `--json` writes it."""
        return report_of(self.audit.outcome).to_json()


def audit(
    *,
    budget: str = "standard",
    profile: File = None,
    modules: str | Iterable[str] = (),
    steps: int | Iterable[int] = (),
    fail_fast: bool = False,
    invariance: bool = False,
    save: File = None,
    against: File = None,
) -> TorchAudit:
    """Judges each torch op inside a `with` block, on the operands that it really got.

    The options are those of `gradlaw audit`. With `fail_fast`, the block ends at the first fault.
    """
    return TorchAudit(
        request_for(budget, profile, modules, steps, fail_fast, invariance, save, against)
    )
