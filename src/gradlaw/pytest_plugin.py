"""The pytest plugin. pytest loads it in every run, so it imports nothing until it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Iterator

    from gradlaw.testing.snapshots import Snapshot

_WRITTEN = "gradlaw_written"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gradlaw")
    group.addoption("--gradlaw-update", action="store_true", help="write gradlaw's snapshots")
    group.addoption("--gradlaw-budget", metavar="quick|standard|deep", help="the laws' budget")
    group.addoption("--gradlaw-seed", metavar="N", type=int, help="the laws' seed")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if suite := getattr(metafunc.function, "gradlaw_suite", None):
        suite.parametrize(metafunc)


@pytest.fixture
def gradlaw_snapshot(request: pytest.FixtureRequest) -> Iterator[Snapshot]:
    """A function that pins the words of tensors. `--gradlaw-update` writes them."""
    from gradlaw.testing.snapshots import Snapshot, folder_for, stem_for

    stem = stem_for(request.node.nodeid.partition("::")[2])
    snapshot = Snapshot(folder_for(request.path), stem, request.config.option.gradlaw_update, [])
    yield snapshot
    request.node.user_properties += [(_WRITTEN, said) for said in snapshot.written]
    snapshot.raise_mismatches()  # those of a test that ended early, or of another fixture's end


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """A test runs to its end, so that one mismatch hides no other."""
    __tracebackhide__ = True
    if raise_mismatches := getattr(
        getattr(item, "funcargs", {}).get("gradlaw_snapshot"), "raise_mismatches", None
    ):
        raise_mismatches()


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (x for each in terminalreporter.stats.values() for x in each)
    ends = (x for x in reports if getattr(x, "when", "") == "teardown")
    for said in (said for x in ends for key, said in x.user_properties if key == _WRITTEN):
        terminalreporter.write_line(f"gradlaw {said}")
