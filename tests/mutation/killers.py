"""What may kill a mutant: one law on one op and format, or one page of the spec's examples.

`gradlaw` is imported inside the functions, because each mutant may load a `gradlaw` of its own.
"""

import runpy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import hypothesis

from mutation.snapshot import EXAMPLE_RUNNER, Snapshot

_IMPLEMENTATIONS = ("reference", "fast")


class Raised(BaseException):
    """An error in a law's example. Hypothesis would spend long on shrinking an ordinary one."""


class Killers:
    """A killer is named `BUDGET LAW OP FORMAT`, or `examples PAGE IMPLEMENTATION`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._examples: dict[str, Any] = {}

    def load(self) -> None:
        """Imports all that the killers need, and runs none of them."""
        from gradlaw.workers.hypothesis_home import keep_hypothesis_out_of_the_working_folder

        keep_hypothesis_out_of_the_working_folder()
        warnings.filterwarnings("error", module="gradlaw")  # as the test suite does
        self.examples()["spec_names"]("fast")
        self.jobs()
        hypothesis.settings(database=None, max_examples=2)(
            hypothesis.given(hypothesis.strategies.binary())(lambda block: None)
        )()

    def unload(self) -> None:
        self._examples = {}

    def examples(self) -> dict[str, Any]:
        self._examples = self._examples or runpy.run_path(str(self.snapshot.root / EXAMPLE_RUNNER))
        return self._examples

    def jobs(self) -> list[str]:
        """What `gradlaw check` runs."""
        from gradlaw.check.plan import Selection, plan
        from gradlaw.spec.formats import FORMATS

        jobs = plan(Selection(), list(FORMATS.values()), ours=True)
        return [f"{job.law} {job.op} {job.dtype.name}" for job in jobs]

    def names(self, budgets: Sequence[str]) -> list[str]:
        pages = [page.name for page in self.examples()["PAGES"]]
        examples = [f"examples {page} {on}" for page in pages for on in _IMPLEMENTATIONS]
        return examples + [f"{budget} {job}" for budget in budgets for job in self.jobs()]

    def passes(self, name: str) -> bool:
        kind, *subject = name.split()
        return self._page_runs(*subject) if kind == "examples" else _law_holds(kind, *subject)

    def _page_runs(self, page: str, on: str) -> bool:
        runner = self.examples()
        return not runner["run"](self.snapshot.root / "spec" / page, runner["spec_names"](on))[0]


def _law_holds(budget: str, law: str, op: str, dtype: str) -> bool:
    from gradlaw.backends.builtin import Implementation
    from gradlaw.fast.kernels import FAST
    from gradlaw.laws.catalogue import LAWS
    from gradlaw.laws.search.budgets import BUDGETS
    from gradlaw.laws.search.counterexamples import check_law
    from gradlaw.laws.search.examiner import Examiner
    from gradlaw.laws.search.setting import Setting
    from gradlaw.laws.search.trial import Excused, Failed
    from gradlaw.spec.formats import FORMATS
    from gradlaw.spec.profile import EXACT
    from gradlaw.spec.verdicts import Verdict

    backend = Implementation(FAST)
    unshrunk = replace(BUDGETS[budget].fitted(backend, FORMATS[dtype]), shrinks=0)
    setting = Setting(
        Examiner(backend, EXACT), unshrunk, 0, op, FORMATS[dtype], backend.greeting.ops
    )

    def body(trial: Any) -> None:
        try:
            LAWS[law].body(trial)
        except (Excused, Failed):
            raise
        except Exception as error:
            raise Raised from error

    return check_law(replace(LAWS[law], body=body), setting).verdict is Verdict.EXACT
