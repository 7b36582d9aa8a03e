import pytest

from gradlaw.workers.hypothesis_home import keep_hypothesis_out_of_the_working_folder

keep_hypothesis_out_of_the_working_folder()


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["reference", "fast"])
def on(request):
    return request.param
