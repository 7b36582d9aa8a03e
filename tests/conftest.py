import pytest

from gradlaw.workers.hypothesis_home import keep_hypothesis_out_of_the_working_folder

keep_hypothesis_out_of_the_working_folder()


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="a skipped test fails")


def _failed_if_skipped(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.option.forbid_skips:
        report.outcome, report.longrepr = "failed", f"no test may skip here: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _failed_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _failed_if_skipped((yield), collector.config)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["reference", "fast"])
def on(request):
    return request.param
