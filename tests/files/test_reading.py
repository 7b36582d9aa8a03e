"""Files as people save them, and files that are bad."""

import json
from pathlib import Path

import pytest

from commands import case, gradlaw, gradlaw_process, tensor
from gradlaw.files.profiles import load_profile
from gradlaw.files.text import write_text
from gradlaw.spec.formats import float32

LINE = json.dumps(case() | {"name": "négation"}, ensure_ascii=False)
PRETTY = json.dumps(case(), indent=2)
REPLY = json.dumps({"outputs": {"y": tensor(["0xbf800000", "0xc0000000"])}}) + "\n"


def run(content):
    Path("case.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    return gradlaw("run", "case.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        f"{LINE}\n{LINE}",
        f"\n{LINE}\n\n \n{LINE}\n\n",
        f"{PRETTY}\n{PRETTY}",
        f"[{PRETTY},\n{LINE}]",
    ],
    ids=["lines", "blank lines", "pretty", "list"],
)
def test_encodings_and_layouts(text, ending, encoding):
    assert run(text.replace("\n", ending).encode(encoding)) == (0, REPLY * 2, "")


def test_joined_files_and_standard_input():
    joined = f"{LINE}\n".encode("utf-8-sig") * 2
    assert gradlaw_process("run", "-", stdin=joined) == (0, REPLY * 2, "")


@pytest.mark.parametrize(
    ("dtype", "shape", "data", "words"),
    [
        ("float32", "[2]", '["0X3F800000", "0x7FC0000A"]', ["0x3f800000", "0x7fc0000a"]),
        ("f32", "[3]", "[NaN, Infinity, -Infinity]", ["0x7fc00000", "0x7f800000", "0xff800000"]),
        ("bf16", "[3]", "[-0, -0.0, 0]", ["0x8000", "0x8000", "0x0000"]),
        ("f16", "[2, 2]", "[[1, 2], [3, 4]]", ["0x3c00", "0x4000", "0x4200", "0x4400"]),
        ("torch.float16", "[2.0]", '["NaN", "-Inf"]', ["0x7e00", "0xfc00"]),
        ("f16", "[]", "1e9", ["0x7c00"]),
        ("f16", "[2, 0]", "[[], []]", []),
    ],
)
def test_spellings_of_a_tensor(dtype, shape, data, words):
    x = f'{{"dtype": "{dtype}", "shape": {shape}, "data": {data}}}'
    done = run(f'{{"gradlaw": 1, "inputs": {{"x": {x}}}, "steps": [], "outputs": ["x"]}}')
    assert json.loads(done.stdout)["outputs"]["x"]["data"] == words


def test_a_parameter_may_have_a_decimal_point():
    done = run(json.dumps(case("narrow", axis=0.0, start=1.0, length=1.0)))
    assert json.loads(done.stdout)["outputs"]["y"]["data"] == ["0x40000000"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (LINE[:-20], "cut off"),
        (LINE.replace("[1, 2]", "[1, 2,]"), "not JSON at column"),
        (LINE.replace('"gradlaw": 1', '"gradlaw": 1, "gradlaw": 1'), "'gradlaw' is given twice"),
        (case() | {"gradlaw": 2}, "gradlaw: format version 2 is newer"),
        (case() | {"expected": {}}, "did you mean 'expect'?"),
        (case() | {"outputs": ["z"]}, "outputs: unknown name 'z'"),
        (case() | {"outputs": []}, "at least one output"),
        (case("sum_to_sise"), "steps[0].op: unknown op 'sum_to_sise'; did you mean 'sum_to_size'?"),
        (case("sum_along", axes=0), "did you mean 'axis'?"),
        (case("sum_along", axis=0.5), "steps[0].params: sum_along: parameter axis"),
        (case("add", args=["x", 2]), 'steps[0].args: expected a name or {"literal"'),
        (case(x=tensor([1], dtype="float")), "inputs.x.dtype: the format 'float' is ambiguous"),
        (case(x=tensor([1, None])), "inputs.x.data[1]: null could mean NaN or an infinity"),
        (case(x=tensor(["0x3f80"])), "inputs.x.data[0]: '0x3f80' is not a float32 word"),
        (case(x=tensor([True])), "inputs.x.data[0]: True is not an element"),
        (case(x=tensor([1, 2], [1])), "shape [1] has 1 element, not 2"),
        (case("neg", args=["x", "x"]), "neg takes 1 operand, not 2"),
        (case(x=tensor([1], [2])), "inputs.x.data: shape [2] has 2 elements, not 1"),
        (case(x=tensor([[1, 2]], [2, 1])), "inputs.x.data: the nesting does not match"),
        (case(x=tensor([], [-1])), "inputs.x.shape: an extent cannot be negative"),
        (case(expect={"outputs": {}}), "expect.outputs: it expects nothing"),
    ],
)
def test_a_bad_case_is_status_2_with_its_file_line_and_field(bad, message):
    done = run(f"{LINE}\n\n{bad if isinstance(bad, str) else json.dumps(bad)}\n")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("gradlaw: case.json:3: ")
    assert message in done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty"), (b" \r\n", "empty"), (b"[]", "empty"), (LINE.encode("cp1252"), "as UTF-8")],
)
def test_a_file_without_cases(content, message):
    done = run(content)
    assert done.returncode == 2
    assert "case.json" in done.stderr
    assert message in done.stderr


@pytest.mark.parametrize("path", ["absent.json", ".", "x" * 300])
def test_a_path_without_cases(path):
    done = gradlaw("run", path)
    assert done.returncode == 2
    assert done.stderr.startswith(f"gradlaw: {path}: ")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_as_windows_saves_it(encoding):
    text = 'gradlaw = 1\r\n[conventions.subnormals]\r\nadd = { f32 = "flushed" }\r\n'
    Path("profile.toml").write_bytes(text.encode(encoding))
    assert load_profile("profile.toml").value("subnormals", "add", float32) == "flushed"


def test_a_whole_limit_may_have_a_decimal_point():
    Path("profile.toml").write_text("gradlaw = 1\n[ulps]\nexp = 2.0")
    assert load_profile("profile.toml").ulps["exp", float32] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: the file is empty"),
        ("gradlaw = 2", ":1: gradlaw: format version 2 is newer"),
        ("gradlaw = 1\n[ulps", "not TOML"),
        ("gradlaw = 1\n[ulps]\nexp = 99", ":3: ulps.exp: a float"),
        ("gradlaw = 1\n[conventions.subnormal]", "did you mean 'subnormals'?"),
        ('gradlaw = 1\n[conventions.subnormals]\nadd = "flush"', ":3: conventions.subnormals.add"),
    ],
)
def test_a_bad_profile_is_status_2(text, message):
    Path("profile.toml").write_text(text)
    done = gradlaw("check", "--profile", "profile.toml")
    assert done.returncode == 2
    assert done.stderr.startswith("gradlaw: profile.toml:")
    assert message in done.stderr


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    def pieces():
        yield "new"
        raise KeyboardInterrupt

    Path("kept").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_text(Path("kept"), pieces())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "old")]
