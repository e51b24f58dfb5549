import pytest

from tests.harness.mqtt_device import (
    CONNACK,
    DISCONNECT,
    PINGREQ,
    PINGRESP,
    PUBACK,
    SUBACK,
    Device,
    connect,
    publish,
    subscribe,
)
from tests.harness.rig import Rig, numbered
from waystation.model.destination import topic
from waystation.model.errors import RefusedError
from waystation.model.settings.access import Authentication, Authorization, AuthorizationEntry, User
from waystation.model.settings.mqtt import MqttOptions
from waystation.model.settings.plugins import Plugins
from waystation.model.settings.policy import PolicyEntry
from waystation.protocols.listener import LOGIN_DEADLINE_MS

STAFF = frozenset(["staff"])
GUARDED = Plugins(
    authentication=Authentication((User("ann", "secret", STAFF),)),
    authorization=Authorization((AuthorizationEntry(topic("open.>"), STAFF, STAFF, STAFF),)),
)
ANN = ("ann", "secret")
WILL = ("status", b"gone", 1, False)


@pytest.mark.parametrize("level", [3, 4])
def test_both_versions_are_accepted(rig, level):
    assert Device(rig, "d", level=level).feed(PINGREQ).wire.written == bytes([CONNACK, 2, 0, 0, PINGRESP, 0])


@pytest.mark.parametrize(
    ("opening", "code"),
    [(connect(level=5), 1), (connect(clean=False, login=ANN), 2), (connect(login=("ann", "guess")), 5), (connect(), 5)],
    ids=["MQTT 5", "a session without a name", "a wrong password", "no password"],
)
def test_a_refused_connect_is_told_why_and_nothing_behind_it_is_served(opening, code):
    rig = Rig(plugins=GUARDED)
    reader = Device(rig, login=ANN).subscribe("open/a")
    refused = Device(rig, opening=opening + publish("open/a", b"sneaked"))
    assert (refused.wire.written, refused.wire.closed, reader.payloads) == (bytes([CONNACK, 2, 0, code]), True, [])


def test_a_forbidden_filter_is_refused_alone():
    device = Device(Rig(plugins=GUARDED), login=ANN).feed(subscribe([("shut", 1), ("open/+", 2), ("#", 0)], 7))
    assert device.heard(SUBACK) == [b"\0\x07\x80\x02\x80"]


def test_a_forbidden_publish_is_never_acknowledged_or_retained():
    rig = Rig(plugins=GUARDED)
    device = Device(rig, login=ANN).publish("shut", b"dropped", retain=True)
    assert not device.wire.closed
    device.publish("shut", b"refused", 1, retain=True)
    assert (device.heard(PUBACK), device.wire.closed, rig.broker.queues.with_role("retained")) == ([], True, [])


@pytest.mark.parametrize(
    "data",
    [publish("", b""), publish("a/+", b""), subscribe([("a/#/b", 0)]), subscribe([("a+", 0)]), b"\xf0\0"],
    ids=["no topic", "to a wildcard", "# in the middle", "+ in a level", "type 15"],
)
def test_a_violation_ends_only_its_own_connection(rig, data):
    reader = Device(rig).subscribe("status")
    assert Device(rig, will=WILL).feed(data).wire.closed
    assert (reader.wire.closed, reader.payloads) == (False, [b"gone"])


def test_a_connection_that_never_logs_in_is_closed(rig):
    silent, idle = Device(rig, opening=b"\x10"), Device(rig)
    rig.wait(LOGIN_DEADLINE_MS)
    assert (silent.wire.closed, idle.wire.closed) == (True, False)


@pytest.mark.parametrize(
    "terms", [{"keep_alive_s": 10}, {"settings": {"mqtt": MqttOptions(default_keep_alive_ms=10_000)}}]
)
def test_silence_for_one_and_a_half_keep_alives_ends_the_connection(rig, terms):
    reader, device = Device(rig).subscribe("status"), Device(rig, will=WILL, **terms)
    for _ in range(3):
        rig.wait(14_999)
        device.feed(PINGREQ)
    assert not device.wire.closed
    rig.wait(15_000)
    assert (device.wire.closed, reader.payloads) == (True, [b"gone"])


def test_a_consumer_that_the_broker_ends_loses_its_connection_and_keeps_its_messages(rig):
    device = Device(rig, "d", False).subscribe("t", 1).publish("t", b"open", 1)
    rig.broker.subscriptions.durable["d", "AT_LEAST_ONCE:t"].consumer.abort(RefusedError("it is too slow"))
    rig.settle()
    assert (device.wire.closed, Device(rig, "d", False).payloads) == (True, [b"open"])


@pytest.mark.parametrize("virtual", [False, True])
def test_dollar_topics_may_be_closed_to_publishers(rig, virtual):
    settings = {"mqtt": MqttOptions(publish_dollar_topics=False, virtual_topics=virtual)}
    reader = Device(rig, settings=settings).subscribe("$SYS/#")
    sender = Device(rig, settings=settings).publish("a$", b"x", 1, 1).publish("$SYS/a", b"x", 1, 2)
    assert (sender.ids(PUBACK), sender.wire.closed, reader.payloads) == ([1], True, [])


def test_the_listener_may_set_the_prefetch(rig):
    reader = Device(rig, settings={"mqtt": MqttOptions(subscription_prefetch=2)}).subscribe("t", 1)
    rig.connect().send("topic://t", *numbered(4))
    assert len(reader.payloads) == 2
    assert len(reader.step(PUBACK, 1).payloads) == 3


def test_a_goodbye_withdraws_the_will(rig):
    reader = Device(rig).subscribe("status")
    assert Device(rig, will=WILL).feed(DISCONNECT).wire.closed
    assert reader.payloads == []


def test_a_will_may_be_retained(rig):
    Device(rig, will=("status", b"gone", 1, True)).vanish()
    assert Device(rig).subscribe("status").payloads == [b"gone"]


def test_a_second_connection_takes_over_a_client_id_and_its_session(rig):
    reader = Device(rig).subscribe("status")
    first = Device(rig, "d", False, will=WILL).subscribe("t", 1)
    Device(rig).publish("t", b"in flight", 1)
    second = Device(rig, "d", False)
    assert (first.wire.closed, reader.payloads) == (True, [b"gone"])
    assert second.deliveries == [first.deliveries[0]._replace(again=True)]


@pytest.mark.parametrize("qos", [0, 1])
def test_a_slow_subscriber_holds_the_publisher_back_and_nothing_is_lost(qos):
    rig = Rig(policies=(PolicyEntry(memory_limit_bytes=4000, memory_only=True),))
    reader, sender = Device(rig).subscribe("t"), Device(rig)
    reader.connection.set_blocked(True)
    sent = [text.encode().ljust(1000) for text in numbered(20)]
    sender.feed(b"".join(publish("t", payload, qos, n) for n, payload in enumerate(sent, 1)) + DISCONNECT)
    assert (sender.wire.reading, sender.wire.closed) == (False, False)
    reader.connection.set_blocked(False)
    rig.settle()
    assert (reader.payloads, sender.wire.closed) == (sent, True)
    assert sender.ids(PUBACK) == list(range(1, 21)) * qos


def test_a_publisher_is_answered_before_its_message_is_passed_on():
    rig, order = Rig(), []
    devices = {"subscriber": Device(rig, "subscriber").subscribe("t", 1), "publisher": Device(rig, "publisher")}
    for name, device in devices.items():
        device.wire.write = lambda pieces, name=name: order.append(name)
    devices["publisher"].publish("t", b"x", 1)
    assert order == ["publisher", "subscriber"]
