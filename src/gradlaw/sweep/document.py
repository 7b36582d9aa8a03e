"""The report of a sweep, as `--json` writes it."""

from typing import Any

from gradlaw.files.profiles import profile_document
from gradlaw.files.tally import Example
from gradlaw.spec.program import FORMAT_VERSION
from gradlaw.spec.verdicts import Verdict
from gradlaw.sweep.batches import Stop
from gradlaw.sweep.differences import BARS, SPECIAL, Kind
from gradlaw.sweep.inputs import Inputs
from gradlaw.sweep.job import Sweep


def request_of(inputs: Inputs, backend: str) -> dict[str, str]:
    """What was asked for, under the names of the options."""
    into = {"into": inputs.result.name} if inputs.op == "cast" else {}
    bounds = {"from": _input(inputs, inputs.start)[0], "to": _input(inputs, inputs.stop - 1)[0]}
    return {"op": inputs.op, "dtype": inputs.dtype.name, **into, "backend": backend, **bounds}


def report_json(sweep: Sweep, backend: str) -> dict[str, Any]:
    inputs, tally = sweep.inputs, sweep.tally

    def counted(kind: Kind) -> dict[str, Any]:
        return {
            "count": tally.count(kind.name),
            "violations": tally.count(kind.name, Verdict.VIOLATION),
            "first": _example(inputs, tally.example(kind.name)),
        }

    return {
        "gradlaw": FORMAT_VERSION,
        **request_of(inputs, backend),
        "version": sweep.greeting.version,
        "device": sweep.greeting.device,
        "strictness": sweep.strictness,
        "profile": {"gradlaw": FORMAT_VERSION} | profile_document(sweep.method.profile, []),
        "inputs": inputs.count,
        "swept": tally.swept,
        "complete": not sweep.left.count,
        "passed": sweep.passed,
        "verdict": str(sweep.verdict),
        "counts": {str(verdict): count for verdict, count in tally.verdicts.items()},
        "worst_ulps": tally.worst.ulps if tally.worst else 0,
        "worst": _example(inputs, tally.worst),
        "histogram": [
            {"ulps": [*(bar.ulps or ())], **counted(bar)} for bar in BARS if tally.count(bar.name)
        ],
        "special": {kind.name: counted(kind) for kind in SPECIAL},
        "violation": _example(inputs, tally.first(verdict=Verdict.VIOLATION)),
        "stop": sweep.stop and _stop(sweep.stop),
    }


def _input(inputs: Inputs, number: int) -> list[str]:
    return list(map(inputs.dtype.hex, inputs.words(number)))


def _example(inputs: Inputs, example: Example | None) -> dict[str, Any] | None:
    if example is None:
        return None
    return {
        "input": _input(inputs, example.number),
        "expected": inputs.result.hex(example.expected),
        "actual": inputs.result.hex(example.actual),
        "ulps": example.ulps or None,
    }


def _stop(stop: Stop) -> dict[str, Any]:
    inputs, fault = stop.inputs, stop.judgement.fault
    return {
        "verdict": str(stop.judgement.verdict),
        "message": fault.message if fault else stop.judgement.reason,
        "stderr": fault.stderr if fault else "",
        "first": _input(inputs, inputs.start) if inputs.count else None,
        "last": _input(inputs, inputs.stop - 1) if inputs.count else None,
    }
