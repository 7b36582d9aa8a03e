"""The gate fails on every change, and says what it is."""

import json

import pytest

from zoo.faults import FAULTS

pytestmark = pytest.mark.slow

PAIRWISE = "ops['sum_along'] = lambda x, axis: np.moveaxis(x, axis, -1).copy().sum(-1) + 0"
ONE_ULP = """
def nudged(x):
    y = exp(x)
    return np.where(np.isfinite(y) & (y > 0) & ({where}), np.nextafter(y, np.inf), y)
ops['exp'] = nudged
"""
LOST_ZERO = "ops['neg'] = lambda x: 0 - x"
RANDOM_ORDER = """
def shuffled(x, axis):
    return ordered(np.random.default_rng().permutation(x, axis=axis), axis)
ops['sum_along'] = shuffled
"""


def flat(finished):
    return " ".join(finished.stdout.split())


def test_an_unchanged_backend_passes_and_locks_to_the_same_file(project):
    assert project.locks().returncode == 0
    first = project.lock.read_bytes()
    assert project.gates().returncode == 0
    assert project.locks().returncode == 0
    assert project.lock.read_bytes() == first


@pytest.mark.parametrize(
    ("op", "edit", "said", "by_verdict"),
    [
        ("sum_along", PAIRWISE, ["order of summation", "was left to right, and is 8 lanes"], 0),
        (
            "exp",
            ONE_ULP.format(where=True),
            ["largest error was 0 ULP, and is 1", "1 ULP away from the exact value"],
            0,
        ),
        ("neg", LOST_ZERO, ["-0.0 became 0.0", "expected -0.0 (0x80000000)"], 1),
        ("neg", "ops['neg'] = lambda x: (-x).astype('f8')", ["format or shape"], 1),
        ("neg", "ops['neg'] = lambda x: np.negative(x, out=x)", ["input x was changed"], 1),
        ("neg", "ops['neg'] = lambda x: 1 / 0", ["refused a valid case"], 1),
        ("neg", "del ops['neg']", ["no longer offered"], 1),
    ],
)
def test_a_change_is_named(project, op, edit, said, by_verdict):
    project.locks("--op", op)
    project.edit(edit)
    finished = project.gates()
    assert finished.returncode == 1
    for words in [f"{op}, float32, forward", *said]:
        assert words in flat(finished)
    assert project.gates("--level", "verdicts").returncode == by_verdict


def test_one_word_in_a_narrow_range_is_found_with_its_old_word(project):
    project.locks("--op", "exp")
    project.edit(ONE_ULP.format(where="(x > 20) & (x < 20.1)"))
    assert project.gates("--json", "report.json").returncode == 1
    (result,) = json.loads(project.lock.with_name("report.json").read_text())["results"]
    assert int(result["example"]["is"], 16) - int(result["example"]["was"], 16) == 1
    assert 4.85e8 < float(result["example"]["exact"]) < 5.37e8
    assert (result["ulps"], result["toward"], result["away"]) == (1, 0, result["words"])


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_a_more_accurate_result_moved_toward_the_exact_value(project, dtype):
    correct = f"dtypes = [{dtype!r}]; exp = ops['exp'] = lambda x: gl.exp(gl.tensor(x)).numpy()\n"
    project.edit(correct + ONE_ULP.format(where="abs(x) < 4").replace("np.inf)", "y + y)"))
    project.locks("--op", "exp")
    project.edit(correct)
    said = flat(project.gates())
    assert "1 ULP toward the exact value" in said and "away from" not in said


@pytest.mark.parametrize("least", [5, 100, 4096, 2**16])
def test_an_order_that_changes_only_from_some_length_on(project, least):
    project.locks("--op", "sum_along")
    project.edit(
        f"""
        def in_halves(x, axis):
            if x.shape[axis] < {least}:
                return ordered(x, axis)
            return sum(ordered(half, axis) for half in np.array_split(x, 2, axis))
        ops['sum_along'] = in_halves
        """
    )
    finished = project.gates()
    assert finished.returncode == 1 and " was " in flat(finished) and " exact " in flat(finished)


def test_a_change_of_gradient_is_not_laid_on_the_forward_pass(project):
    project.source = "from zoo.engine import *\nbackend = EngineAdapter(Engine())"
    assert project.locks("--op", "maximum", "--dtype", "float32").returncode == 0
    project.source += """
original = backend._ops["maximum"]
backend = backend.replace(maximum=lambda a, b: original(b, a))
"""
    finished = project.gates("--level", "verdicts")
    assert finished.returncode == 1
    assert 'cause matches the convention tie_gradient = "last"' in flat(finished)
    assert "maximum, float32, backward" in flat(finished)


def test_another_processors_nan_passes_by_verdict(project):
    project.edit("ops['relu'] = lambda x: np.where(x <= 0, 0, x)")
    project.locks("--op", "relu")
    project.edit("ops['relu'] = lambda x: np.where(x <= 0, 0, np.where(x != x, np.nan, x))")
    assert 'the convention nan_payload = "rewritten"' in flat(project.gates())
    assert project.gates("--level", "verdicts").returncode == 0


def test_a_new_op_or_format_is_not_locked_yet(project):
    project.edit("del ops['exp'], ops['sum_along']")
    project.locks()
    project.edit("del ops['sum_along']; dtypes.append('float64')")
    finished = project.gates()
    assert finished.returncode == 0
    assert "Not locked yet: exp in float64, float32 (forward); neg in float64" in flat(finished)


def test_what_does_not_repeat_is_gated_by_verdict(project):
    project.edit(RANDOM_ORDER)
    assert "Not repeatable" in project.locks("--op", "sum_along").stdout
    assert "repeats = false" in project.lock.read_text()
    assert [project.gates().returncode for _ in range(3)] == [0, 0, 0]
    project.edit(RANDOM_ORDER + "ops['sum_along'] = lambda x, axis: shuffled(x, axis) * 1.01")
    assert project.gates().returncode == 1


def test_a_result_that_stops_repeating_is_a_change(project):
    project.locks("--op", "sum_along")
    project.edit(RANDOM_ORDER)
    assert "no longer gives the same words twice" in flat(project.gates())


def test_a_format_that_repeated_by_luck_does_not_make_the_gate_flake(project):
    both = "dtypes.append('float64')\n" + RANDOM_ORDER
    lucky = "ops['sum_along'] = lambda x, axis: (shuffled, ordered)[x.itemsize // 8](x, axis)"
    project.edit(both + lucky)
    project.locks("--op", "sum_along")
    project.edit(both)
    assert project.gates().returncode == 0


def test_a_race_for_a_repeated_index_does_not_make_the_gate_flake(project):
    racing = """
        def put_at(x, indices, updates, axis):
            gl.put_at(*map(gl.tensor, (x, indices, updates)), axis=axis)  # for its refusals
            slices = updates.reshape(*x.shape[:axis], indices.size, *x.shape[axis % x.ndim + 1 :])
            order = np.roll(np.arange(indices.size), {})
            given = x, indices.ravel()[order], slices.take(order, axis)
            return gl.put_at(*map(gl.tensor, given), axis=axis).numpy()
        ops["put_at"] = put_at
        dtypes.append("int64")
    """
    project.edit(racing.format(5))
    assert "Not repeatable" in project.locks("--op", "put_at", "--dtype", "float32").stdout
    project.edit(racing.format(2))
    assert project.gates().returncode == 0


def test_the_environment_is_compared_and_holds_no_secret(project, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "s3cret")
    project.locks("--op", "neg")
    assert "s3cret" not in project.lock.read_text()
    monkeypatch.setenv("OMP_NUM_THREADS", "77")
    finished = project.gates()
    assert finished.returncode == 0 and "OMP_NUM_THREADS: was" in finished.stdout


@pytest.mark.parametrize(
    "name",
    [
        "UnbroadcastSkipsInnerUnitAxes",
        "PoolStartsFromTheLowestFinite",
        "UnfoldDropsTheLastWindowWhenStrideExceedsSize",
        "MatmulSkipsZeros",
        "AddSkipsTheLastElementOfWholeBlocks",
        "ExpAssumesAContiguousOperand",
        "SumCountsAZeroStrideAxisOnce",
    ],
)
def test_a_fault_in_an_odd_shape_layout_or_value_breaks_the_gate(project, name):
    """benchmarks/gate.py tries every fault of the zoo."""
    imports = "from zoo.engine import *\nfrom zoo.faults import *\n"
    project.source = imports + "backend = EngineAdapter(Engine())"
    project.locks("--op", FAULTS[name].op, "--dtype", "float32")
    project.source = imports + f"backend = EngineAdapter({name}())"
    assert "\nbroken " in project.gates("--level", "verdicts").stdout
