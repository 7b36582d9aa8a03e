"""`python -m mutation`: see tests/mutation/README.md."""

import argparse
import gc
import hashlib
import json
import math
import os
import sys
import tempfile
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mutation.control import Control, run_control
from mutation.forking import HarnessError
from mutation.hunting import Fate, Hunt
from mutation.killers import Killers
from mutation.mutants import Mutant, mutants_of
from mutation.notes import read_notes
from mutation.scoring import score
from mutation.snapshot import Snapshot

TREE = Path(__file__).parents[2]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m mutation", description="See tests/mutation/README.md."
    )
    add = parser.add_argument
    add("paths", nargs="*", default=[""], help="files or folders to mutate; all by default")
    add("--killers", action="append", metavar="PATTERN", help="use only some, such as 'quick *'")
    add("--seconds", type=float, default=math.inf, help="CPU time for a mutant with no note")
    add("--noted-seconds", type=float, default=1, help="CPU time for a mutant with a note")
    add("--resume", action="store_true", help="trust earlier kills in unchanged functions")
    add("--jobs", type=int, default=os.cpu_count() or 1, help="processes; one a core by default")
    add("--cache", type=Path, default=TREE / ".mutation_cache", metavar="FOLDER")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    return options


def _recall(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads(path.read_text("utf-8"))
    return {}


def _keep(path: Path, document: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".new").write_text(json.dumps(document), "utf-8")
    path.with_suffix(".new").replace(path)


def _control(killers: Killers, options: argparse.Namespace) -> Control:
    """The control run, which is repeated whenever any file has changed."""
    names = killers.names(("quick", "standard"))
    patterns = options.killers or ["*"]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise HarnessError(f"no killer matches {pattern!r}")
    names = [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]
    path, key = options.cache / "control.json", [killers.snapshot.digest(), patterns]
    if (kept := _recall(path)).get("key") == key:
        return Control(**kept["control"])
    print(f"control run of {len(names):,} killers", file=sys.stderr)
    control = run_control(killers, names, options.jobs)
    _keep(path, {"key": key, "control": vars(control)})
    return control


def _version(mutant: Mutant) -> str:
    return hashlib.sha256(mutant.unit.encode()).hexdigest()[:16]


def _run(snapshot: Snapshot, options: argparse.Namespace) -> int:
    def is_chosen(file: str, paths: list[str] = options.paths) -> bool:
        return any(Path(file).is_relative_to(path) for path in paths)

    targets = snapshot.targets()
    for path in options.paths:
        if not any(is_chosen(file, [path]) for file in targets):
            raise HarnessError(f"{path} holds no source of spec/, reference/ or fast/")
    notes = read_notes(Path(__file__).with_name("survivors"))
    notes = {name: note for name, note in notes.items() if is_chosen(name.partition(":")[0])}
    mutants = [x for file in filter(is_chosen, targets) for x in mutants_of(file, targets[file])]
    killers = Killers(snapshot)
    killers.load()
    control, kept = _control(killers, options), _recall(options.cache / "fates.json")
    fates = {name: Fate(*fate) for name, (_, *fate) in kept.items()}
    hunt = Hunt(killers, control, dict(fates))
    settled = {name for name in kept if fates[name].is_kill}
    settled |= set() if options.noted_seconds else kept.keys() & notes.keys()
    trusted = {name: kept[name][0] for name in settled if options.resume}
    left = [mutant for mutant in mutants if trusted.get(mutant.name) != _version(mutant)]

    def allowance(mutant: Mutant) -> float:
        return options.noted_seconds if mutant.name in notes else options.seconds

    gc.collect()
    gc.freeze()  # a collection in a fork would copy every page
    hunt.require_no_false_kills(left, options.jobs)
    try:
        for done, (mutant, fate) in enumerate(hunt.run(left, allowance, options.jobs), 1):
            fates[mutant.name], kept[mutant.name] = fate, [_version(mutant), *fate]
            if done % 200 == 0:
                print(f"{done:,} of {len(left):,} mutants", file=sys.stderr)
                _keep(options.cache / "fates.json", kept)
    finally:
        _keep(options.cache / "fates.json", kept)
    table, problems = score(mutants, fates, notes)
    print(*problems, *table, sep="\n")
    return 1 if problems else 0


def main() -> int:
    options = _options()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # threads do not survive a fork
    os.environ.pop("GRADLAW_JIT", None)
    sys.modules["numba"] = None  # as in an install with no extras
    try:
        with tempfile.TemporaryDirectory(prefix="gradlaw-mutation-") as folder:
            return _run(Snapshot(TREE, Path(folder)), options)
    except HarnessError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
