import pytest

from tests.core.support import Rig, named, numbered
from waystation.model.errors import NoSpaceError
from waystation.model.settings.policy import PolicyEntry, SystemUsage
from waystation.store.memory import MemoryStore

HOLDS_TWO = (PolicyEntry(named("narrow"), memory_only=True, memory_limit_bytes=2000),)


def test_full_queue_holds_its_sends_in_order_and_stops_no_other():
    rig = Rig(policies=HOLDS_TWO)
    peer = rig.connect()
    peer.send("narrow", *numbered(4))
    peer.send("wide", "x")
    assert (peer.held, rig.drain("wide")) == (["m2", "m3"], ["x"])
    inbox = rig.connect().consume("narrow")
    inbox.acknowledge()
    assert (peer.held, inbox.texts) == ([], numbered(4))


def test_send_fails_at_once_if_the_broker_is_told_to():
    rig = Rig(policies=HOLDS_TWO, usage=SystemUsage(send_fail_if_no_space=True))
    with pytest.raises(NoSpaceError, match="memoryLimit"):
        rig.connect().send("narrow", *numbered(3))
    assert rig.drain("narrow") == numbered(2)


def test_send_fails_after_its_timeout():
    rig = Rig(policies=HOLDS_TWO, usage=SystemUsage(send_fail_if_no_space_after_ms=3000))
    peer = rig.connect()
    peer.send("narrow", *numbered(3))
    rig.wait(2900)
    assert peer.held == ["m2"]
    rig.wait(100)
    assert [type(each) for each in peer.refusals] == [NoSpaceError]


def test_full_store_holds_only_persistent_sends_and_still_drains():
    rig = Rig(MemoryStore("small", 1))
    peer = rig.connect()
    peer.send("q", "m0", "m1")
    peer.send("other", "light", persistent=False)
    assert peer.held == ["m1"]
    assert (rig.drain("q"), rig.drain("other")) == (["m0", "m1"], ["light"])


@pytest.mark.parametrize("target", ["q", "topic://t"])
def test_non_persistent_backlog_is_spooled_and_then_held_back(target):
    rig = Rig(usage=SystemUsage(memory_limit_bytes=5000))
    peer, inbox = rig.connect(), rig.connect().consume(target, prefetch=1)
    peer.send(target, *numbered(50), persistent=False)
    assert rig.broker.storage.memory_bytes < 7000
    rig.spool.full = True
    peer.send(target, "held", persistent=False)
    assert peer.held == ["held"]
    for _ in range(50):
        inbox.acknowledge()
    assert inbox.texts == [*numbered(50), "held"]


def test_held_send_that_nobody_waited_for_outlives_its_connection():
    rig = Rig(policies=HOLDS_TWO)
    peer = rig.connect()
    peer.send("narrow", *numbered(3))
    peer.send("narrow", "unconfirmed", response_required=True)
    peer.close()
    assert rig.drain("narrow") == numbered(3)
