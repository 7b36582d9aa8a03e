"""No piece of an op is missing, and no clause is cited that does not exist."""

import inspect
import re
from pathlib import Path

import pytest

import gradlaw as gl
from gradlaw.fast import kernels
from gradlaw.laws.catalogue import LAWS
from gradlaw.reference import loops
from gradlaw.spec import conventions, errors
from gradlaw.spec.clauses import clauses
from gradlaw.spec.declaration import Composite, Primitive, Reads
from gradlaw.spec.families import CHECKED_OPS, PUBLIC_OPS
from gradlaw.spec.ops import OPS, Comparison
from gradlaw.spec.ops.elementwise import Computed

ROOT = Path(__file__).parents[2]
TEXT = "\n".join(page.read_text() for page in sorted((ROOT / "spec").glob("*.md")))
PRIMITIVES = [name for name, op in OPS.items() if issubclass(op, Primitive)]
COMPOSITES = [name for name, op in OPS.items() if issubclass(op, Composite)]


def test_ops_and_their_clauses_match():
    assert {name for name in clauses() if name.startswith("op.")} == {f"op.{op}" for op in OPS}


def test_each_heading_gives_one_clause():
    assert sorted(re.findall(r"^### `(.+)`$", TEXT, re.MULTILINE)) == sorted(clauses())


@pytest.mark.parametrize("name", CHECKED_OPS)
def test_a_public_op_has_an_example(name):
    assert "```pycon" in TEXT.split(f"### `op.{name}`")[1].split("\n#")[0]


def test_an_op_is_a_primitive_or_a_composite():
    assert sorted([*PRIMITIVES, *COMPOSITES, "grad", "jvp"]) == sorted(OPS)


@pytest.mark.parametrize("name", PRIMITIVES)
def test_a_primitive_is_fully_declared(name):
    op = OPS[name]
    assert op.arity is None or op.arity >= 1
    assert isinstance(op.reads, Reads)
    assert op.arity != 1 or Reads.SECOND not in op.reads
    assert op.backward is not Primitive.backward or len(op.constants) == op.arity


@pytest.mark.parametrize("name", PRIMITIVES)
def test_a_primitive_has_both_kernels(name):
    is_relation = issubclass(OPS[name], Comparison)
    assert hasattr(loops.REFERENCE, name) or issubclass(OPS[name], Computed) or is_relation
    assert (
        hasattr(kernels.FAST, name)
        or name in {*kernels._UFUNCS, *kernels._FUNCTIONS}
        or is_relation
    )


@pytest.mark.parametrize("name", COMPOSITES)
def test_a_composite_has_a_composition_and_no_kernel(name):
    assert OPS[name].compose is not Composite.compose
    assert not hasattr(loops.REFERENCE, name)


def test_the_public_ops_are_those_of_the_families():
    assert sorted([*CHECKED_OPS, "grad", "jvp"]) == list(PUBLIC_OPS)


@pytest.mark.parametrize("name", sorted(set(OPS) - {"grad", "jvp"}))
def test_an_op_is_exported_unless_it_is_internal(name):
    assert (name in gl.__all__) == hasattr(gl, name) == (not OPS[name].internal or name == "detach")
    if name in gl.__all__:
        function = getattr(gl, name)
        assert function.__name__ == name and function.__doc__
        assert inspect.signature(function).parameters


def test_every_clause_that_a_law_cites_exists():
    cited = {clause for law in LAWS.values() for clause in law.clauses}
    assert cited and not cited - set(clauses())


def test_conventions_and_their_clauses_match():
    declared = {convention.clause for convention in conventions.CONVENTIONS.values()}
    assert declared and not declared - set(clauses())


def test_every_clause_that_the_text_cites_exists():
    areas = "|".join({name.split(".")[0] for name in clauses()})
    cited = set(re.findall(rf"`((?:{areas})\.(?!md`|py`)\w+)`", TEXT))
    assert cited and not cited - set(clauses())


def test_the_named_errors_are_those_of_the_text():
    table = TEXT.split("### `error.names`")[1].split("\n#")[0]
    named = set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE))
    assert named == {error.__name__ for error in errors.Refusal.__subclasses__()}
    assert all(issubclass(getattr(gl, name), gl.GradlawError) for name in named)
