import pytest

import waystation
from tests.console.web import Web
from tests.support.brokers import Broker

USERS = "admin: admin, admin\nwatcher: looks, user\nblank: , admin\n"


@pytest.fixture(scope="package")
def station(tmp_path_factory):
    """One broker with a scheduler, an admin and a viewer."""
    broker = Broker("station", tmp_path_factory.mktemp("console") / "broker")
    (broker.folder / "jetty.xml").write_text(
        '<beans xmlns="http://www.springframework.org/schema/beans">'
        '<bean id="jettyPort" class="org.apache.activemq.web.WebConsolePort">'
        f'<property name="host" value="127.0.0.1"/><property name="port" value="{broker.management_port}"/>'
        "</bean></beans>"
    )
    (broker.folder / "jetty-realm.properties").write_text(USERS)
    broker.configure(attributes='schedulerSupport="true"', beans='<import resource="jetty.xml"/>')
    try:
        yield broker.start()
    finally:
        broker.kill()
    assert "Traceback" not in (log := broker.logged()), log[log.index("Traceback") :][:3000]


@pytest.fixture
def web(station):
    return Web(station)


@pytest.fixture
def viewer(station):
    return Web(station, "watcher:looks")


@pytest.fixture
def client(station, name):
    with waystation.connect(station.url, client_id=name) as connection:
        yield connection
