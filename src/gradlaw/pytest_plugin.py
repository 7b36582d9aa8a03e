"""The pytest plugin. pytest loads it in every run, so it imports nothing until it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from gradlaw.testing.snapshots import Snapshot


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gradlaw")
    group.addoption("--gradlaw-update", action="store_true", help="write gradlaw's snapshots")
    group.addoption("--gradlaw-budget", metavar="quick|standard|deep", help="the laws' budget")
    group.addoption("--gradlaw-seed", metavar="N", type=int, help="the laws' seed")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if suite := getattr(metafunc.function, "gradlaw_suite", None):
        suite.parametrize(metafunc)


@pytest.fixture
def gradlaw_snapshot(request: pytest.FixtureRequest) -> Snapshot:
    """A function that pins the words of tensors. `--gradlaw-update` writes them."""
    from gradlaw.testing.snapshots import Snapshot, folder_for, stem_for

    stem = stem_for(request.node.nodeid.partition("::")[2])
    return Snapshot(folder_for(request.path), stem, updates=request.config.option.gradlaw_update)
