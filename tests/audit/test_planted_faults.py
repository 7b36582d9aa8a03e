import pytest

import gradlaw as gl
from zoo.beneath import FAULTS, audited
from zoo.models import SMALL, Training

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_traced_to_its_op_and_module_and_no_other_is_accused(name):
    fault, audit = FAULTS[name], gl.audit()
    training = Training(SMALL[fault.model], fault.dtype, **fault.optimizer or {})
    assert audited(fault, training, audit) == {(fault.op, fault.module, fault.phase)}, audit
    assert not audit.passed
    finding = audit.to_json()["findings"][0]
    if finding["reason"] != "changed operand":
        outputs = gl.run("reference", finding["counterexample"])
        assert sum(x.size for x in outputs.values()) < 4000
