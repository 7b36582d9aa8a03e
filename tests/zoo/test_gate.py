"""One fault of each kind that corpus 1 cannot see. benchmarks/gate.py gates all of the zoo."""

import pytest

from gradlaw.files.corpus import Corpus, programs_of
from gradlaw.gate.answers import Asker, digest_of
from gradlaw.gate.job import Level
from gradlaw.spec.formats import format_named
from zoo.checks import passes_gate, twin_of
from zoo.engine import EngineAdapter
from zoo.faults import FAULTS

pytestmark = pytest.mark.slow

SAMPLE = [
    "ColumnSumsRepeatTheRowBetweenTiles",
    "FoldLooksBackEightWindows",
    "LargeUnfoldDropsItsDilation",
    "LongSumSometimesLosesABlock",
    "SubStopsAtTheLargestGrid",
    "TheLastContributionWins",
    "VectorisedRmsNormHasItsEpsCompiledIn",
    "WeightGradientIgnoresATransposedCotangent",
]
# A kind, ops that are newer than the corpus, a tensor of indices, and an extra of an older op.
NEWER = [
    "ASingleQueryIgnoresCausal",
    "VectorProductReadsTheLowHalves",
    "HalfWhereBlendsItsBranches",
    "TakeAlongCountsBackFromTheIndicesExtent",
    "AnIgnoreIndexOfZeroIsTakenForNone",
]


def is_seen(fault, version):
    corpus = Corpus((fault.op,), (format_named(fault.dtype),), version=version)
    askers = [Asker(EngineAdapter(engine())) for engine in (fault.engine, twin_of(fault.engine))]
    cases = (programs_of(corpus.cases(place)) for place in corpus.places if corpus.includes(place))
    return any(len({digest_of(x.answers(programs)) for x in askers}) > 1 for programs in cases)


@pytest.mark.parametrize("name", SAMPLE)
def test_the_fault_changes_a_word_of_corpus_2(name):
    assert [is_seen(FAULTS[name], version) for version in (1, 2)] == [False, True]


@pytest.mark.parametrize("name", NEWER)
def test_a_lock_brings_cases_for_what_the_corpus_lacks(name):
    engine, _, op, dtype = FAULTS[name]
    assert passes_gate(twin_of(engine), op, dtype, Level.WORDS)
    assert not passes_gate(engine, op, dtype, Level.WORDS)
