"""Keeps a sweep's state in a file, and goes on from it only when asked to."""

import contextlib
import hashlib
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gradlaw.files.profiles import profile_document
from gradlaw.files.sweep_states import (
    Identity,
    State,
    cannot_resume,
    digest,
    load_state,
    save_state,
)
from gradlaw.files.tally import Example, Tally
from gradlaw.files.text import require_writable
from gradlaw.reports.saved_cases import FOLDER
from gradlaw.spec.errors import brief
from gradlaw.spec.verdicts import Judgement
from gradlaw.sweep.batches import asked
from gradlaw.sweep.inputs import Inputs
from gradlaw.sweep.job import Sweep
from gradlaw.workers.tasks import Bench, Task, Workers


class Bookmark:
    def __init__(self, request: Identity, path: Path | None, *, resumes: bool) -> None:
        """Refuses the file of another request at once, before any backend is started."""
        if path:
            require_writable(path)
        # Not `.json`, which `gradlaw run .gradlaw` would take for a case.
        name = f"sweep.{request['op']}.{request['dtype']}.{digest(request)[:8]}.state"
        self.path, self._identity = path or FOLDER / name, request
        self._saved, self._resumes = load_state(self.path), resumes
        self._require_same()

    def open(self, workers: Workers, sweep: Sweep) -> str | None:
        """Puts the saved tally in the sweep, or sets it aside. Gives what to say of that."""
        greeting, inputs, size = sweep.greeting, sweep.inputs, sweep.method.batch
        profile = sweep.method.profile
        self._identity = self._identity | {
            "backend's name": greeting.name,
            "backend's version": greeting.version,
            "device": greeting.device,
            "batch size": size,
            "profile": "exact" if profile.exact else profile_document(profile, []),
        }
        self._require_same()
        (sample,) = workers.run([Task(partial(_sample, inputs, size))])
        self._identity["sample"] = sample
        if self._saved is None:
            return "there is nothing to resume, so it starts afresh" if self._resumes else None
        if not self._resumes:
            return self._set_aside(self._saved)
        # A backend keeps its name and its version while its author changes it.
        tasks = [Task(partial(_repeats, inputs, size, x)) for x in _examples(self._saved.tally)]
        if not all(list(workers.run(tasks))) or sample != self._saved.identity.get("sample"):
            raise cannot_resume(self.path, "the backend now gives other words than it did")
        sweep.tally = self._saved.tally
        return f"going on after {sweep.tally.swept:,} inputs, from {self.path}"

    def _set_aside(self, saved: State) -> str:
        """No spot check sees every change of a kernel, so only the user can say that none came."""
        aside = self.path.with_stem(f"{self.path.stem}.{digest(repr(saved))[:8]}")
        save_state(aside, saved)
        self.discard()
        return (
            f"starting afresh. An earlier sweep had done {saved.tally.swept:,} inputs; if the"
            f" backend is unchanged, --resume --state {shlex.quote(str(aside))} goes on from there"
        )

    def save(self, sweep: Sweep) -> None:
        save_state(self.path, State(self._identity, sweep.tally))

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self.path.resolve().unlink()

    def _require_same(self) -> None:
        for name, value in self._identity.items() if self._resumes else ():
            if self._saved and (saved := self._saved.identity.get(name)) != value:
                cause = (
                    f"it is of a sweep whose {name} is {brief(saved, 99)}, not {brief(value, 99)}"
                )
                raise cannot_resume(self.path, cause)


def _sample(inputs: Inputs, size: int, bench: Bench) -> Iterator[str]:
    """A digest of the backend's words for one batch that is spread over all the inputs."""
    step = inputs.count // size | 1  # odd, so that the low bits vary too
    numbers = inputs.start + np.arange(size, dtype=np.uint64) * step % inputs.count
    words = asked(bench.backend, inputs, inputs.operands(numbers.astype(np.uint32)))
    yield "" if isinstance(words, Judgement) else hashlib.sha256(words.tobytes()).hexdigest()[:16]


def _examples(tally: Tally) -> set[Example]:
    return {*tally.firsts.values(), *filter(None, [tally.worst])}


def _repeats(inputs: Inputs, size: int, example: Example, bench: Bench) -> Iterator[bool]:
    position = example.number % size
    batch = inputs.between(example.number - position, example.number - position + size)
    words = asked(bench.backend, batch, batch.operands(batch.numbers(size)))
    yield not isinstance(words, Judgement) and int(words[position]) == example.actual
