"""Slowness is not a fault, and a probe that was cut short raises no alarm."""

from itertools import count
from types import SimpleNamespace

import gradlaw as gl
from gradlaw.backends.base import BackendFailure
from gradlaw.laws.search import examiner, pace
from zoo.engine import Engine, EngineAdapter
from zoo.faults import FAULTS


class Slow(EngineAdapter):
    """By a clock of its own, each element takes this long."""

    timeout, now = 30, 0.0

    def __init__(self, seconds):
        super().__init__(Engine())
        self.seconds = seconds

    def answer(self, program):
        self.now += self.seconds() * max(x.size for x in program.inputs.values())
        return super().answer(program)


def sizes_of_neg(backend, monkeypatch):
    for module in (examiner, pace):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: backend.now))
    return gl.check(backend, ops="neg", laws="op.sizes", dtypes="float32", profile="spec")


def test_a_case_that_would_time_out_is_held_back_and_that_is_no_pass(monkeypatch):
    report = sizes_of_neg(Slow(lambda: 5e-4), monkeypatch)
    assert not report.passed and "NOT PASSED: the largest cases were not sent" in str(report)
    assert "violation" not in str(report)


def test_one_stall_of_a_busy_machine_costs_no_case(monkeypatch):
    calm = sizes_of_neg(Slow(lambda: 0), monkeypatch).to_json()
    for stalled in range(calm["results"][0]["cases"] - 4, calm["results"][0]["cases"]):
        calls = count(-stalled)
        busy = Slow(lambda calls=calls: 0.01 * (next(calls) == 0))
        assert sizes_of_neg(busy, monkeypatch).to_json() == calm


def test_a_convention_that_could_not_be_probed_is_neither_a_violation_nor_a_pass():
    class HangsAtFirst(EngineAdapter):
        hangs = 0

        def answer(self, program):
            if "relu" in program.ops and self.hangs < 3:
                self.hangs += 1
                raise BackendFailure("it hung", hung=True)
            return super().answer(program)

    backend = HangsAtFirst(FAULTS["GradientsAreMasked"].engine())
    report = gl.check(backend, ops="relu", laws="op.gradient", dtypes="float32", budget="quick")
    assert [result["verdict"] for result in report.to_json()["results"]] == ["inconclusive"]
    assert not report.passed
