"""What an audit says of single calls."""

import gc
import weakref

import pytest
import torch
from torch import nn

import gradlaw as gl
from gradlaw.audit import torch_tensors
from gradlaw.laws.search import pieces
from zoo.beneath import changing, off_at, on_operands_of
from zoo.overrides import Overriding, verdicts

F = torch.nn.functional
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def results(audit, *fields):
    return [tuple(x.get(name) for name in fields) for x in audit.to_json()["results"]]


def test_each_call_has_an_entry_with_its_module_phase_and_step():
    model = nn.Sequential(nn.Identity(), nn.Sequential(nn.Linear(3, 2, bias=False)))
    optimizer, x = torch.optim.SGD(model.parameters(), 0.1), torch.randn(4, 3)
    with gl.audit() as audit:
        for _ in range(2):
            model(x).sum().backward()
            optimizer.step()
    found = results(audit, "op", "module", "phase", "step", "parameter")
    assert [x[1:4] for x in found if x[0] == "aten.mm.default"] == [
        ("1.0", phase, step) for step in (1, 2) for phase in ("forward", "backward")
    ]
    assert ("aten.sum.default", "", "forward", 2, None) in found
    assert ("aten.add_.Tensor", "", "optimizer", 1, "1.0.weight") in found
    assert audit.passed and audit and "PASSED" in str(audit)


def test_two_models_keep_their_names_apart():
    first, second = (nn.Sequential(nn.ReLU()) for _ in range(2))
    x = torch.ones(1)
    with gl.audit() as audit:
        second(first(x))
    assert results(audit, "module") == [("0",), ("Sequential.0",)]


def test_only_the_chosen_steps_and_modules_are_judged():
    model = nn.Sequential(nn.Tanh(), nn.Sequential(nn.ReLU()), nn.Sigmoid())
    x = torch.ones(2)
    with gl.audit(modules=["1", "2*"], steps=[2, 4]) as audit, torch.no_grad():
        for _ in range(5):
            model(x)
    assert results(audit, "module", "step") == [("1.0", 2), ("2", 2), ("1.0", 4), ("2", 4)]
    assert audit.to_json()["left_out"] == 11


def test_a_choice_that_takes_in_nothing_does_not_pass():
    with gl.audit(modules="encoder") as audit:
        torch.ones(2) + 1
    assert not audit.passed and "no call lies in the chosen" in str(audit)


@pytest.mark.parametrize(
    "options", [{"budget": "slow"}, {"steps": 0}, {"steps": ["1"]}, {"modules": nn.ReLU()}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(gl.BadRequest):
        gl.audit(**options)


def test_what_has_no_formula_is_counted_by_name_and_is_no_pass():
    x, z = torch.rand(3), torch.ones(2, dtype=torch.complex64)
    with gl.audit() as audit:
        x.lgamma(), x.lgamma(), z + z
    assert audit.to_json()["unsupported"] == {"aten.lgamma.default": 2, "aten.add.Tensor": 1}
    assert not audit.passed and "aten.lgamma.default, 2 calls" in str(audit)


def test_a_correct_op_that_makes_the_first_infinity_or_nan_is_named():
    x = torch.tensor([0.0, 100.0])
    with gl.audit() as audit:
        x.masked_fill(x > 1, -torch.inf)
        y = (x * 2).exp() + 1
        (y - y).relu()
    first = audit.to_json()["first"]
    assert {name: [x["op"] for x in calls] for name, calls in first.items()} == {
        "infinity": ["aten.exp.default"],
        "NaN": ["aten.sub.Tensor"],
    }
    assert audit.passed and "The first NaN was made by aten.sub.Tensor" in str(audit)


def test_a_model_that_has_diverged_raises_no_alarm():
    model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
    x, optimizer = torch.randn(5, 8), torch.optim.Adam(model.parameters())
    x[1, 2], x[3] = torch.inf, 1e30
    with gl.audit() as audit:
        for _ in range(2):
            F.cross_entropy(model(x), torch.zeros(5, dtype=torch.long)).backward()
            optimizer.step()
    assert audit.passed and "NaN" in audit.to_json()["first"], audit


def test_a_view_is_judged_by_what_it_shows():
    x = torch.randn(5, 5)
    with Overriding("aten.t.default", lambda right, x: x.view(5, 5)), gl.audit() as audit:
        x.t()
    assert verdicts(audit) == ["violation"]


LARGE = {
    "aten.mm.default": lambda: (torch.mm, torch.randn(700, 300), torch.randn(900, 300).t()),
    "aten.tanh.default": lambda: (torch.tanh, torch.randn(30, 40, 500)),
    "aten._softmax.default": lambda: (lambda x: x.softmax(1), torch.randn(20, 300, 100)),
    "aten.convolution.default": lambda: (
        lambda x, w: F.conv2d(x, w, None, 2, 3, 2),
        torch.randn(2, 8, 90, 70),
        torch.randn(16, 8, 3, 2),
    ),
    "aten.clone.default": lambda: (torch.clone, torch.randn(2000, 600).t()),
}


@pytest.mark.parametrize("budget", ["quick", "standard", "deep"])
@pytest.mark.parametrize("op", LARGE)
def test_one_wrong_element_anywhere_in_a_large_result_is_found(op, budget):
    function, *given = LARGE[op]()
    with gl.audit(budget=budget) as right:
        shape = function(*given).shape
    (entry,) = right.to_json()["results"]
    is_sampled = budget != "deep" and "clone" not in op
    assert right.passed and (entry.get("reason") == "judged by a sample") == is_sampled
    index = [extent * 5 // 7 for extent in shape]
    with Overriding(op, off_at(*index)), gl.audit(budget=budget) as wrong:
        function(*given)
    assert verdicts(wrong) == ["violation"] and f"result{index}" in str(wrong)


def test_a_piece_past_the_limit_is_inconclusive_unless_it_only_moves(monkeypatch):
    monkeypatch.setattr(pieces, "MOST_AT_ONCE", 1000)
    x = torch.randn(3000)
    with Overriding("aten.flip.default", off_at(7)), gl.audit() as audit:
        x.softmax(0), x.roll(1), x.flip(0)
    assert verdicts(audit) == ["inconclusive", "exact", "violation"]


@pytest.mark.parametrize(
    ("kernel", "verdict"),
    [
        (lambda right, *args, **named: right(*args, **named), "allowed"),
        (lambda right, x, *args, **named: right(x.flatten()[:-1], *args, **named), "violation"),
        (changing(lambda y: y.mul_(1.01)), "violation"),
    ],
)
def test_a_sum_of_millions_is_judged_by_a_replay(kernel, verdict):
    x = torch.randn(3001, 1001)
    with Overriding("aten.linalg_vector_norm.default", kernel), gl.audit() as audit:
        torch.linalg.vector_norm(x)
    assert verdicts(audit) == [verdict]


def test_a_lost_term_that_the_models_values_hide_shows_on_exact_ones():
    a, b = torch.randn(9, 300), torch.randn(300, 9)
    a[:, -1] = 0
    short = Overriding("aten.mm.default", lambda right, a, b: right(a[:, :-1], b[:-1]))
    with short, gl.audit() as audit:
        a @ b
    assert verdicts(audit) == ["violation"] and "fails a replay" in str(audit)


@pytest.mark.parametrize(("terms", "reason"), [(3072, "too noisy"), (50000, "value")])
@pytest.mark.parametrize("kept", [0, 1])
def test_a_suspicion_is_confirmed_with_the_calls_own_operand_kept(kept, terms, reason):
    given = torch.randn(40, terms), torch.randn(terms, 40)

    def kernel(right, *args):
        is_struck = args[kept].data_ptr() == given[kept].data_ptr()
        return on_operands_of(11)(right, *args) if is_struck else right(*args)

    with Overriding("aten.mm.default", kernel), gl.audit() as audit:
        torch.mm(*given)
    assert results(audit, "verdict", "reason") == [("violation", reason)]


def test_values_that_round_alike_are_no_fault():
    x = torch.full((64, 20000), 0.1)

    def in_halves(right, x, *args):
        return torch.from_numpy(x.numpy().reshape(64, 2, -1).cumsum(2, "float32")[..., -1].sum(1))

    with Overriding("aten.sum.dim_IntList", in_halves), gl.audit() as audit:
        x.sum(1)
    assert audit.passed and "did not repeat" in audit.to_json()["results"][0]["reason"]


def test_a_convention_that_is_gross_only_on_a_replay_is_a_warning():
    weight, ids = torch.randn(5000, 8).bfloat16().requires_grad_(), torch.arange(4096)
    with gl.audit() as apart:
        F.embedding(ids, weight).sum().backward()
    (warning,) = apart.to_json()["warnings"]
    assert apart.passed and warning["ops"] == ["aten.embedding_dense_backward.default"]
    with gl.audit() as together:
        F.embedding(ids * 0, weight).sum().backward()
    assert not together.passed and "gross" in str(together)


def test_a_given_profile_is_not_probed():
    x = torch.randn(999).bfloat16()
    for profile, verdict in ((None, "allowed"), ("spec", "violation")):
        with gl.audit(profile=profile) as audit:
            x * 0.3
        assert verdicts(audit) == [verdict]


def test_an_overridden_kernel_is_what_gets_judged():
    x = torch.ones(3)
    with torch.library._scoped_library("aten", "IMPL") as library, pytest.warns(UserWarning):
        library.impl("exp2", lambda x: (x * 0.7).exp(), "CPU")
        with gl.audit() as audit:
            x.exp2()
    assert verdicts(audit) == ["violation"]


def test_fail_fast_ends_the_block_in_a_backward_pass_too():
    x, reached = torch.randn(9, requires_grad=True), []
    with Overriding("aten.tanh_backward.default", off_at(0)), gl.audit(fail_fast=True) as audit:
        x.tanh().sum().backward()
        reached.append(True)
    assert not reached and verdicts(audit)[-1] == "violation" and not audit.to_json()["complete"]


def test_an_exception_passes_through_and_leaves_the_report_so_far():
    with pytest.raises(RuntimeError, match="size"), gl.audit() as audit:
        torch.ones(2) + torch.ones(3)
    assert verdicts(audit) == ["exact", "exact"] and not audit.passed
    assert not torch.nn.modules.module._global_forward_hooks


def test_compiled_code_runs_eagerly_and_the_report_says_so():
    x = torch.randn(4)
    with gl.audit() as audit:
        torch.compile(lambda x: x.sin() + 1, fullgraph=True)(x)
    assert results(audit, "op") == [("aten.sin.default",), ("aten.add.Tensor",)]
    assert "check_function(torch.compile(f), reference=f" in str(audit)


def test_no_tensor_is_kept_alive():
    gc.disable()
    try:
        with gl.audit():
            x = torch.randn(30, 30, dtype=torch.bfloat16)
            made = [x, x @ x, x * 0.3, x.lgamma(), x.topk(2)[0], x.clone().add_(x), x.sum()]
            marks = list(map(weakref.ref, made))
            del x, made
            assert [mark() for mark in marks] == [None] * 7
    finally:
        gc.enable()


def test_a_tensor_can_still_be_resized_after_it_was_judged():
    with gl.audit() as audit:
        x = torch.ones(2) + 1
        x.resize_(999)
    assert audit.passed and x.shape == (999,)


def test_a_copy_from_a_device_keeps_its_layout():
    x = torch.randn(6, 7, 8).bfloat16()[1:, ::2].transpose(0, 2).expand(2, 8, 4, 5)
    copy = torch_tensors.fetched(x)
    assert copy.data_ptr() != x.data_ptr() and copy.stride() == x.stride()
    assert torch.equal(torch_tensors.tensor_of(torch_tensors.array_of(copy), "cpu"), x)


def test_a_forked_loader_is_not_audited(capfd):
    loader = torch.utils.data.DataLoader([torch.ones(2)] * 4, 2, num_workers=1)
    with Overriding("aten.stack.out", off_at(0, 0)), gl.audit() as audit:
        assert len([batch + 1 for batch in loader]) == 2
    assert audit.passed and "violation" not in capfd.readouterr().err


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_torchs_fused_sgd_leaves_narrow_parameters_alone(dtype):
    parameter = nn.Parameter(torch.ones(64, dtype=dtype))
    parameter.grad = torch.ones_like(parameter)
    with gl.audit() as audit:
        torch.optim.SGD([parameter], 0.5, fused=True).step()
    assert parameter.tolist() == [1] * 64
    assert [x["op"] for x in audit.to_json()["findings"]] == ["aten._fused_sgd_.default"]
