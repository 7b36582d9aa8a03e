"""A corpus never changes, and an op that it lacks gets cases of the same design."""

import hashlib
import json
from pathlib import Path

import pytest

from gradlaw.backends.loader import load
from gradlaw.files import corpus, kind_recipes, recipes, row_recipes
from gradlaw.files.corpus import Corpus, Place, digest_of_inputs, measures_of, programs_of, redrawn
from gradlaw.gate.places import own_cases, places
from gradlaw.spec.errors import BadCase
from gradlaw.spec.families import EXTRAS, FORWARD_OPS
from gradlaw.spec.formats import FORMATS, KINDS, float32

PINNED = json.loads(Path(__file__).with_name("corpora.json").read_text())
SOFTMAX = Place.read("softmax.float32.backward")


def digest(parts):
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def words_of(version, recipe):
    """In every format, and under enough seeds to reach each variant."""
    module, rows = (recipes, ()) if version == "1" else (row_recipes, [(0, 2)])
    return [
        module.expanded(recipe, str(seed), seed % 3, dtype, (2, 3, 7 + 300 * (seed == 0)), *rows)
        for dtype in FORMATS.values()
        for seed in range(24)
    ]


@pytest.mark.parametrize("version", [str(version) for version in corpus.VERSIONS])
def test_a_corpus_and_its_recipes_are_frozen(version):
    archive, pinned = Path(corpus.__file__).with_name("corpora") / f"{version}.zip", PINNED[version]
    assert digest([archive.read_bytes()]) == pinned["archive"]
    for recipe, expected in pinned["recipes"].items():
        assert digest(x.buffer for x in words_of(version, recipe)) == expected, recipe
    for place, expected in pinned["inputs"].items():
        cases = Corpus(version=int(version)).cases(Place.read(place))
        assert digest_of_inputs(cases, programs_of(cases)) == expected, place


def test_every_recipe_is_pinned():
    assert [*PINNED["1"]["recipes"], *PINNED["2"]["recipes"]] == [
        *recipes.RECIPES,
        *row_recipes.RECIPES,
    ]


def test_the_recipes_of_kinds_are_frozen():
    dice = [
        row_recipes.Dice(str(seed), seed % 3, kind, (2, 3, 7 + 300 * (seed == 0)), (0, 2))
        for kind in KINDS.values()
        for seed in range(24)
    ]
    found = {
        recipe: digest(kind_recipes.expanded(recipe, x).buffer for x in dice)
        for recipe in kind_recipes.RECIPES
    }
    indices = [
        kind_recipes.indices(x, 300, ignored, from_end=ignored is None)
        for x in dice[24:]
        for ignored in (None, -100)
    ]
    assert found | {"indices": digest(x.buffer for x in indices)} == PINNED["kinds"]
    values = {at for x in indices for at in x.integers()}
    assert (min(values), max(values)) == (-300, 299)


def test_corpus_2_has_every_remainder_rank_and_layout():
    programs = programs_of(Corpus(version=2).cases(SOFTMAX))
    calls = [(x, step) for x in programs for step in x.steps if step.op == "softmax"]
    shapes = [(x.signatures[step.out].shape, step.params["axis"]) for x, step in calls]
    assert {shape[axis] % 8 for shape, axis in shapes if shape[axis] > 30} == set(range(8))
    assert {len(shape) for shape, _ in shapes} == {1, 2, 3, 4, 5, 6}
    assert min(axis for _, axis in shapes) == -2
    assert max(shape[axis] for shape, axis in shapes) > 2**16
    cotangents = [(x, step.names[1]) for x in programs for step in x.steps if step.op == "grad"]
    views = {step.op for x, name in cotangents for step in x.steps if step.out == name}
    assert views == {"permute", "narrow", "squeeze", "flip", "broadcast_to"}


def test_a_recipe_follows_the_rows_of_a_transposed_view():
    cases = Corpus(version=2).cases(Place.read("layer_norm.float32.forward")).splitlines()
    stored = [x for x in map(json.loads, cases) if x["steps"][0]["op"] == "permute"]
    assert stored
    for case in stored:
        assert case["inputs"]["x"]["rows"] == case["steps"][0]["params"]["axes"][-1:]


def test_a_measured_case_is_drawn_again_with_other_values():
    cases = Corpus(version=2).cases(SOFTMAX)
    assert set(measures_of(cases)) == {"", "size", "gain"}
    index = measures_of(cases).index("gain")
    (first,), again = programs_of(cases.splitlines()[index]), redrawn(cases, index)
    assert (again.steps, again.signatures) == (first.steps, first.signatures)
    assert all(again.inputs[name] != words for name, words in first.inputs.items())
    assert set(measures_of(Corpus(version=1).cases(SOFTMAX))) == {""}


def test_an_op_that_a_corpus_lacks_has_the_same_kinds_of_cases():
    place = Place.read("silu.bfloat16.backward")
    own, frozen = own_cases(place, Corpus(version=1)), Corpus(version=2).cases(place)
    assert {"", "gain"} <= set(measures_of(own)) <= set(measures_of(frozen))
    ops = [set().union(*(x.ops for x in programs_of(cases))) for cases in (own, frozen)]
    assert ops[0] | {"squeeze"} == ops[1] > {"silu", "grad", "permute"}  # bfloat16 is sampled
    few = own_cases(place, Corpus(shapes="few", version=1)).splitlines()
    assert set() < set(few) < set(own.splitlines())


@pytest.mark.slow
def test_every_op_kind_and_extra_is_in_a_corpus_or_has_cases_of_its_own():
    latest, ops, extras = Corpus(dtypes=(float32, *KINDS.values()), shapes="few"), set(), set()
    for place in places(load("fast").greeting, latest):
        programs = programs_of(own_cases(place, latest))
        assert programs or place in latest.places, place
        assert all(bool(x.refusal()) == (place.direction == "refusal") for x in programs), place
        ops.add(place.op)
        steps = (step for x in programs if place.direction == "backward" for step in x.steps)
        extras.update(*(step.declaration.extras for step in steps))
    of_those_ops = {x for x in EXTRAS if x.partition(".")[0] in FORWARD_OPS}
    assert (ops, extras) == ({*FORWARD_OPS, "program"}, of_those_ops)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"recipe": "undoing"}, "unknown recipe"),
        ({"rows": ["last"]}, "last"),
        ({"shape": [2**12, 2**12]}, "a recipe fills"),
    ],
)
def test_a_bad_recipe_is_named(change, said):
    case = json.loads(Corpus(version=2).cases(SOFTMAX).splitlines()[-1])
    case["inputs"]["x"] |= change
    with pytest.raises(BadCase, match=said):
        programs_of(json.dumps(case))
