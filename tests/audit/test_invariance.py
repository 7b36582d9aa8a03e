import itertools

import numpy as np
import pytest
import torch
from torch import nn

import gradlaw as gl
from commands import gradlaw
from zoo.overrides import Overriding

pytestmark = pytest.mark.slow
LAWS = ("invariance.repeat", "invariance.batch", "invariance.layout")
_CALLS = itertools.count()

# Each sums its rows in two orders, and chooses between them by one thing alone.
CHOICES = {
    "invariance.repeat": lambda x: next(_CALLS) % 5 == 0,
    "invariance.batch": lambda x: len(x) >= 6,
    "invariance.layout": lambda x: not x.flags.c_contiguous,
}


def summing(choice):
    def sum_along(x, axis):
        terms = np.flip(x, axis) if choice(x) else x
        return terms.cumsum(axis).take(-1, axis)

    ops = {"sum_along": sum_along, "permute": lambda x, axes: x.transpose(axes)}
    return gl.Adapter("mine", dtypes=["float32"], ops=ops)


def broken(report):
    return {x["law"] for x in report.to_json()["results"] if x["verdict"] == "violation"}


@pytest.mark.parametrize("law", LAWS)
def test_each_law_rejects_its_own_fault_and_only_when_it_is_named(law):
    backend = summing(CHOICES[law])
    found = broken(gl.check(backend, ops="sum_along", laws="invariance"))
    assert found == ({law} if law != "invariance.repeat" else set(LAWS))
    unnamed = gl.check(backend, ops="sum_along", laws="*", budget="quick").to_json()
    assert not any(x["law"] in LAWS for x in unnamed["results"])


def test_the_pair_is_the_smallest_that_differs():
    report = gl.check(summing(CHOICES[LAWS[1]]), ops="sum_along", laws=LAWS[1])
    (finding,) = report.to_json()["findings"]
    inputs = finding["smallest"]["counterexample"]["inputs"]
    assert inputs["x"]["shape"] == [6, 3] and len(inputs) == 2


def test_neither_batch_norm_in_training_nor_a_weights_gradient_is_held_to_it():
    assert gl.check("reference", ops=["batch_norm", "linear"], laws=LAWS[1], budget="quick")
    assert gradlaw("check", "--law", "invariance", "--op", "matmul", "--jobs", "1").returncode == 0


def by_rows(flips):
    def addmm(right, bias, a, b):
        order = torch.arange(a.shape[1]).flip(0) if flips(a, b) else torch.arange(a.shape[1])
        return sum((a[:, k, None] * b[k] for k in order), bias)

    return Overriding("aten.addmm.default", addmm)


@pytest.mark.parametrize(
    ("law", "flips"),
    [
        (None, lambda a, b: False),
        (LAWS[0], lambda a, b: b.shape[1] == 5 and next(_CALLS) % 2),
        (LAWS[1], lambda a, b: b.shape[1] == 5 and len(a) > 1),
        (LAWS[2], lambda a, b: b.shape[1] == 5 and b.is_contiguous()),
    ],
)
def test_an_audit_names_the_first_module_that_breaks_each(law, flips):
    torch.manual_seed(0)
    model, x = (
        nn.Sequential(nn.Linear(30, 40), nn.Linear(40, 5), nn.Linear(5, 5)),
        torch.randn(8, 30),
    )
    with by_rows(flips), torch.no_grad():
        with gl.audit() as plain:
            model(x)
        with gl.audit(invariance=True) as audit:
            model(x)
    document = audit.to_json()
    found = {name for name, each in document["invariance"].items() if each["finding"] is not None}
    assert plain.passed and audit.passed == (law is None)
    assert found == ({law} - {None} if law != LAWS[0] else found | {law})
    assert all(each["tried"] for each in document["invariance"].values())
    assert not law or f"{law} is first broken by aten.addmm.default in 1, forward" in str(audit)
