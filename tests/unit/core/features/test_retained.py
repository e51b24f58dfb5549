"""Retained messages on one broker, which needs no MQTT listener for them."""

from functools import partial

import pytest

from tests.harness.mqtt_device import Device
from tests.harness.rig import Rig
from waystation.core.features.retained import RETAINED
from waystation.core.features.retained_table import Revision, checksum_of
from waystation.core.intake.retain_mark import RETAIN
from waystation.core.queues.records import QueueRecord
from waystation.model.destination import NOWHERE, topic
from waystation.model.errors import NoSpaceError, RefusedError
from waystation.model.ids import XaTransactionId
from waystation.model.settings.mqtt import MqttOptions

MARK = {RETAIN: True}


def retained(rig, name="topic://t"):
    inbox = rig.connect().consume(name, retroactive=True)
    assert all(each.properties()[RETAINED] for each in inbox.messages)
    return inbox.texts


def bring_replica(rig, name, text, age_ms):
    message = rig.connect().message(topic(name), text)
    revision = Revision(topic(name), (rig.now_ms - age_ms) * 1000, checksum_of(message), 1, 0)
    rig.broker.retained.take_replica(revision, message)
    rig.wait(2000)


def test_a_transaction_retains_at_its_commit_only():
    rig = Rig()
    peer = rig.connect()
    kept, undone = peer.begin(), peer.begin()
    peer.send("topic://t", "kept", transaction_id=kept, **MARK)
    peer.send("topic://t", "undone", transaction_id=undone, **MARK)
    assert retained(rig) == []
    peer.commit(kept)
    peer.rollback(undone)
    rig.crash()
    assert retained(rig) == ["kept"]


def test_a_scheduled_message_is_retained_when_it_is_due():
    rig = Rig(scheduler_support=True)
    rig.connect().send("topic://t", "later", AMQ_SCHEDULED_DELAY=5000, **MARK)
    assert retained(rig) == []
    rig.restart()
    rig.wait(5000)
    assert retained(rig) == ["later"]


def test_a_marked_message_that_a_link_brings_is_retained():
    rig = Rig()
    rig.bring(rig.connect().message("topic://t", "brought", **MARK))
    assert retained(rig) == ["brought"]


def test_a_new_message_wins_over_one_from_a_broker_whose_clock_is_ahead():
    rig = Rig()
    bring_replica(rig, "t", "ahead", -3_600_000)
    ahead = rig.broker.retained.table.find(topic("t"))
    rig.connect().send("topic://t", "new", **MARK)
    rig.crash()
    assert rig.broker.retained.table.find(topic("t")).beats(ahead)
    assert retained(rig) == ["new"]


def test_a_message_that_was_stored_without_a_version_is_kept_and_can_be_replaced():
    rig = Rig()
    peer, queue = rig.connect(), rig.broker.queues.new_stored(QueueRecord("retained", NOWHERE, {"escaped": 1}))
    for name in ("t.a", "t.b"):
        fields = {"arrival": 1 << 62, "broker_in_time": rig.now_ms - 5, RETAINED: True}
        queue.enqueue(peer.message(topic(name), f"old {name}", **fields))
    rig.restart()
    assert rig.broker.retained.table.find(topic("t.a")).version == (rig.now_ms - 5) * 1000
    rig.connect().send("topic://t.b", "new", **MARK)
    rig.crash()
    assert sorted(retained(rig, "topic://t.*")) == ["new", "old t.a"]


def test_past_the_limit_of_topics_a_persistent_message_is_refused_and_a_replacement_is_not():
    rig = Rig()
    rig.broker.retained.table.max_topics = 1
    peer = rig.connect()
    peer.send("topic://t.a", "first", "second", **MARK)
    with pytest.raises(NoSpaceError, match="1 topics have one"):
        peer.send("topic://t.b", "refused", **MARK)
    peer.send("topic://t.c", "passing", persistent=False, **MARK)
    assert retained(rig, "topic://t.*") == ["second"]


def test_only_the_latest_clearings_are_remembered():
    rig = Rig()
    table, peer = rig.broker.retained.table, rig.connect()
    table.max_cleared = 20
    for number in range(500):
        peer.send(f"topic://t.{number}", "", **MARK)
        rig.wait(1)
    assert sum(each.size for each in rig.broker.queues.with_role("retained")) <= 20
    assert len(table.changes_after(0, 1000)) < 150
    assert table.find(topic("t.499")).is_cleared()


def test_a_virtual_topic_session_gets_a_replica_that_is_older_than_its_subscription():
    rig = Rig()
    device = Device(rig, "till", False, settings={"mqtt": MqttOptions(virtual_topics=True)}).subscribe("t/#", 1)
    bring_replica(rig, "VirtualTopic.t.old", "old", 1000)
    bring_replica(rig, "VirtualTopic.t.new", "comes through the queue", 0)
    assert [(each.topic, each.retain) for each in device.deliveries] == [("t/old", True)]


def test_a_resumed_mqtt_session_gets_the_replicas_that_come_later():
    rig = Rig()
    Device(rig, "till", False).subscribe("t/0", 0).subscribe("t/1", 1).vanish()
    rig.restart()
    device = Device(rig, "till", False)
    for name in ("t.0", "t.1"):
        bring_replica(rig, name, "x", 1000)
    assert [(each.topic, each.retain) for each in device.deliveries] == [("t/0", True), ("t/1", True)]


def _send_at_once(peer, fill):
    fill()
    peer.send("topic://t", "new", **MARK)


def _commit(peer, fill):
    transaction_id = peer.begin()
    peer.send("topic://t", "new", transaction_id=transaction_id, **MARK)
    fill()
    peer.commit(transaction_id)


def _commit_prepared(peer, fill):
    transaction_id = peer.begin(XaTransactionId(1, b"global", b"branch"))
    peer.send("topic://t", "new", transaction_id=transaction_id, **MARK)
    peer.prepare(transaction_id)
    fill()
    peer.commit(transaction_id, one_phase=False)


def _let_a_job_come_due(peer, fill):
    peer.send("topic://t", "new", AMQ_SCHEDULED_DELAY=1000, **MARK)
    fill()
    peer.rig.wait(2000)


@pytest.mark.parametrize("send", [_send_at_once, _commit, _commit_prepared, _let_a_job_come_due])
@pytest.mark.parametrize("is_at_limit", [False, True])
def test_however_little_room_is_left_a_message_is_refused_or_stored(send, is_at_limit):
    for room_bytes in range(0, 1500, 20):
        rig = Rig(scheduler_support=True)
        peer, plenty = rig.connect(), rig.store.room_bytes
        peer.send("topic://t", "old", **MARK)
        try:
            send(peer, partial(_leave_room, rig.store, room_bytes, is_at_limit))
            expected = "old" if peer.held or peer.refusals else "new"
        except RefusedError:
            expected = "old"
        rig.crash()
        _leave_room(rig.store, plenty, False)
        rig.wait(5000)
        assert retained(rig) == [expected], room_bytes


def _leave_room(store, room_bytes, is_at_limit):
    store.room_bytes, store.full = room_bytes, is_at_limit
