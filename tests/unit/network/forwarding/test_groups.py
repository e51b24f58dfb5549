"""A message group, or an exclusive queue, has one consumer in the whole network."""

import itertools
from functools import partial

import pytest

from simulator import process
from simulator.clients import Connection
from simulator.disk import SimulatedStoreLock
from simulator.scale import TappedWorld
from tests.harness.simulated_network import crossings, finish, numbered, reload, speak_version_1
from waystation.model.destination import queue
from waystation.model.settings.policy import PolicyEntry
from waystation.network.forwarding.owners.followers import MAX_FOLLOWERS
from waystation.network.forwarding.owners.queue_owners import MAX_ASKED
from waystation.network.routing.bids import Bid, OwnerQuery

GROUPS = numbered(30, "g")
ALL_EXCLUSIVE = (PolicyEntry(queue(">"), all_consumers_exclusive=True),)
SHAPES = {
    "chain": [(0, 1), (1, 2), (2, 3)],
    "hub": [(1, 0), (2, 0), (3, 0)],
    "ring": [(0, 1), (1, 2), (2, 3), (3, 0)],
    "mesh": list(itertools.combinations(range(4), 2)),
}


def network(net, shape, **settings):
    nodes = net.brokers("a b c d", **settings)
    for one, other in SHAPES[shape]:
        nodes[one].link(nodes[other], duplex=True, ttl=3)
    net.start()
    return nodes


def feed(net, nodes, groups=GROUPS, destination="orders", **fields):
    """Every broker is sent a message of each group, all at once."""
    for node in nodes:
        connection = Connection(node)
        for group in groups:
            connection.send(destination, group, group_id=group, **fields)
    net.settle(5)


def owners(shares):
    """Each consumer's groups. None may have two."""
    groups = [set(share) for share in shares]
    assert sum(map(len, groups)) == len(set().union(*groups))
    return groups


def clear(shares):
    for share in shares:
        share.clear()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_group_has_one_consumer_whichever_broker_it_enters(net, shape):
    nodes = network(net, shape)
    shares = [net.work(node, "orders") for node in nodes]
    feed(net, nodes)

    assert all(owners(shares))
    assert sum(map(len, shares)) == 4 * 30


def test_a_group_takes_the_shortest_path(net):
    nodes = network(net, "mesh")
    for node in nodes:
        net.work(node, "orders")
    feed(net, nodes)

    assert crossings(*nodes) == 3 * 30


@pytest.mark.parametrize("shape", ["chain", "hub"])
def test_only_the_groups_of_a_consumer_that_has_left_move(net, shape):
    nodes = network(net, shape)
    oldest = net.consume(nodes[3], "orders")
    shares = [net.work(node, "orders") for node in nodes[1:3]]
    feed(net, nodes)
    before, orphans = owners(shares), set(finish(oldest))
    shares.append(net.work(nodes[0], "orders"))
    oldest.close()
    feed(net, nodes)

    after = owners(shares)
    assert set().union(*after) == set(GROUPS)
    assert [each - orphans for each in after] == [*before, set()]


def test_a_consumer_that_joins_gets_new_groups_and_closed_ones(net):
    east, west = nodes = net.chain("east west")
    first = net.work(east, "orders")
    feed(net, nodes)
    second = net.work(west, "orders")
    feed(net, nodes, numbered(30, "new"))
    feed(net, [east], group_sequence=-1)
    assert second
    assert not set(second) & set(GROUPS)

    clear([first, second])
    feed(net, [east])
    assert all(owners([first, second]))


def test_a_closed_group_stays_while_its_last_message_is_unacknowledged(net):
    east, west = nodes = net.chain("east west")
    first = net.consume(east, "orders")
    feed(net, [east], group_sequence=-1)
    second = net.work(west, "orders")
    feed(net, nodes)

    assert (len(first.texts), second) == (3 * 30, [])


@pytest.mark.parametrize("how", [{"group_id": "g"}, {}], ids=["group", "exclusive"])
@pytest.mark.parametrize(("entry", "old", "new"), [(0, 1, 0), (0, 0, 1), (1, 2, 3), (1, 2, 1), (1, 0, 3)])
def test_the_next_consumer_gets_what_the_last_left_before_what_came_later(net, how, entry, old, new):
    nodes = network(net, "hub")
    leaver = net.consume(nodes[old], "orders", prefetch=10, exclusive=not how)
    net.send(nodes[entry], "orders", numbered(1), **how)
    heir = net.work(nodes[new], "orders", pace_ms=20, prefetch=2, exclusive=not how)
    net.send(nodes[entry], "orders", numbered(50)[1:], **how)
    assert (finish(leaver, 3), heir) == (numbered(3), [])
    leaver.close()
    net.settle(10)

    assert heir == numbered(50)[3:]


@pytest.mark.parametrize("how", [{"group_id": "g"}, {}], ids=["group", "exclusive"])
@pytest.mark.parametrize("shape", ["hub", "ring"])
def test_a_consumer_that_moves_to_a_busy_producers_broker_gets_what_it_left_first(net, how, shape):
    net.world.latency_ms = (25, 25)
    _, entry, old, _ = network(net, shape)
    leaver = net.consume(old, "orders", exclusive=not how)
    sender = net.send(entry, "orders", ["m0"], **how)
    leaver.close()
    net.settle(0.01)
    heir = sender.consume("orders", exclusive=not how)
    for text in numbered(20)[1:]:
        net.settle(0.03)
        sender.send("orders", text, **how)
    net.settle()

    assert heir.texts == numbered(20)


def test_a_leaf_stops_sending_toward_a_consumer_that_has_left(net):
    _, entry, old, other = network(net, "hub")
    leaver, groups = net.consume(old, "orders"), numbered(8, "g")
    feed(net, [entry], groups)
    near, far = net.work(entry, "orders"), net.work(other, "orders")
    sender = Connection(entry)
    for number in range(20):
        for group in groups:
            sender.send("orders", group, group_id=group)
        net.settle(0.3)
        if number == 1:
            finish(leaver)
            leaver.close()
            net.settle(0.1)
            before = crossings(entry)

    assert all(owners([near, far]))
    assert crossings(entry) - before == 18 * len(set(far))


def test_consumers_with_selectors_share_the_groups_that_they_match(net):
    nodes = network(net, "hub")
    shares = [net.work(node, "orders", selector=f"colour = '{each}'") for node, each in zip(nodes, "rrbb", strict=True)]
    feed(net, nodes, numbered(20, "r"), colour="r")
    feed(net, nodes, numbered(20, "b"), colour="b")

    assert [{group[0] for group in each} for each in owners(shares)] == [{"r"}, {"r"}, {"b"}, {"b"}]
    assert sum(map(len, shares)) == 4 * 40


def test_a_message_that_its_owner_does_not_match_waits_until_the_owner_leaves(net):
    east, west = net.chain("east west")
    red = net.consume(east, "orders", selector="colour = 'red'")
    blue = net.work(west, "orders", selector="colour = 'blue'")
    for colour in ("red", "blue"):
        net.send(west, "orders", [colour], group_id="g", colour=colour)
    assert (finish(red), blue) == (["red"], [])

    red.close()
    net.settle()
    assert blue == ["blue"]


def test_a_virtual_topics_consumers_share_its_groups(net):
    nodes = net.chain("east middle west", ttl=2)
    shares = [net.work(node, "Consumer.A.VirtualTopic.Orders") for node in nodes]
    feed(net, nodes, destination="topic://VirtualTopic.Orders")

    assert all(owners(shares))
    assert sum(map(len, shares)) == 3 * 30


def test_each_side_of_a_partition_serves_its_own_and_the_older_owner_keeps_the_group(net):
    east, west = nodes = net.chain("east west")
    shares = [net.work(node, "orders") for node in nodes]
    feed(net, nodes)
    before = owners(shares)
    clear(shares)
    net.world.partition(east.host, west.host)
    net.settle(12)
    feed(net, nodes)
    assert [set(share) for share in shares] == [set(GROUPS)] * 2

    clear(shares)
    net.world.heal()
    net.settle(15)
    feed(net, nodes)
    assert owners(shares) == before


@pytest.mark.parametrize("shape", ["hub", "ring"])
def test_a_link_that_is_back_at_once_moves_no_group(net, shape):
    nodes = network(net, shape)
    shares = [net.work(node, "orders") for node in nodes]
    feed(net, nodes)
    before = owners(shares)
    net.cut(nodes[0], nodes[1])
    net.settle(0.05)
    feed(net, nodes)

    assert owners(shares) == before


def test_a_takeover_moves_no_group_of_another_broker(net):
    nodes = network(net, "chain", pair=True)
    shares = [net.work(node, "orders") for node in nodes[2:]]
    feed(net, nodes)
    nodes[0].kill()
    nodes[0].fail_over()
    net.settle(0.01)
    consumer = Connection(nodes[0]).consume("orders")
    feed(net, nodes)

    assert consumer.texts == []
    assert sum(map(len, shares)) == 2 * 4 * 30
    owners(shares)


def test_brokers_that_only_feed_agree_on_consumers_that_cannot_see_each_other(net):
    feeders, workers = net.brokers("f1 f2"), net.brokers("w1 w2")
    for feeder, worker in itertools.product(feeders, workers):
        feeder.link(worker)
    net.start()
    shares = [net.work(node, "orders") for node in workers]
    feed(net, feeders)

    assert all(owners(shares))


def test_full_brokers_that_hold_each_others_groups_drain(net):
    nodes = network(net, "chain", policies=(PolicyEntry(queue("orders"), memory_limit_bytes=5000, memory_only=True),))
    feed(net, nodes)
    shares = [net.work(node, "orders") for node in nodes]
    net.settle(120)

    assert sum(map(len, shares)) == 4 * 30


def test_brokers_at_their_store_limit_that_hold_each_others_groups_drain(net, monkeypatch):
    monkeypatch.setattr(process, "SimulatedStoreLock", partial(SimulatedStoreLock, limit_bytes=300_000))
    east, west = nodes = net.chain("east west")
    consumers = [net.consume(node, "orders", selector=f"site = '{node.name}'") for node in nodes]
    net.world.partition(east.host, west.host)
    net.settle(12)
    confirmed = []
    for node, other in ((east, west), (west, east)):
        connection = net.send(node, "orders", [])
        while not connection.is_waiting:
            connection.send("orders", "x" * 20_000, group_id=other.name, site=other.name)
            net.settle(0.5)
            confirmed.append(not connection.is_waiting)
        assert node.process.broker.storage.store.full
        connection.vanish()
    net.world.heal()
    done = 0
    for _ in range(120):
        net.settle(0.5)
        done += sum(len(finish(each)) for each in consumers)

    assert (done >= sum(confirmed) > 0, east.waiting(), west.waiting()) == (True, 0, 0)


def test_a_near_consumer_with_a_higher_priority_gets_new_groups(net):
    east, _ = nodes = net.chain("east west", decrease_network_consumer_priority=True)
    shares = [net.work(node, "orders") for node in nodes]
    feed(net, [east])
    feed(net, nodes)

    assert owners(shares) == [set(GROUPS), set()]


def test_a_peer_of_version_1_gets_its_share_of_the_groups(net):
    old, middle, new = net.brokers("old middle new")
    old.link(middle, duplex=True, ttl=2)
    middle.link(new, duplex=True, ttl=2)
    speak_version_1(net, old)
    shares = [net.work(node, "orders") for node in (old, new)]
    feed(net, [middle, new])

    assert all(owners(shares))
    assert sum(map(len, shares)) == 2 * 30


def test_a_query_about_too_many_groups_ends_the_link(net):
    east, _ = net.chain("east west")
    (link,) = east.process.network.links
    east.process.tell(lambda: link.channel.write(OwnerQuery(1, queue("orders"), (Bid("g"),) * 201)))
    net.settle()

    assert link.channel.closed


@pytest.mark.parametrize("shape", ["chain", "hub"])
@pytest.mark.parametrize("by_policy", [False, True])
def test_the_oldest_exclusive_consumer_gets_everything_and_then_the_next(net, shape, by_policy):
    nodes = network(net, shape, policies=ALL_EXCLUSIVE if by_policy else ())
    consumers = [net.consume(nodes[at], "orders", exclusive=not by_policy) for at in (2, 0, 3, 1)]
    while consumers:
        feed(net, nodes)
        assert [len(finish(each)) for each in consumers] == [4 * 30] + [0] * (len(consumers) - 1)
        consumers.pop(0).close()


def test_a_plain_consumer_gets_nothing_while_an_exclusive_one_is_anywhere(net):
    nodes = network(net, "hub")
    plain, exclusive = net.work(nodes[1], "orders"), net.consume(nodes[2], "orders", exclusive=True)
    for node in nodes:
        net.send(node, "orders", numbered(5))
    assert (plain, len(finish(exclusive))) == ([], 20)

    exclusive.close()
    net.send(nodes[2], "orders", ["later"])
    assert plain == ["later"]


def test_a_reload_of_the_consumers_broker_makes_its_queue_exclusive_everywhere(net):
    east, _ = nodes = net.chain("east west")
    shares = [net.work(node, "orders") for node in nodes]
    reload(net, east, policies=ALL_EXCLUSIVE)
    feed(net, nodes)

    assert [len(share) for share in shares] == [60, 0]


@pytest.mark.parametrize("names", ["east west", "east middle west"])
def test_exclusive_consumers_that_start_together_on_backlogs_do_not_both_get_messages(net, names):
    east, *_, west = net.chain(names, ttl=2)
    net.world.latency_ms = (20, 20)
    net.cut(east, net.nodes[1])
    net.settle()
    for node in (east, west):
        net.send(node, "orders", numbered(5))
    consumers = [Connection(node).consume("orders", exclusive=True) for node in (east, west)]
    net.settle()

    assert sorted(len(each.texts) for each in consumers) == [0, 10]


@pytest.mark.parametrize("how", [{"group_id": "g"}, {}], ids=["group", "exclusive"])
def test_consumers_that_reopen_for_every_poll_get_everything(net, how):
    nodes, received = net.chain("east middle west", ttl=2), []
    net.send(nodes[0], "orders", numbered(20), **how)

    def poll(connection, pause_ms):
        consumer = connection.consume("orders", exclusive=not how)
        net.world.after(30, lambda: (received.extend(finish(consumer, 1)), consumer.close()))
        net.world.after(30 + pause_ms, lambda: poll(connection, pause_ms))

    poll(Connection(nodes[-1]), 300)
    poll(Connection(nodes[0]), 310)
    net.settle(40)

    assert sorted(received) == sorted(numbered(20))


@pytest.mark.parametrize("how", [{"group_id": "g"}, {}], ids=["group", "exclusive"])
@pytest.mark.parametrize("lag_ms", [0, 50])
def test_first_consumers_that_start_together_far_apart_do_not_both_get_messages(net, how, lag_ms):
    net.world.latency_ms = (20, 20)
    east, *_, west = net.chain("east a b c d west", ttl=5)
    for node in (east, west):
        net.send(node, "orders", numbered(5), **how)
    consumers = [Connection(east).consume("orders", exclusive=not how)]
    net.settle(lag_ms / 1000)
    consumers.append(Connection(west).consume("orders", exclusive=not how))
    net.settle()

    assert sorted(len(each.texts) for each in consumers) == [0, 10]


def test_a_consumer_that_joins_while_its_broker_asks_takes_no_group_that_has_found_an_owner(net):
    east, west = net.chain("east west")
    old, senders = net.consume(west, "orders"), [net.send(node, "orders", []) for node in (east, west)]
    net.lengthen(east, west, 200)
    for sender in senders:
        for group in GROUPS:
            sender.send("orders", group, group_id=group)
        net.settle(0.25 if sender is senders[0] else 0.02)
    new = senders[0].consume("orders")
    net.settle()

    assert (len(old.texts), new.texts) == (2 * 30, [])


def test_a_consumer_that_reopens_while_its_broker_asks_takes_no_group_that_has_found_an_owner(net):
    east, west = nodes = net.chain("east west")
    leaver, stayer = (net.consume(node, "orders") for node in nodes)
    senders = [net.send(node, "orders", []) for node in nodes]
    reply = net.world.between(west.host, east.host)[0]
    reply.write = lambda pieces, write=reply.write: net.world.after(400, write, pieces)
    for sender in senders:
        for group in GROUPS:
            sender.send("orders", group, group_id=group)
        net.settle(0.05)
        if sender is senders[0]:
            leaver.close()
            net.settle(0.05)
    new = senders[0].consume("orders")
    net.settle(10)

    assert (len(stayer.texts), new.texts) == (2 * 30, [])


def test_a_silent_broker_with_no_consumer_does_not_hold_up_a_first_consumer(net):
    east, middle, _ = net.chain("east middle west", ttl=2)
    net.send(east, "orders", ["one"], group_id="g")
    net.silence(middle, east)

    assert net.work(east, "orders") == ["one"]


@pytest.mark.parametrize("how", [{"group_id": "g"}, {}], ids=["group", "exclusive"])
def test_a_hub_asks_once_for_all_its_leaves(net, how):
    net.world = TappedWorld()
    hub, *leaves = net.brokers(" ".join(numbered(21, "b")), in_memory=True)
    for leaf in leaves:
        leaf.link(hub, duplex=True, ttl=2)
    net.start()
    consumers = [Connection(leaf).consume("orders", exclusive=not how) for leaf in leaves]
    net.settle()
    Connection(hub).send("orders", "first", group_id="other")
    net.settle()
    for consumer in consumers:
        finish(consumer)
    net.world.owner_queries = 0
    for leaf in leaves:
        Connection(leaf).send("orders", leaf.name, **how)
    net.settle()

    assert sorted(len(each.texts) for each in consumers) == [0] * 19 + [20]
    assert 0 < net.world.owner_queries <= 5 * len(leaves)


def test_groups_that_wait_for_an_answer_are_bounded_and_all_arrive(net):
    east, west = net.brokers("east west", in_memory=True)
    east.link(west, duplex=True)
    net.start()
    done, groups = net.work(west, "orders"), numbered(MAX_ASKED + 100)
    net.lengthen(east, west, 500)
    connection = Connection(east)
    for group in groups:
        connection.send("orders", group, group_id=group)
    net.settle(0.9)
    assert east.process.broker.destinations.find(queue("orders")).dispatcher.holds

    net.settle(30)
    assert sorted(done) == sorted(groups)


@pytest.mark.parametrize("count", [12, 2 * MAX_FOLLOWERS + 50])
@pytest.mark.parametrize("hops", [0, 2])
def test_no_message_overtakes_one_of_its_producer_that_waits_for_an_owner(net, hops, count):
    nodes = network(net, "chain")
    producer, texts = Connection(nodes[0]), numbered(count)
    producer.send("orders", "opens", group_id="known")
    net.settle(5)
    consumer = net.consume(nodes[hops], "orders", prefetch=5000)
    net.settle(5)
    for number, text in enumerate(texts):
        producer.send("orders", text, group_id=(f"new{number}", None, "known")[number % 3], persistent=False)
    net.settle(10)
    assert consumer.texts == ["opens", *texts]


def test_other_producers_go_on_while_a_message_waits_for_an_owner(net):
    net.world.latency_ms = (50, 50)
    nodes = network(net, "chain")
    consumer = net.consume(nodes[0], "orders")
    net.consume(nodes[1], "orders", selector="colour = 'none'")
    waiting, other = Connection(nodes[0]), Connection(nodes[0])
    net.settle(5)
    waiting.send("orders", "grouped", group_id="new")
    net.world.run(10)
    other.send("orders", "plain")
    net.settle(5)
    assert consumer.texts == ["plain", "grouped"]


def test_a_broker_keeps_to_its_answer_when_a_query_outruns_the_news_of_its_consumer(net):
    old, new = net.brokers("old new")
    old.link(new)
    new.link(old)
    net.start()
    shares = [net.work(old, "orders")]
    [demand] = [end.other for end in net.world.connections if end.host == old.host and end.far_host == new.host]
    demand.write = lambda pieces, write=demand.write: net.world.after(600, lambda: write(pieces))
    newcomer = Connection(new).consume("orders")
    for node in (new, old):
        producer = Connection(node)
        for group in GROUPS:
            producer.send("orders", group, group_id=group)
        net.settle(0.1)
    net.settle(5)

    assert all(owners([*shares, newcomer.texts]))
    assert len(shares[0]) + len(newcomer.texts) == 2 * 30


def test_a_first_consumer_takes_no_group_while_the_news_of_it_is_behind_a_backlog(net):
    near, far = net.chain("near far")
    net.work(far, "bulk")
    net.narrow(near, far, 20_000)
    bulk = Connection(near)
    for text in numbered(25):
        bulk.send("bulk", text + "." * 4000)
    net.settle(0.1)
    consumers = []
    for node in (near, far):
        consumers.append(Connection(node).consume("orders"))
        producer = Connection(node)
        for group in GROUPS:
            producer.send("orders", group, group_id=group)
        net.settle(2)
    net.settle(15)

    assert sum(map(len, owners([each.texts for each in consumers]))) == 30
    assert sum(len(each.texts) for each in consumers) == 2 * 30
