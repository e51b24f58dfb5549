import pytest

from tests.core.support import Rig, numbered
from tests.stomp.peer import Peer
from waystation.model.settings.policy import PolicyEntry, SystemUsage

SMALL = (PolicyEntry(memory_limit_bytes=4000, memory_only=True),)
LARGE_TEXTS = [text.ljust(1000) for text in numbered(10)]


def test_a_receipt_waits_for_the_sync(rig):
    peer = Peer(rig)
    rig.store.syncs = False
    peer.send("a", "kept", persistent="true", receipt="1")
    assert peer.receipts == []
    rig.store.sync()
    rig.settle()
    assert peer.receipts == ["1"]


def test_the_receipt_of_a_disconnect_stands_for_every_earlier_send(rig):
    peer = Peer(rig)
    rig.store.syncs = False
    peer.send("a", "kept", persistent="true")
    peer.say("DISCONNECT", receipt="bye")
    assert (peer.receipts, peer.wire.closed) == ([], False)
    rig.store.sync()
    rig.settle()
    assert (peer.receipts, peer.wire.closed) == (["bye"], True)


def test_a_message_is_persistent_only_if_it_says_so(rig):
    Peer(rig).send("a", "kept", persistent="true")
    Peer(rig).send("a", "lost")
    rig.crash()
    assert rig.drain("a") == ["kept"]


@pytest.mark.parametrize(("ending", "arrived"), [("COMMIT", ["one", "two"]), ("ABORT", []), ("DISCONNECT", [])])
def test_a_transaction_holds_its_sends_until_it_ends(rig, ending, arrived):
    peer, inbox = Peer(rig), rig.connect().consume("a")
    peer.say("BEGIN", transaction="t")
    peer.send("a", "one", "two", transaction="t")
    assert inbox.texts == []
    peer.say(ending, transaction="t")
    assert inbox.texts == arrived


def test_one_send_may_name_several_destinations(rig):
    news = rig.connect().consume("topic://news")
    Peer(rig).send("/queue/a, /topic/news,b", "all")
    assert [rig.drain("a"), rig.drain("b"), news.texts] == [["all"]] * 3


def test_a_scheduled_message_waits_for_its_delay():
    rig = Rig(scheduler_support=True)
    reader = Peer(rig).subscribe("a")
    Peer(rig).send("a", "later", AMQ_SCHEDULED_DELAY="5000")
    rig.wait(4999)
    assert reader.texts == []
    rig.wait(1)
    assert reader.texts == ["later"]


def test_a_full_queue_stops_the_reading_and_loses_nothing():
    rig = Rig(policies=SMALL)
    peer = Peer(rig)
    peer.send("a", *LARGE_TEXTS)
    peer.say("DISCONNECT", receipt="bye")
    assert (peer.wire.reading, peer.receipts) == (False, [])
    assert Peer(rig).subscribe("a").texts == LARGE_TEXTS
    assert peer.receipts == ["bye"]


def test_a_held_sender_can_make_room_with_its_own_acks():
    peer = Peer(Rig(policies=SMALL)).subscribe("a", ack="client")
    peer.send("a", *LARGE_TEXTS, receipt="r")
    assert len(peer.receipts) < len(LARGE_TEXTS)
    for index in range(len(LARGE_TEXTS)):
        peer.answer("ACK", index)
    assert (peer.texts, len(peer.receipts)) == (LARGE_TEXTS, len(LARGE_TEXTS))


def test_send_fail_if_no_space_answers_with_an_error():
    rig = Rig(policies=SMALL, usage=SystemUsage(send_fail_if_no_space=True))
    peer = Peer(rig)
    peer.send("a", *LARGE_TEXTS, receipt="r")
    assert 0 < len(peer.errors) == len(LARGE_TEXTS) - len(peer.receipts)
    assert rig.drain("a") == LARGE_TEXTS[: len(peer.receipts)]
