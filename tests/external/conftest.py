import pytest


@pytest.fixture(params=["reference", "fast"])
def on(request):
    return request.param
