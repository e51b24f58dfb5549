import pytest

from tests.network.stories import Net


@pytest.fixture
def net():
    return Net()
