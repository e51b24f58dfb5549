"""A group's order where a move meets other groups, selectors, expiry, restarts and a peer's rights."""

import pytest

from simulator.clients import Connection
from tests.harness.simulated_network import finish, numbered
from tests.unit.network.forwarding.test_group_order import either, leave_behind, triangle
from waystation.model.destination import queue
from waystation.model.settings.policy import PolicyEntry
from waystation.network.forwarding.owners.lines import GIVE_UP_MS
from waystation.network.routing.bids import LineMark, LineProgress

GROUP = {"group_id": "g"}


def test_a_group_keeps_its_order_while_a_busy_consumer_works_through_other_groups(net):
    entry, old, new = triangle(net)
    leaver, producer, groups = net.consume(old, "orders"), Connection(entry), numbered(80, "g")
    for group in groups:
        producer.send("orders", f"{group} first", group_id=group)
    net.settle()
    heir = net.work(new, "orders", pace_ms=1000, prefetch=1)
    leaver.close()
    net.settle(0.1)
    producer.send("orders", "g79 second", group_id="g79")
    net.settle(100)

    assert heir.index("g79 first") < heir.index("g79 second")


@either
@pytest.mark.parametrize("fate", ["expires", "is acknowledged"])
def test_the_last_message_going_first_does_not_finish_those_before_it(net, how, fate):
    _, _, new = nodes = triangle(net)
    producer, leaver = leave_behind(net, nodes, how, 20)
    producer.send("orders", "last", expiration=net.world.now_ms + 6000 if fate == "expires" else 0, **how)
    heir = net.work(new, "orders", pace_ms=1000, prefetch=1, exclusive=not how)
    if fate == "is acknowledged":
        leaver.acknowledge(leaver.prefetched[-1])
    leaver.close()
    net.settle(0.1)
    producer.send("orders", "m20", **how)
    net.settle(40)

    assert heir == numbered(21)


@either
def test_a_message_that_no_selector_matches_holds_nothing_up(net, how):
    nodes = triangle(net)
    producer, leaver = leave_behind(net, nodes, how, 1, colour="red")
    heir = net.work(nodes[2], "orders", selector="colour = 'blue'", exclusive=not how)
    leaver.close()
    net.settle(0.1)
    producer.send("orders", "blue", colour="blue", **how)
    net.settle(10)

    assert heir == ["blue"]


def test_a_held_message_that_the_new_owner_does_not_match_holds_nothing_up(net):
    entry, old, _ = nodes = triangle(net)
    producer, leaver = leave_behind(net, nodes, GROUP, 1, colour="blue")
    heir = net.work(entry, "orders", selector="colour = 'blue'")
    other = net.consume(entry, "orders", selector="colour = 'red'")
    net.lengthen(old, entry, 500)
    leaver.close()
    net.settle(0.1)
    producer.send("orders", "red", colour="red", **GROUP)
    producer.send("orders", "blue", colour="blue", **GROUP)
    net.settle(15)

    assert (heir, other.texts) == (["m0", "blue"], [])


def test_a_move_keeps_the_order_after_the_entry_broker_has_restarted(net):
    entry, old, new = nodes = triangle(net)
    _, leaver = leave_behind(net, nodes, GROUP, 50, persistent=False)
    finish(leaver)
    entry.kill()
    net.settle()
    entry.start()
    net.settle(10)
    producer = net.send(entry, "orders", numbered(5), **GROUP)
    assert leaver.texts == numbered(5)
    heir = net.work(new, "orders")
    net.lengthen(old, new, 1000)
    leaver.close()
    net.settle(0.1)
    producer.send("orders", "m5", **GROUP)
    net.settle(25)

    assert heir == numbered(6)


def holds_during_a_move(net, count):
    """How often the producer's broker holds a message while this many groups move."""
    entry, old, new = triangle(net, in_memory=True)
    leaver, producer, groups = net.consume(old, "orders"), Connection(entry), numbered(count, "g")
    for group in groups:
        producer.send("orders", "first", group_id=group)
    net.settle()
    heir = net.work(new, "orders", pace_ms=50, prefetch=1)
    leaver.close()
    net.settle(0.1)
    for group in groups:
        producer.send("orders", "second", group_id=group)
    net.settle(count * 0.12 + 5)
    assert len(heir) == 2 * count
    return sum(each.lines.holds for each in entry.process.network._queues.ownership.by_queue.values())


def test_a_held_message_is_looked_at_only_a_few_times(net):
    assert 400 <= holds_during_a_move(net, 400) < 20 * 400


def test_an_answer_that_nobody_asked_for_takes_no_memory(net):
    east, west = net.chain("east west")
    net.send(west, "orders", ["m0"])
    (link,) = east.process.network.links
    answer = LineProgress(queue("orders"), tuple([LineMark(group, "x", 1) for group in numbered(200, "g")]))
    east.process.tell(lambda: link.channel.write(answer))
    net.settle()

    assert sum(len(each.lines._lines) for each in west.process.network._queues.ownership.by_queue.values()) == 0


@pytest.mark.parametrize("duplex", [True, False], ids=["duplex", "one-way"])
def test_messages_that_have_no_way_to_the_new_consumer_hold_nothing_up(net, duplex):
    hub, old, new = nodes = net.brokers("hub old new")
    for spoke in (old, new):
        hub.link(spoke, duplex=duplex)
    net.start()
    producer, leaver = leave_behind(net, nodes, GROUP)
    heir = net.work(new, "orders")
    leaver.close()
    net.settle(0.1)
    producer.send("orders", "next", **GROUP)
    net.settle(10)

    assert heir[-1:] == ["next"]


def _chain_that_removes_idle_queues(net):
    policy = PolicyEntry(
        queue(">"), gc_inactive_destinations=True, gc_with_network_consumers=True, inactive_timeout_before_gc_ms=2000
    )
    entry, middle, old = nodes = net.brokers("entry middle old", policies=(policy,), destination_purge_period_ms=500)
    entry.link(middle, duplex=True, ttl=2)
    middle.link(old, duplex=True, ttl=2)
    net.start()
    return nodes


@either
def test_idle_queues_on_the_way_stay_until_the_earlier_messages_have_finished(net, how):
    entry, middle, old = _chain_that_removes_idle_queues(net)
    producer, leaver = leave_behind(net, (entry, old), how)
    net.settle(10)
    heir = net.work(entry, "orders", exclusive=not how)
    net.lengthen(middle, old, 400)
    leaver.close()
    for text in numbered(15)[5:]:
        net.settle(0.2)
        producer.send("orders", text, **how)
    net.settle(20)

    assert heir == numbered(15)


@pytest.mark.parametrize("acknowledges", [True, False])
def test_an_idle_queue_goes_once_its_groups_have_finished_or_stand_still(net, acknowledges):
    entry, middle, old = _chain_that_removes_idle_queues(net)
    _, consumer = leave_behind(net, (entry, old), GROUP)
    net.settle(10)
    assert middle.has("orders")
    if acknowledges:
        finish(consumer)
    net.settle(3 if acknowledges else GIVE_UP_MS / 1000)

    assert not middle.has("orders")
