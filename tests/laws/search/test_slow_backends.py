"""Slowness is not a fault, and a probe that was cut short raises no alarm."""

import gradlaw as gl
from gradlaw.backends.base import BackendFailure
from gradlaw.laws.generators.calls import call
from gradlaw.laws.search.pace import Pace
from zoo.engine import Engine, EngineAdapter
from zoo.faults import FAULTS


def test_a_case_that_would_time_out_is_held_back():
    backend = EngineAdapter(Engine())
    backend.timeout = 30
    pace = Pace(backend)
    pace.note(call("exp", (17,)), seconds=2)
    assert pace.allows(call("exp", (65537,)))
    pace.note(call("exp", (4097,)), seconds=2)
    assert pace.allows(call("exp", (8193,)))
    assert not pace.allows(call("exp", (65537,)))
    assert not pace.allows(call("matmul", (64, 64), (64, 64)))


def test_a_convention_that_could_not_be_probed_is_neither_a_violation_nor_a_pass():
    class HangsOnce(EngineAdapter):
        has_hung = False

        def answer(self, program):
            if "relu" in program.ops and not self.has_hung:
                self.has_hung = True
                raise BackendFailure("it hung", hung=True)
            return super().answer(program)

    backend = HangsOnce(FAULTS["GradientsAreMasked"].engine())
    report = gl.check(backend, ops="relu", laws="op.gradient", dtypes="float32", budget="quick")
    assert [result["verdict"] for result in report.to_json()["results"]] == ["inconclusive"]
    assert not report.passed
