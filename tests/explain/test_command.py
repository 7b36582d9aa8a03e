"""What a student reads in the terminal."""

import subprocess
import sys

import numpy as np
import pytest

import gradlaw as gl

TIED = ("max_pool(x, size=2, stride=2)", "x=[[[[5, 5], [2, 5]]]]")


def test_the_first_1_is_absorbed(explain):
    text = explain("sum_to_size(x, shape=[])", "x=[1e8,1,-1e8,1]")
    assert "| y = reduce_to(x, shape=[])" in text
    assert "y = (((0.0 + x[0]) + x[1]) + x[2]) + x[3]" in text
    assert "1.0 = 100000001 -> 100000000.0 0x4cbebc20 -0.125 ULP ^ absorbed: x[1] (1.0)" in text
    assert "the words here are 8 apart" in text
    assert "y = 1.0 (0x3f800000), -4,194,304 ULP from the exact value, 2" in text


def test_the_first_lane_of_a_tie_gets_the_gradient(explain):
    text = explain(*TIED)
    assert "x[0,0,0,1] (5.0) does not beat x[0,0,0,0] (5.0), so this takes dy[0,0,0,0]" in text
    assert "a tie goes to the earlier one, x[0,0,0,0]" in text
    assert "dx = [[[[1.0, 0.0], [0.0, 0.0]]]]" in text


def test_a_padded_window_has_no_tie_with_itself(explain):
    text = explain("max_pool(x, size=3, stride=3, padding=1)", "x=[[[[5, 6], [2, 3]]]]")
    assert "tie" not in text
    assert "dx[0,0,0,0] is 0.0, not -0.0: x[0,0,0,0] (5.0) does not beat x[0,0,0,1] (6.0)" in text


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("x+b x=[1,2] b=3 --cotangent -0.0", "dx[0] is -0.0, not 0.0: it is the word of dy[0]"),
        ("x+b x=[1,2] b=3 --cotangent -0.0", "db is 0.0, not -0.0: a sum starts from +0.0"),
        ("relu(x) x=-1 --cotangent -1", "dx is 0.0, not -0.0: x (-1.0) does not beat 0.0"),
        ("relu(x) x=-1 --cotangent -1", "never multiplies the cotangent by 0"),
        ("relu(x*w) x=1 w=-2", "signs differ, so the zero is -0.0. dt1 is 0.0: t1 (-2.0) does not"),
        ("x*x x=1 u=2", "du is 0.0, not -0.0: no gradient reaches u from y"),
        ("x-x x=1", "dx is 0.0, not -0.0: 1.0 + -1.0 cancels exactly"),
        ("narrow(x,0,0,1) x=[1,2]", "dx[1] is 0.0, not -0.0: nothing lands here but the +0.0"),
        ("gather(x,0,[0]) x=[1,2]", "dx[1] is 0.0, not -0.0: nothing lands here, and a sum of no"),
        ("x*1e-30 x=1 --cotangent -1e-30", "dx is -0.0, not 0.0: -1e-30 * 1e-30 is too small"),
        ("-x x=0", "y is -0.0, not 0.0: negation flips the sign"),
        ("maximum(a,b) a=-0 b=0", "zeros of either sign are equal"),
        ("max_along(x,0) x=[3,3]", "dx[1] is 0.0, not -0.0: x[1] (3.0) does not beat the first"),
        ("minimum(a,b) a=1 b=2", "db is 0.0, not -0.0: b (2.0) is not below a (1.0)"),
    ],
)
def test_why_a_zero_has_its_sign(explain, arguments, reason):
    assert reason in explain(*arguments.split()).partition("Results")[2]


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("x+3 x=2**24", "= 16777219 -> 16777220.0 0x4b800002 +0.5 ULP ^ rounding tie"),
        ("x+3 x=2**24", "it is just as near to 16777218.0"),
        ("x-3 x=-(2**24+2)", "+0.5 ULP ^ rounding tie: it is just as near to -16777222.0"),
        ("x+7 x=1e8", "= 100000007 -> 100000008.0 0x4cbebc21 +0.125 ULP"),
        ("x*2 x=6e4 --dtype f16", "= 120000 -> inf 0x7c00 ^ overflow: the largest finite float16"),
        ("x*2 x=448 --dtype e4m3fn", "NaN 0x7f ^ overflow"),
        ("x/3 x=0x00000002", "^ underflow: below 1.1754944e-38"),
        ("1/x x=-0", "-> -inf 0xff800000 ^ infinite"),
        ("x-x x=inf", "^ NaN: inf - inf has no real value"),
        ("x/3 x=1", "1.0 / 3.0 = 0.3333333333333... -> 0.3333333432674... 0x3eaaaaab +0.333 ULP"),
        ("x*0.1 x=1 --dtype bf16", "the literal = 0.1 -> 0.10009765... 0x3dcd +0.2 ULP"),
        ("x x=16777217", "x = 16777217 -> 16777216.0 0x4b800000 -0.5 ULP"),
        ("0.1+0.2 --dtype f64", "-> 0.300000000000000044408... 0x3fd3333333333334 +0.5 ULP"),
        ("tanh(x) x=1e5", "= 0.9999999999999... -> 1.0 0x3f800000 <0.001 ULP"),
        ("x**0.25 x=16", "= 2 -> 2.0 0x40000000 exact"),
        ("exp(exp(x)) x=80", "= (a vast number) -> inf"),
        ("sum(x) x=[256,1,1] --dtype bf16", "257.0 0x43808000 exact in float32"),
        ("(x+2**24)-2**24 x=1", "whole program, y is 0.0, -8,388,608 ULP from the exact value, 1"),
        ("x/49*49-x x=1 --dtype f64", "but with no rounding it would be 0 "),
        ("2-x x=[1,2]", "| v1 = 2.0 literal | v2 = broadcast_to(v1, shape=[2]) implicit broadcast"),
        ("t=x*x;t+t x=3", "dx = 12.0"),
        ("concat([x,x],axis=-1) x=[]", "y = []"),
        ("cast(x,bf16) x=257", "bfloat16(257.0) = 257 -> 256.0 0x4380 -0.5 ULP"),
        ("2×µ−1 µ=3", "y = 5.0"),
    ],
)  # fmt: skip
def test_roundings_and_marks(explain, arguments, line):
    assert line in explain(*arguments.split())


def test_rules_tell_what_they_read_and_what_is_accumulated(explain):
    text = explain("exp(x) * x + 1", "x=0.5")
    assert "add t2 nothing dt2 = dy" in text
    assert "mul t1 x dt1 = dt2 * x mul x t1 g1 = dt2 * t1" in text
    assert "exp x t1 g2 = dt1 * t1 accumulation x dx = g1 + g2" in text


def test_roundings_that_cancel_leave_no_error(explain):
    assert "Over the whole program" not in explain("sqrt(x) * sqrt(x) / 3 * 3", "x=5", "--order", 0)


def test_orders(explain):
    texts = [explain("x * x * x", "x=3", "--order", order) for order in range(3)]
    assert [text.count("Backward") for text in texts] == [0, 1, 2]
    assert texts[2].endswith("dx = 27.0 (0x41d80000) d2x = 18.0 (0x41900000)")


def test_a_composite_opens(explain):
    assert "v7[0,0,0,0,0] = max(v5" not in explain(*TIED)
    assert "v7[0,0,0,0,0] = max(v5[0,0,0,0,0], v6[0,0,0,0,0])" in explain(*TIED, "--open")


def test_a_large_tensor_is_summarised_and_what_stands_out_is_shown(explain):
    values = f"x={[*range(1, 700), 1e30, *range(300)]}"
    text = explain("x * x", values, "--order", 0)
    assert "shape [1000]; from 0.0 to 488601.0; 1 of 0.0; 1 of inf" in text
    assert "y[699] = x[699] * x[699]" in text
    assert "y[500]" not in text
    assert "y[500]" in explain("x * x", values, "--order", 0, "--all")


def test_a_long_sum_keeps_its_first_mark_and_counts_the_rest(explain):
    text = explain("sum(x)", f"x={[1] * 500 + [1e30] + [1] * 500}", "--order", 0)
    assert "(((0.0 + x[0]) + x[1]) + ...) + x[1000]" in text
    assert "^ absorbed: 500.0 is lost" in text
    assert "496 more operations; absorbed: 496" in text


def test_the_winner_of_a_long_row_is_found_at_once():
    (y, _) = gl.explain(lambda x: gl.max_along(x, axis=0), [1] * 50)._trace.outputs
    assert y.elements[0].source.carried[0].name == "x[0]"


def test_one_element_is_followed(explain):
    arguments = "tanh(x * x)", f"x={[[0.01 * i, 1] for i in range(50)]}"
    text = explain(*arguments, "--follow", "dx[-13, 0]").partition("Forward")[2]
    assert all(f"{name}[37,0] = " in text for name in ("t1", "y", "dt1", "dx"))
    assert "[0,0]" not in text
    text = explain(*arguments, "--follow", "x[37,0]").partition("Forward")[2]
    assert all(f"{name}[37,0] = " in text for name in ("t1", "y", "dt1", "dx"))
    assert "[0,0]" not in text


def test_a_long_program_is_cut_in_the_middle():
    def walk(x):
        for _ in range(1200):
            x = x * -1
        return x

    explanation = gl.explain(walk, 0.0)
    assert "1,170 more steps" in str(explanation)
    assert len(str(explanation).splitlines()) < 500
    with pytest.raises(gl.TooLarge, match="a page draws at most"):
        explanation.html()
    assert explanation._repr_html_() is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["__import__('os').mkdir('made')"], "cannot hold"),
        (["open('made', 'w')"], "unknown op 'open'"),
        (["x", "x=open('made', 'w')"], "the value of x cannot hold"),
        (["sum_along(x, axis=open('made', 'w'))", "x=[1]"], "cannot hold"),
        (["x*x", "x=1", "--cotangent", "open('made', 'w')"], "the cotangent cannot hold"),
        *(([text, "x=1"], "cannot hold") for text in (
            "x.real", "x[0]", "lambda: x", "[x for x in x]", "x if x else x", "x < x < x", "x // 2",
            "f'{x}'", "'x'", "x + True", "x + 1j", "(z := x)", "import os", "x; x", "x += 1",
            "sum(*x)", "sum(x, **x)", "x + 0x3f800000", "x = x", "not x", "x + ~1", "x + (2 & 3)",
        )),
        (["x +", "x=1"], "cannot be read"),
        (["x\0", "x=1"], "cannot be read"),
        ([" "], "is empty"),
        (["+".join("x" * 20000), "x=1"], "nested too deeply"),
        (["x", "x=" + "[" * 500 + "]" * 500], "cannot be read"),
        (["x" * 200_000], "past the limit"),
        (["sofmax(x, 0)", "x=[1]"], "did you mean 'softmax'"),
        (["max(x)", "x=[1]"], "max_along"),
        (["sum(x, axis=0)", "x=[1]"], "write sum_along"),
        (["x[0]", "x=[1]"], r"write take\(x, \[0\], axis=0\)"),
        (["x @ x", "x=[1]"], "here @ takes matrices"),
        (["x + w", "x=1"], "'w' has no value"),
        (["x", "x=1", "x=2"], "given twice"),
        (["x", "x=[1,", "2]"], "cannot be read"),
        (["x", "x=[1 -2]"], "commas"),
        (["x^2", "x=1"], r"a power is written \*\*"),
        (["x", "[1]"], "is not NAME=VALUE"),
        (["x", "x=[1, [2]]"], "ragged"),
        (["x", "x=0x3f80"], "8 hex digits"),
        (["x", "x=1", "--dtype", "float"], "ambiguous"),
        (["sum_along(x)", "x=[1]"], "'axis' is missing"),
        (["sum_along(x, 0, axis=0)", "x=[1]"], "once each"),
        (["sum_along(x, 3)", "x=[1]"], "axis 3 is out of range"),
        (["add(x)", "x=[1]"], "takes a and b"),
        (["x > 0 & x < 1", "x=1"], "each comparison in brackets"),
        (["where(x, x, 0)", "x=1"], "mask must be bool"),
        (["x > 0", "x=1", "--order", "1"], "a tensor of bool has no gradient"),
        (["x > 0", "x=1", "--cotangent", "1"], "a tensor of bool has no gradient"),
        (["cast(i, f32)", "i:i32=1", "--order", "1"], "a tensor of int32 has no gradient"),
        (["i + 0.5", "i:int32=1"], "int32 does not hold 0.5"),
        (["i", "i:int32=2**31"], "outside int32"),
        (["i", "i:int=1"], "unknown format"),
        (["m", "m=[true, 0]"], "0 is not a bool"),
        (["take(x, i, 0)", "x=[1]", "i=[0.5]"], "0.5 is not an int64"),
        (["take(x, argmax_along(x, 0) + 1, 0)", "x=[1]"], "index 1 is outside"),
        (["sum_along(x, axis=x)", "x=[1]"], "the tensor x is not an integer"),
        (["x*x", "x=[1, 2]", "--cotangent", "[1]"], r"but y is float32\[2\]"),
        (["x*x", "x=1", "--cotangent", "1", "--order", "0"], "there is none"),
        (["x*x", "x=1", "--order", "3"], "0, 1 or 2"),
        (["x*x", "x=[1, 2]", "--follow", "y[2]"], r"y has shape \[2\]"),
        (["x*x", "x=[1, 2]", "--follow", "y"], r"such as y\[0\]"),
        (["x*x", "x=[1, 2]", "--follow", "q[0]"], "unknown value 'q'"),
        (["broadcast_to(x, [100000, 100000])", "x=1"], "--max-elements"),
        (["broadcast_to(x, [10000, 10000])", "x=1"], "--max-reference-work"),
        (["cumsum(broadcast_to(x, [0, 100000000]), 0)", "x=1"], "--max-reference-work"),
        (["x", "x=1", "--html", "."], "it is a folder"),
        (["x", "x=1", "--backend", "troch"], "did you mean 'torch'"),
        (["x", "x=1", "--profile", "spec"], "needs --backend"),
        (["absent.json"], "cannot be read"),
    ],
)  # fmt: skip
def test_bad_input_is_refused_and_nothing_is_run(explain, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gl.GradlawError, match=cause):
        explain(*arguments)
    assert not list(tmp_path.iterdir())


def test_an_expression_can_detach(explain):
    assert "dx = 3.0 (" in explain("detach(x) * x", "x=3")


def test_a_refusal_is_exit_status_2():
    command = [sys.executable, "-m", "gradlaw", "explain", "x.__class__", "x=1"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr.startswith("gradlaw: the expression cannot hold 'x.__class__'")


def test_a_function_is_shown_as_it_was_written():
    text = str(
        gl.explain(lambda rate, y: gl.relu(2 - rate) * y, [0.1], 3, dtype="bf16", cotangent=2)
    )
    assert "  t1 = 2.0 - rate\n" in text
    assert "  t2 = relu(t1)\n" in text
    assert "rate[0] = 0.1 -> 0.10009765..." in text
    assert "drate = [-6.0]" in text


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gl.explain("x * x", 1), "takes a function"),
        (lambda: gl.explain(lambda x: (x, x), 1), "must return one tensor"),
        (lambda: gl.explain(gl.exp, 1, cotangent=np.float32(1)), "but y is float64"),
        (lambda: gl.explain(gl.exp, 1, order=-1), "0, 1 or 2"),
    ],
)
def test_a_bad_call_is_refused(call, cause):
    with pytest.raises(gl.GradlawError, match=cause):
        call()


def test_reprs_show_a_negative_zero():
    x = gl.tensor([0.0, -0.0], gl.float16)
    assert "[0.0, -0.0]" in repr(x)
    assert repr(gl.record(lambda x: x * -0.0, x)).count("-0.0") == 2


def test_forward_mode_stands_beside_reverse(explain):
    text = explain("exp(x) * w", "x=0", "w=3", "--tangent", "x=2", "--tangent", "w=1")
    for part in ("Forward mode from x", "t1_dot = x_dot * t1", "y_dot_x = 6.0", "y_dot_w = 1.0"):
        assert part in text
    assert text.index("Forward mode from w") < text.index("Backward from y")


def test_too_large_a_tensor_is_refused_before_any_work():
    with pytest.raises(gl.TooLarge, match="65,536"):
        gl.explain(lambda x: gl.sum(x * x), gl.ones(16_000))
