import pytest

from tests.support.listeners import Listening


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("websocket") / "hub"
    schemes = ("ws", "wss", "auto", "auto+nio+ssl")
    with Listening(folder, *schemes, options="?wireFormat.maxFrameSize=2000000").serving() as broker:
        yield broker
