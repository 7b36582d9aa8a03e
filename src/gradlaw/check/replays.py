"""How to see a failure again: its case file, the command that replays it, and its snippet."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path

from gradlaw.backends.base import Backend
from gradlaw.backends.loader import DEFAULT_TIMEOUT
from gradlaw.check.outcome import Request
from gradlaw.laws.search.results import Failure, Result
from gradlaw.reports.saved_cases import FOLDER, file_name
from gradlaw.reports.snippets import failure_snippet, rerun_snippet
from gradlaw.spec.conventions import PROGRAM
from gradlaw.spec.profile import EXACT


@dataclass(frozen=True)
class Subject:
    """A check, as the user asked for it."""

    backend: str | Backend
    request: Request
    profile: str | PathLike[str] | None = None
    options: Sequence[str] | None = None
    """Of a command, those that a replay needs. None from Python, which saves no cases."""
    accepted: Path | None = None
    has_saved: bool = False
    timeout: float = DEFAULT_TIMEOUT

    @property
    def name(self) -> str:
        return self.backend if isinstance(self.backend, str) else self.backend.greeting.name

    def _saved(self, failure: Failure) -> Path | None:
        return FOLDER / name if self.has_saved and (name := file_name(failure)) else None

    def command(
        self, ops: Sequence[str], dtypes: Sequence[object], laws: Sequence[str]
    ) -> list[str]:
        """Of a check like this one."""
        chosen = {"--op": ops, "--dtype": dtypes, "--law": laws}
        words = [
            x for flag, names in chosen.items() if names for x in (flag, ",".join(map(str, names)))
        ]
        budget, seed = self.request.budget.name, self.request.seed
        words += ["--budget", budget] * (budget != "standard") + ["--seed", str(seed)] * bool(seed)
        return ["gradlaw", "check", self.name, *words, *(self.options or ())]

    def _ops_of(self, result: Result) -> Sequence[str]:
        return self.request.selection.ops if result.op == PROGRAM else [result.op]

    def replay(self, result: Result, failure: Failure) -> str | None:
        if self.options is None:
            return None
        if path := self._saved(failure):
            words = ["gradlaw", "run", path.as_posix(), "--backend", self.name, *self.options]
        else:
            words = self.command(self._ops_of(result), [result.dtype], [result.law])
            words += ["--accepted", str(self.accepted)] if self.accepted else []
        return shlex.join(words)

    def snippet(self, result: Result, failure: Failure) -> str:
        request = self.request
        rerun = {
            "ops": list(self._ops_of(result)),
            "dtypes": result.dtype.name,
            "laws": result.law,
            "budget": request.budget.name * (request.budget.name != "standard"),
            "seed": request.seed,
            "exact": request.profile == EXACT,
            "accepted": self.accepted,
            "profile": self.profile and fspath(self.profile),
        }
        rerun = {name: value for name, value in rerun.items() if value}
        if failure.remark:  # one run of one case need not show it
            return rerun_snippet(self.backend, rerun)
        program, saved = failure.case.program, self._saved(failure)
        return failure_snippet(
            self.backend, program, failure.fault, saved=saved, rerun=rerun, timeout=self.timeout
        )
