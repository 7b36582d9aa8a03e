import pytest

from gradlaw.audit import job


@pytest.fixture(autouse=True)
def without_notices_of_progress(monkeypatch):
    monkeypatch.setattr(job, "_SECONDS_BETWEEN_NOTICES", 10**6)
