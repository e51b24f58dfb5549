import pytest

from tests.core.support import Rig


@pytest.fixture
def rig():
    return Rig()
