import pytest

from tests.core.support import START_MS, Rig, named
from waystation.model.settings.policy import DeadLetterStrategy, PolicyEntry

DLQ = "ActiveMQ.DLQ"


def rig_with(**strategy):
    return Rig(policies=(PolicyEntry(dead_letter=DeadLetterStrategy(**strategy)),))


def test_poison_is_kept_with_its_cause_and_origin():
    rig = Rig()
    rig.connect().send("q", "x", expiration=START_MS + 1000)
    rig.connect().consume("q").poison()
    rig.crash(down_ms=5000)
    (dead,) = rig.connect().consume(DLQ).messages
    assert (dead.original_destination, dead.expiration) == (named("q"), 0)
    assert dead.properties() == {
        "dlqDeliveryFailureCause": "it cannot be handled",
        "originalExpiration": START_MS + 1000,
    }


@pytest.mark.parametrize(
    ("strategy", "source", "persistent", "grave"),
    [
        ({"kind": "individual"}, "q", True, "ActiveMQ.DLQ.Queue.q"),
        ({"kind": "individual", "queue_prefix": "", "queue_suffix": ".dead"}, "q", True, "q.dead"),
        ({"kind": "individual"}, "topic://t", True, "ActiveMQ.DLQ.Topic.t"),
        ({"process_non_persistent": True}, "q", False, DLQ),
    ],
)
def test_strategy_chooses_the_queue(strategy, source, persistent, grave):
    rig = rig_with(**strategy)
    inbox = rig.connect().consume(source)
    rig.connect().send(source, "x", persistent=persistent)
    inbox.poison()
    assert rig.drain(grave) == ["x"]


@pytest.mark.parametrize(("strategy", "why"), [({}, "processNonPersistent"), ({"kind": "discarding"}, "discarding")])
def test_every_discard_is_counted_and_explained(caplog, strategy, why):
    rig = rig_with(**strategy)
    rig.connect().send("q", "x", persistent=False)
    rig.connect().consume("q").poison()
    assert (rig.find("q").counters.discarded, rig.drain(DLQ)) == (1, [])
    assert why in caplog.text


def test_topic_message_is_dead_lettered_once():
    rig = Rig()
    inboxes = [rig.connect().consume("topic://t") for _ in range(2)]
    rig.connect().send("topic://t", "x")
    for inbox in inboxes:
        inbox.poison()
    assert rig.drain(DLQ) == ["x"]


@pytest.mark.parametrize(("process_expired", "dead"), [(True, ["stale"]), (False, [])])
def test_message_expires_anywhere_in_a_backlog_with_no_consumer(process_expired, dead):
    rig = rig_with(process_expired=process_expired)
    rig.connect().send("q", "lasting")
    rig.connect().send("q", "stale", expiration=START_MS + 500)
    rig.crash()
    rig.wait(1500)
    assert (rig.find("q").counters.expired, rig.drain(DLQ), rig.drain("q")) == (1, dead, ["lasting"])


def test_dead_letter_that_expires_is_gone():
    rig = rig_with(kind="individual", expiration_ms=1000)
    rig.connect().send("q", "x", expiration=START_MS + 1)
    rig.wait(60_000)
    assert rig.drain(">") == []


def test_dead_letter_that_is_sent_on_can_be_dead_lettered_again():
    rig = Rig()
    marks = {"original_destination": named("q"), "dlqDeliveryFailureCause": "once"}
    rig.connect().send("q", "x", expiration=START_MS + 1, **marks)
    rig.wait(2000)
    assert rig.drain(DLQ) == ["x"]


def test_dead_letter_names_the_queue_that_failed_and_not_the_virtual_topic():
    rig = Rig()
    inbox = rig.connect().consume("Consumer.A.VirtualTopic.t")
    rig.connect().send("topic://VirtualTopic.t", "x")
    inbox.poison()
    graves = rig.connect().consume(DLQ)
    graves.poison()
    assert [each.original_destination for each in graves.messages] == [named("Consumer.A.VirtualTopic.t")] * 2
