"""A group stays in order when its messages change their way, however long the earlier ones take."""

import pytest

from simulator.clients import Connection
from tests.harness.simulated_network import finish, links, numbered
from waystation.core.queues.message_ref import GONE, IN_MEMORY, READY, MessageRef
from waystation.model.destination import queue
from waystation.model.settings.policy import PolicyEntry
from waystation.network.forwarding.owners.line import Line, Step
from waystation.network.forwarding.owners.lines import GIVE_UP_MS, MAX_MARKS
from waystation.network.forwarding.owners.room import MAX_PAST_LIMIT
from waystation.network.routing.bids import LineMark, LineProgress

either = pytest.mark.parametrize("how", [{"group_id": "g"}, {}], ids=["group", "exclusive"])


def triangle(net, **settings):
    """The producer's broker, the old consumer's and the new one's, each linked to both others."""
    entry, old, new = nodes = net.brokers("entry old new", **settings)
    for one, other in ((entry, old), (entry, new), (old, new)):
        one.link(other, duplex=True, ttl=2)
    net.start()
    return nodes


def leave_behind(net, nodes, how, count=5, **fields):
    """Returns a producer, and a consumer on the old broker that holds its first messages."""
    leaver = net.consume(nodes[1], "orders", exclusive=not how)
    return net.send(nodes[0], "orders", numbered(count), **how, **fields), leaver


@either
def test_later_messages_wait_for_those_that_come_over_a_slow_link(net, how):
    _, old, new = nodes = triangle(net)
    producer, leaver = leave_behind(net, nodes, how)
    heir = net.work(new, "orders", exclusive=not how)
    net.lengthen(old, new, 2000)
    leaver.close()
    for text in numbered(10)[5:]:
        net.settle(0.5)
        producer.send("orders", text, **how)
    net.settle(25)

    assert heir == numbered(10)


@either
def test_later_messages_wait_for_as_long_as_a_slow_consumer_works_through_what_was_left(net, how):
    nodes = triangle(net)
    producer, leaver = leave_behind(net, nodes, how, 50)
    heir = net.work(nodes[2], "orders", pace_ms=GIVE_UP_MS // 20, prefetch=1, exclusive=not how)
    leaver.close()
    net.settle()
    producer.send("orders", "m50", **how)
    net.settle(90)

    assert heir == numbered(51)


@either
def test_a_second_move_keeps_the_order(net, how):
    entry, _, new = nodes = triangle(net)
    producer, leaver = leave_behind(net, nodes, how)
    second = net.consume(new, "orders", exclusive=not how)
    heir = net.work(entry, "orders", selector="JMSPriority >= 0", exclusive=not how)
    leaver.close()
    for text in numbered(25)[5:]:
        net.settle(0.05)
        producer.send("orders", text, **how)
        if text == "m8":
            second.close()
    net.settle(10)

    assert heir == numbered(25)


@either
def test_a_move_holds_nothing_once_the_old_consumer_has_acknowledged_all(net, how):
    nodes = triangle(net)
    producer, leaver = leave_behind(net, nodes, how)
    heir = net.work(nodes[2], "orders", exclusive=not how)
    finish(leaver)
    leaver.close()
    net.settle(0.1)
    producer.send("orders", "next", **how)
    net.settle(0.3)

    assert heir == ["next"]


def test_a_consumer_that_acknowledges_only_whole_groups_gets_the_rest(net):
    nodes = triangle(net)
    producer, leaver = leave_behind(net, nodes, {"group_id": "g"})
    heir = net.consume(nodes[2], "orders")
    leaver.close()
    net.settle(0.1)
    producer.send("orders", "m5", group_id="g")
    net.settle()

    assert heir.texts == numbered(6)


@pytest.mark.parametrize("fate", ["expires", "is killed", "restarts"])
def test_nothing_waits_for_what_cannot_come(net, fate):
    _, old, new = nodes = triangle(net)
    fields = {"expiration": net.world.now_ms + 8000} if fate == "expires" else {"persistent": False}
    producer, leaver = leave_behind(net, nodes, {"group_id": "g"}, **fields)
    net.settle()
    heir = net.work(new, "orders")
    if fate == "expires":
        leaver.close()
    else:
        old.kill()
    if fate == "restarts":
        old.start()
    net.settle(5)
    producer.send("orders", "next", group_id="g")
    net.settle(1)

    assert heir == ["next"]


def test_a_message_that_may_not_travel_back_holds_up_its_group_for_a_limited_time(net):
    policies = (PolicyEntry(queue(">"), replay_when_no_consumers=False),)
    entry, old = nodes = net.brokers("entry old", policies=policies)
    entry.link(old, duplex=True)
    net.start()
    producer, leaver = leave_behind(net, nodes, {"group_id": "g"})
    heir = net.work(entry, "orders")
    leaver.close()
    net.settle(0.1)
    producer.send("orders", "next", group_id="g")
    net.settle(GIVE_UP_MS / 1000 - 1)
    assert heir == []

    net.settle()
    assert (heir, old.waiting()) == (["next"], 5)


def test_a_higher_priority_overtakes_within_a_group_and_holds_nothing_up(net):
    east, west = net.brokers("east west", policies=(PolicyEntry(queue(">"), prioritized_messages=True),))
    east.link(west, duplex=True)
    net.start()
    producer = Connection(east)
    for text, priority in (("low", 1), ("high", 9)):
        producer.send("orders", text, group_id="g", priority=priority)
    consumer = net.consume(west, "orders")
    producer.send("orders", "later", group_id="g", priority=1)
    net.settle(0.1)

    assert consumer.texts == ["high", "low", "later"]


def test_more_groups_than_one_question_holds_all_move_in_order(net):
    entry, old, new = triangle(net, in_memory=True)
    leaver, producer, groups = net.consume(old, "orders"), Connection(entry), numbered(MAX_MARKS + 50, "g")
    for group in groups:
        producer.send("orders", f"{group} first", group_id=group)
    net.settle()
    heir = net.work(new, "orders")
    net.lengthen(old, new, 500)
    leaver.close()
    net.settle(0.1)
    for group in groups:
        producer.send("orders", f"{group} second", group_id=group)
    net.settle(20)

    assert all(heir.index(f"{group} first") < heir.index(f"{group} second") for group in groups)


def test_a_question_about_too_many_groups_ends_the_link(net):
    east, _ = net.chain("east west")
    (link,) = east.process.network.links
    question = LineProgress(queue("orders"), (LineMark("g"),) * (MAX_MARKS + 1), asks=True)
    east.process.tell(lambda: link.channel.write(question))
    net.settle()

    assert link.channel.closed


@either
def test_earlier_messages_get_back_into_a_queue_that_is_full_of_later_ones(net, how):
    policies = (PolicyEntry(queue("orders"), memory_limit_bytes=5000, memory_only=True),)
    entry, old = nodes = net.brokers("entry old", policies=policies)
    entry.link(old, duplex=True)
    net.start()
    producer, leaver = leave_behind(net, nodes, how, 3)
    heir = net.work(entry, "orders", exclusive=not how)
    net.lengthen(entry, old, 200)
    leaver.close()
    net.settle(0.3)
    for text in numbered(20)[3:]:
        producer.send("orders", text, **how)
    net.settle(15)

    assert heir == numbered(20)


def test_a_refused_message_takes_no_new_way_ahead_of_those_that_the_peer_took(net):
    cramped = (PolicyEntry(queue("orders"), memory_limit_bytes=2500, memory_only=True),)
    (entry,), (old,) = net.brokers("entry"), net.brokers("old", policies=cramped)
    entry.link(old, duplex=True)
    net.start()
    net.consume(old, "orders", prefetch=1)
    net.consume(old, "orders", prefetch=1000)  # it widens the link's window, and never gets the group
    producer = net.send(entry, "orders", numbered(1), group_id="g")
    heir = net.work(entry, "orders")
    for text in numbered(12)[1:]:
        producer.send("orders", text, group_id="g")
    net.settle()
    assert links(entry)[0].sent < 12
    net.lengthen(entry, old, 300)
    for client in list(old.clients):
        client.vanish()
    net.settle(20)

    assert heir == numbered(12)


def test_a_full_broker_whose_own_messages_are_refused_slowly_takes_a_few_more(net):
    """Or two of them, each with a message that must go to the other, would wait for ever."""
    cramped = (PolicyEntry(queue("orders"), memory_limit_bytes=1, memory_only=True),)
    (entry,), (middle, end) = net.brokers("entry"), net.brokers("middle end", policies=cramped)
    entry.link(middle, ttl=2)
    middle.link(end, ttl=2)
    net.start()
    net.consume(end, "orders")
    producer, waiting = Connection(entry), []
    for text in numbered(50):
        producer.send("orders", text, group_id="g")
    for seconds in (1, 6, 120):
        net.settle(seconds)
        waiting.append(middle.waiting())

    assert waiting[0] < waiting[1] < waiting[2] == MAX_PAST_LIMIT


def test_a_message_that_pauses_behind_a_later_one_does_not_keep_the_broker_busy(net):
    old, entry, far = net.chain("old entry far", ttl=2)
    entry.process.machine.loop.max_busy_passes = 20
    producer, leaver = leave_behind(net, [entry, old], {"group_id": "g"}, 1)
    passer_by = net.consume(far, "orders")
    net.lengthen(entry, old, 100)
    leaver.close()
    net.settle(0.15)
    producer.send("orders", "m1", group_id="g")
    net.settle(0.1)
    passer_by.close()
    net.settle(0.2)
    heir = net.work(old, "orders")

    assert heir == ["m0", "m1"]


def test_a_new_message_stays_behind_a_held_one_that_has_not_been_offered_again(net):
    east, _ = net.chain("east west")
    net.consume(east, "orders")
    orders, line = east.process.broker.destinations.find(queue("orders")), Line("g", "entry")

    def step(number, way, place, state=READY):
        ref = MessageRef(orders, place, 0, 0, 0, IN_MEMORY)
        ref.state = state
        return Step(number, way, ref, 0)

    line.note_passed(step(1, "old", 1, GONE))
    held, returned, new = step(2, "new", 2), step(1, "new", 3), step(3, "new", 4)
    assert not line.allows(held)
    assert line.allows(returned)
    returned.ref.state = GONE
    line.note_passed(returned)

    assert not line.allows(new)
    assert line.allows(held)


def test_an_earlier_message_gets_in_over_the_link_whose_later_ones_have_filled_the_queue(net):
    cramped = (PolicyEntry(queue("orders"), memory_limit_bytes=1, memory_only=True),)
    (entry, old), (new,) = net.brokers("entry old"), net.brokers("new", policies=cramped)
    for one, other in ((entry, new), (new, old), (old, entry)):
        one.link(other, ttl=3)
    net.start()
    producer, leaver = leave_behind(net, [entry, old], {"group_id": "g"}, 1)
    heir = net.work(new, "orders")
    net.lengthen(old, entry, 300)
    leaver.close()
    net.settle(0.1)
    producer.send("orders", "m1", group_id="g")
    net.settle(15)

    assert heir == ["m0", "m1"]
