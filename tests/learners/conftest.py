import pytest


@pytest.fixture
def model(request):
    return request.param.clone()
