import itertools

import pytest

from simulator.clients import Connection, Failover
from simulator.disk import AMPLE_BYTES
from tests.harness.simulated_network import crossings, finish, links, numbered, rules, speak_version_1
from waystation.model.destination import topic
from waystation.model.settings.plugins import Plugins, Redelivery, RedeliveryPolicy

NEWS = "topic://news"


def wide_chain(net, names, **options):
    nodes = net.brokers(names, network_wide_client_ids=True)
    for one, other in itertools.pairwise(nodes):
        one.link(other, duplex=True, ttl=-1, **options)
    net.start()
    return nodes


def subscribe(net, node, failover=None, login=("", ""), destination=NEWS, seconds=3, **options):
    consumer = Connection(node, "reader", *login, failover).consume(destination, subscription_name="all", **options)
    net.settle(seconds)
    return consumer


def leave(net, consumer, seconds=1):
    net.settle(0.01)
    consumer.connection.vanish()
    net.settle(seconds)


def send_now(node, texts):
    connection = Connection(node)
    for text in texts:
        connection.send(NEWS, text)


def copies(*nodes):
    """How many subscriptions each broker has, with those that have moved on."""
    return [len(each.durable) + len(each.left) for each in [node.process.broker.subscriptions for node in nodes]]


def remaining(node):
    return node.process.network.moves.remaining()


def test_backlog_follows_a_failover_client_and_the_old_broker_stops_collecting(net):
    east, west = net.chain("east west")
    failover = Failover()
    leave(net, subscribe(net, east, failover))
    net.send(east, NEWS, numbered(300, "away"))
    east.kill()
    net.start()
    moved = subscribe(net, west, failover, seconds=0.003)
    net.send(west, NEWS, ["new"])

    assert finish(moved) == [*numbered(300, "away"), "new"]
    assert copies(east, west) == [0, 1]
    before = crossings(east, west)
    net.send(west, NEWS, ["local"])
    assert (finish(moved), crossings(east, west)) == (["local"], before)


def test_application_that_starts_again_on_its_first_broker_gets_its_subscription_back(net):
    east, west = net.chain("east west")
    failover = Failover()
    leave(net, subscribe(net, east, failover))
    leave(net, subscribe(net, west, failover))
    net.send(east, NEWS, numbered(3))

    assert subscribe(net, east, Failover()).texts == numbered(3)
    assert copies(east, west) == [1, 0]


@pytest.mark.parametrize("wide", ["", "east", "west"])
def test_two_sites_keep_their_own_unless_both_have_the_setting(net, wide):
    east, west = [net.brokers(name, network_wide_client_ids=name == wide)[0] for name in ("east", "west")]
    east.link(west, duplex=True)
    net.start()
    leave(net, subscribe(net, east, Failover()))
    net.send(east, NEWS, numbered(3))
    other = Failover()
    other.id = "ID:another-application"

    assert subscribe(net, west, other).texts == []
    assert subscribe(net, east).texts == numbered(3)


def test_unacknowledged_messages_come_again_flagged(net):
    east, west = wide_chain(net, "east west")
    first = subscribe(net, east, prefetch=2)
    net.send(west, NEWS, numbered(4))
    finish(first, 1)
    leave(net, first)
    moved = subscribe(net, west)

    assert moved.texts == ["m1", "m2", "m3"]
    assert [message.redelivery_counter for message in moved.prefetched] == [1, 1, 0]


def test_stale_connection_of_a_failover_client_is_ended(net):
    east, west = net.chain("east west")
    failover = Failover()
    stale = subscribe(net, east, failover)
    net.send(east, NEWS, numbered(3))

    assert subscribe(net, west, failover).texts == numbered(3)
    assert stale.connection.lost


def test_two_open_consumers_each_keep_a_copy_until_one_closes(net):
    east, west = wide_chain(net, "east west")
    first, second = subscribe(net, east), subscribe(net, west)
    net.send(east, NEWS, ["both"])
    assert finish(first) == finish(second) == ["both"]
    leave(net, second, 5)

    net.send(west, NEWS, ["one"])
    assert (first.texts, copies(east, west)) == (["one"], [1, 0])


@pytest.mark.parametrize("route", ["a c", "a b c", "a c a", "b a c b"])
@pytest.mark.parametrize("stay_s", [0.012, 0.15, 1])
def test_order_holds_through_quick_moves_under_steady_traffic(net, route, stay_s):
    nodes = {node.name: node for node in wide_chain(net, "a b c")}
    stops = [nodes[name] for name in route.split()]
    leave(net, subscribe(net, stops[0]))
    sender, got = Connection(nodes["b"]), []
    for number, text in enumerate(numbered(400)):
        net.world.after(max(number - 300, 0) * 25, lambda text=text: sender.send(NEWS, text))
    net.settle(0.3)
    for node in stops[1:-1]:
        consumer = subscribe(net, node, seconds=stay_s)
        got += finish(consumer, 20)
        leave(net, consumer, 0.005)

    assert got + subscribe(net, stops[-1], seconds=6).texts == numbered(400)
    assert sum(copies(*nodes.values())) == 1


def test_new_messages_flow_while_the_old_broker_is_down_and_the_backlog_follows_once(net):
    old, hub, first, second = nodes = net.brokers("old hub first second", network_wide_client_ids=True)
    for spoke in (old, first, second):
        spoke.link(hub, duplex=True, ttl=2)
    net.start()
    leave(net, subscribe(net, old))
    net.send(hub, NEWS, ["before"])
    old.kill()
    net.send(hub, NEWS, ["meanwhile"])
    consumer = subscribe(net, first, seconds=1)
    net.send(hub, NEWS, ["new"])
    assert finish(consumer) == ["new"]
    leave(net, consumer)
    consumer = subscribe(net, second, seconds=100)
    first.kill()
    net.start()
    net.settle(5)

    assert finish(consumer) == ["before", "meanwhile"]
    assert copies(*nodes) == [0, 0, 0, 1]


def test_publisher_that_is_cut_off_during_the_move_loses_nothing(net):
    far, old, new = wide_chain(net, "far old new")
    leave(net, subscribe(net, old))
    net.world.partition("far", "old")
    net.settle(10)
    net.send(far, NEWS, ["late"])
    moved = subscribe(net, new, seconds=600)
    assert "until all of them have answered" in remaining(old)[0]
    net.world.heal()
    net.settle(15)

    assert (moved.texts, copies(far, old, new)) == (["late"], [0, 0, 1])


def test_message_that_was_consumed_before_the_move_does_not_come_again_by_another_way(net):
    east, west = wide_chain(net, "east west")
    other = net.consume(west, NEWS, "other", subscription_name="all")
    first = subscribe(net, east)
    net.world.partition("east", "west")
    net.send(east, NEWS, numbered(4))
    finish(first, 2)
    leave(net, first, 10)
    moved = subscribe(net, west, seconds=10)
    net.world.heal()
    net.settle(15)

    assert (moved.texts, other.texts) == (["m2", "m3"], numbered(4))


@pytest.mark.parametrize("victim", [0, 1, 2])
@pytest.mark.parametrize("after_ms", [8, 14, 20, 30, 130, 300])
def test_power_loss_in_mid_move_loses_and_repeats_nothing(net, victim, after_ms):
    nodes = wide_chain(net, "old between new")
    leave(net, subscribe(net, nodes[0]))
    net.send(nodes[0], NEWS, numbered(280))
    consumer = subscribe(net, nodes[2], seconds=after_ms / 1000, prefetch=0)
    nodes[victim].lose_power()
    consumer.connection.vanish()
    net.start()

    assert subscribe(net, nodes[2], seconds=25).texts == numbered(280)
    assert copies(*nodes) == [0, 0, 1]


def test_backlog_goes_round_a_one_way_ring(net):
    nodes = net.brokers("a b c", network_wide_client_ids=True)
    for one, other in itertools.pairwise([*nodes, nodes[0]]):
        one.link(other, ttl=2)
    net.start()
    leave(net, subscribe(net, nodes[1]))
    net.send(nodes[2], NEWS, numbered(3))

    assert (subscribe(net, nodes[0]).texts, copies(*nodes)) == (numbered(3), [1, 0, 0])


@pytest.mark.parametrize("obstacle", ["direction", "list", "version"])
def test_subscription_stays_where_its_messages_may_not_cross(net, obstacle):
    old, new = net.brokers("old new", network_wide_client_ids=True)
    new.link(old, duplex=obstacle != "direction", excluded=(topic("news"),) * (obstacle == "list"))
    speak_version_1(net, new) if obstacle == "version" else net.start()
    leave(net, subscribe(net, old))
    net.send(old, NEWS, numbered(3))
    moved = subscribe(net, new)
    net.send(new, NEWS, ["new"])

    assert moved.texts == ["new"]
    [(_, why)] = old.process.network.moves.obstacles()
    assert why.startswith("no path of links")
    assert subscribe(net, old).texts[:3] == numbered(3)


def test_old_broker_passes_on_what_is_published_out_of_reach_of_the_new_one(net):
    far, old, new = net.brokers("far old new", network_wide_client_ids=True)
    far.link(old, duplex=True)
    new.link(old, duplex=True)
    net.start()
    leave(net, subscribe(net, old))
    moved = subscribe(net, new, seconds=60)
    net.send(far, NEWS, numbered(3))

    assert (moved.texts, old.waiting()) == (numbered(3), 0)


@pytest.mark.parametrize("change", [{"selector": "colour = 'red'"}, {"destination": "topic://sport"}])
def test_changed_subscription_ends_the_old_one(net, change):
    east, west = wide_chain(net, "east west")
    leave(net, subscribe(net, east))
    net.send(east, NEWS, numbered(3), colour="red")

    assert (subscribe(net, west, **change).texts, copies(east, west), east.waiting()) == ([], [0, 1], 0)


@pytest.mark.parametrize("opens_it", [True, False])
def test_unsubscribing_reaches_a_broker_that_was_away(net, opens_it):
    east, west = wide_chain(net, "east west")
    leave(net, subscribe(net, east))
    net.send(east, NEWS, numbered(3))
    east.kill()
    if opens_it:
        leave(net, subscribe(net, west))
    Connection(west, "reader").unsubscribe("all")
    net.settle()
    west.kill()
    net.start()

    assert (copies(east, west), east.waiting()) == ([0, 0], 0)
    assert not [key for key in west.process.store.records() if key.startswith(b"moves/")]


@pytest.mark.parametrize("destination", [NEWS, "topic://other"])
def test_user_whom_the_old_broker_does_not_let_read_neither_takes_nor_ends_a_subscription(net, destination):
    (old,) = net.brokers("old", network_wide_client_ids=True, plugins=rules())
    (new,) = net.brokers("new", network_wide_client_ids=True, plugins=rules("read", "admin"))
    old.link(new, duplex=True, user="clerk", password="pw")
    net.start()
    leave(net, subscribe(net, old, login=("clerk", "pw")))
    Connection(old, "", "clerk", "pw").send(NEWS, "secret")
    net.settle()
    stranger = subscribe(net, new, login=("partner", "pw"), destination=destination, seconds=10)
    assert stranger.texts == []
    leave(net, stranger, 10)

    assert subscribe(net, new, login=("clerk", "pw"), seconds=10).texts == ["secret"]


def test_backlog_waits_while_the_new_brokers_disk_is_full(net):
    east, west = wide_chain(net, "east west")
    leave(net, subscribe(net, east))
    texts = [text.ljust(20_000) for text in numbered(40)]
    net.send(east, NEWS, texts)
    west.volume.capacity_bytes = west.volume.used_bytes()
    net.settle()
    moved = subscribe(net, west, seconds=20)
    assert east.waiting() > 0
    west.volume.capacity_bytes = AMPLE_BYTES
    net.settle(10)

    assert moved.texts == texts


def test_retiring_broker_hands_an_absent_subscribers_subscription_to_its_peer(net):
    east, west = net.chain("east west")
    leave(net, subscribe(net, east))
    net.send(west, NEWS, numbered(3))
    for _ in range(3):
        east.process.tell(lambda: east.process.network.moves.hand_over(west.process.broker.id.value))
        net.settle(1)

    assert (remaining(east), east.waiting()) == ([], 0)
    assert subscribe(net, west).texts == numbered(3)


def test_retiring_broker_keeps_a_subscription_whose_name_another_site_has(net):
    east, west = net.chain("east west")
    for node in (east, west):
        leave(net, subscribe(net, node))
    east.process.tell(lambda: east.process.network.moves.hand_over(west.process.broker.id.value))
    net.settle()

    assert "the peer has another subscription" in remaining(east)[0]


def test_message_that_the_redelivery_plugin_holds_follows_when_it_is_due(net):
    plugins = Plugins(redelivery=Redelivery(policies=(RedeliveryPolicy(topic(">"), initial_delay_ms=40_000),)))
    east, west = net.brokers("east west", network_wide_client_ids=True, plugins=plugins)
    east.link(west, duplex=True)
    net.start()
    first = subscribe(net, east)
    net.send(east, NEWS, ["again"])
    first.poison(first.take())
    leave(net, first)
    moved = subscribe(net, west, seconds=30)
    assert moved.texts == []
    net.settle(70)

    assert (moved.texts, copies(east, west)) == (["again"], [0, 1])


def test_subscription_is_its_old_brokers_again_if_the_new_one_loses_its_store(net):
    far, old, new = wide_chain(net, "far old new")
    leave(net, subscribe(net, old))
    far.kill()
    leave(net, subscribe(net, new))
    new.kill()
    new.wipe()
    net.start()
    net.settle(10)

    assert list(old.process.broker.subscriptions.durable) == [("reader", "all")]
    net.send(far, NEWS, ["kept"])
    assert subscribe(net, old).texts == ["kept"]


def test_client_that_is_back_before_its_restarted_brokers_link_gets_nothing_twice(net):
    east, west = net.chain("east west")
    failover = Failover()
    subscribe(net, east, failover)
    east.kill()
    away = subscribe(net, west, failover)
    net.send(west, NEWS, numbered(5))
    finish(away, 3)
    leave(net, away)
    net.world.partition("east", "west")
    east.start()
    back = subscribe(net, east, failover)
    net.world.heal()
    net.settle(15)

    assert (back.texts, copies(east, west)) == (["m3", "m4"], [1, 0])


def flags(consumer):
    return [(text, each.redelivery_counter > 0) for text, each in zip(consumer.texts, consumer.prefetched, strict=True)]


@pytest.mark.parametrize(("last", "is_away"), list(itertools.product(["old", "third"], [True, False])))
def test_second_move_drops_what_the_broker_between_has_delivered_or_flags_it_if_that_is_away(net, last, is_away):
    old, hub, between, third = nodes = net.brokers("old hub between third", network_wide_client_ids=True)
    for spoke in (old, between, third):
        spoke.link(hub, duplex=True, ttl=2)
    net.start()
    leave(net, subscribe(net, old))
    old.kill()
    consumer = subscribe(net, between)
    net.send(hub, NEWS, numbered(2))
    assert finish(consumer) == numbered(2)
    leave(net, consumer)
    if is_away:
        between.kill()
    old.start()
    net.settle(15)
    moved = subscribe(net, {node.name: node for node in nodes}[last], seconds=10)
    net.send(hub, NEWS, ["new"])

    assert flags(moved) == [("m0", True), ("m1", True)] * is_away + [("new", False)]


def test_what_an_older_copy_has_delivered_in_a_partition_is_flagged_when_a_newer_one_brings_it(net):
    east, hub, west = wide_chain(net, "east hub west")
    leave(net, subscribe(net, east))
    east.kill()
    leave(net, subscribe(net, west))
    net.send(hub, NEWS, ["twice"])
    west.kill()
    east.start()
    net.settle(15)
    back = subscribe(net, east)
    assert finish(back) == ["twice"]
    west.start()
    net.settle(20)

    assert flags(back) == [("twice", True)]


def test_broker_that_is_away_with_no_such_subscription_flags_nothing(net):
    east, west, away = wide_chain(net, "east west away")
    leave(net, subscribe(net, east))
    away.kill()
    net.send(west, NEWS, ["one"])
    assert flags(subscribe(net, west, seconds=15)) == [("one", False)]


def behind_an_entry_that_does_not_schedule(net):
    east, west = net.brokers("east west", network_wide_client_ids=True)
    (entry,) = net.brokers("entry", scheduler_support=False)
    for one, other in [(entry, east), (entry, west), (east, west)]:
        one.link(other, duplex=True)
    net.start()
    return entry, east, west


@pytest.mark.parametrize(("stayers", "repeats"), [(0, 0), (1, 0), (1, 2)])
def test_scheduled_message_that_a_link_brought_to_the_old_broker_follows_once(net, stayers, repeats):
    entry, east, west = behind_an_entry_that_does_not_schedule(net)
    leave(net, subscribe(net, east))
    others = [net.consume(west, NEWS) for _ in range(stayers)]
    net.send(entry, NEWS, ["tick"], AMQ_SCHEDULED_DELAY=20_000, AMQ_SCHEDULED_PERIOD=9000, AMQ_SCHEDULED_REPEAT=repeats)
    moved = subscribe(net, west, seconds=120)

    assert [each.texts for each in [moved, *others]] == [["tick"] * (1 + repeats)] * (1 + stayers)
    assert copies(east, west) == [0, 1]


def set_back(net, node, behind_ms):
    node.process.machine.now_ms = lambda: net.world.now_ms - behind_ms


def stall(net, reader, writer):
    """What the writer says in the next four seconds arrives at their end."""
    for end in net.world.between(reader.host, writer.host):
        end.set_reading(False)
        net.world.after(4000, lambda end=end: end.set_reading(True))


def consume_ahead_of_a_twin(net, old, entry, new, delay, timestamp=0):
    """The subscriber has had a message that is still on its way to another subscriber, on the new broker."""
    other = net.consume(new, NEWS, "other", subscription_name="all")
    first = subscribe(net, old)
    delay()
    Connection(entry).send(NEWS, "once", timestamp=timestamp)
    net.settle(0.1)
    assert finish(first) == ["once"]
    leave(net, first, 0.1)
    return other


@pytest.mark.parametrize("names", ["entry new", "entry middle new", "old entry new"])
@pytest.mark.parametrize("timestamp", [0, 1 << 50], ids=["no timestamp", "fast clock"])
@pytest.mark.parametrize("behind_ms", [0, 60_000])
def test_message_that_was_consumed_while_its_twin_was_on_a_stalled_link_comes_once(net, names, timestamp, behind_ms):
    nodes = wide_chain(net, names)
    entry, beyond = nodes[names.split().index("entry") :][:2]
    set_back(net, entry, behind_ms)
    other = consume_ahead_of_a_twin(net, nodes[0], entry, nodes[-1], lambda: stall(net, beyond, entry), timestamp)
    moved = subscribe(net, nodes[-1], seconds=90)

    assert (moved.texts, other.texts, sum(copies(*nodes))) == ([], ["once"], 2)


@pytest.mark.parametrize("victim", [0, 1])
def test_twin_is_known_after_either_broker_has_restarted(net, victim):
    east, west = nodes = wide_chain(net, "east west")
    other = consume_ahead_of_a_twin(net, east, east, west, lambda: net.lengthen(east, west, 1000))
    moved = subscribe(net, west, seconds=1.2)
    assert (moved.texts, finish(other)) == ([], ["once"])
    net.settle(0.1)
    nodes[victim].kill()
    leave(net, moved)
    net.start()

    assert (subscribe(net, west, seconds=60).texts, west.waiting()) == ([], 0)


def test_twin_whose_first_broker_stays_away_holds_up_nothing_and_is_flagged_in_the_end(net):
    east, west = wide_chain(net, "east west")
    consume_ahead_of_a_twin(net, east, east, west, lambda: net.lengthen(east, west, 1000))
    moved = subscribe(net, west, seconds=0.9)
    east.kill()
    net.send(west, NEWS, ["new"])
    net.settle(10)
    assert moved.texts == ["new"]
    net.settle(30)

    assert flags(moved) == [("new", False), ("once", True)]


@pytest.mark.parametrize(("slow", "behind_ms"), [("far", 500), ("far", 60_000), ("new", 60_000)])
def test_slow_clock_of_a_broker_loses_no_new_message_and_keeps_their_order(net, slow, behind_ms):
    old, new, far = nodes = net.brokers("old new far", network_wide_client_ids=True)
    old.link(new, duplex=True)
    far.link(new, duplex=True)  # the old copy is out of its reach, so nothing makes up for a message that is dropped
    net.start()
    set_back(net, {node.name: node for node in nodes}[slow], behind_ms)
    net.consume(new, NEWS, "other", subscription_name="all")
    leave(net, subscribe(net, old))
    net.lengthen(old, new, 1000)
    moved = subscribe(net, new, seconds=0.1)
    sender = Connection(far)
    for number, text in enumerate(numbered(40)):
        net.world.after(number * 250, lambda text=text: sender.send(NEWS, text))
    net.settle(30)

    assert moved.texts == numbered(40)


def test_new_message_of_a_producer_with_a_slow_clock_is_not_flagged_during_a_move(net):
    east, west = wide_chain(net, "east west")
    leave(net, subscribe(net, east))
    moved = subscribe(net, west, seconds=0.05)
    Connection(east).send(NEWS, "new", timestamp=1)
    net.settle(5)

    assert flags(moved) == [("new", False)]


@pytest.mark.parametrize("timestamp", [0, 1 << 50], ids=["no timestamp", "fast clock"])
def test_what_a_returning_link_brings_from_a_copy_that_nobody_knew_of_is_not_repeated_unflagged(net, timestamp):
    island, old, last = wide_chain(net, "island old last")
    leave(net, subscribe(net, old))
    net.world.partition("island", "old")
    consumer = subscribe(net, island, seconds=10)
    Connection(island).send(NEWS, "twice", timestamp=timestamp)
    net.settle(1)
    assert finish(consumer) == ["twice"]
    leave(net, consumer)
    moved = subscribe(net, last, seconds=10)
    net.world.heal()
    net.settle(40)

    assert flags(moved) in ([], [("twice", True)])


def test_repeating_job_that_reaches_both_copies_runs_once_for_the_subscriber(net):
    entry, east, west = behind_an_entry_that_does_not_schedule(net)
    leave(net, subscribe(net, east))
    net.send(entry, NEWS, ["late"], AMQ_SCHEDULED_DELAY=30_000)
    moved = subscribe(net, west)
    net.send(entry, NEWS, ["tick"], AMQ_SCHEDULED_DELAY=1000, AMQ_SCHEDULED_PERIOD=2000, AMQ_SCHEDULED_REPEAT=2)
    net.settle(90)

    assert moved.texts == ["tick", "tick", "tick", "late"]
    assert copies(east, west) == [0, 1]


def forget_absent_peers(net, node):
    for link in links(node):
        node.process.tell(lambda key=link.key: node.process.network.views.forget_peer(key))
    net.settle()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("names", ["old near new", "old far near new"])
def test_backlog_follows_when_a_peer_that_was_forgotten_during_the_move_returns(net, names, restarts):
    chain = wide_chain(net, names)
    nodes = {node.name: node for node in chain}
    old, near, new, forgotten = nodes["old"], nodes["near"], nodes["new"], chain[-3]
    leave(net, subscribe(net, old))
    net.send(old, NEWS, numbered(3))
    net.world.partition(forgotten.host, near.host)
    net.settle(15)
    forget_absent_peers(net, near)
    if restarts:
        near.kill()
        net.start()
    moved = subscribe(net, new, seconds=10)
    assert moved.texts == []
    net.world.heal()
    net.settle(40)

    assert (finish(moved), copies(old, new)) == (numbered(3), [0, 1])
    assert b"moves/forgotten" not in near.process.store.records()


def test_forgetting_a_peer_ends_the_old_copy_and_leaves_the_subscriber_the_reach_of_its_new_broker(net):
    far, old, new = net.brokers("far old new", network_wide_client_ids=True)
    far.link(old, duplex=True)
    new.link(old, duplex=True)
    net.start()
    leave(net, subscribe(net, old))
    far.kill()
    moved = subscribe(net, new, seconds=60)
    assert copies(old, new) == [1, 1]
    forget_absent_peers(net, old)
    net.settle(60)
    net.start()
    net.send(far, NEWS, ["two hops"])
    net.send(old, NEWS, ["one hop"])

    assert (moved.texts, copies(old, new), far.waiting()) == (["one hop"], [0, 1], 0)


@pytest.mark.parametrize("behind_ms", [0, 60_000])
def test_what_an_open_consumer_has_had_is_flagged_when_a_newer_copy_hands_it_back(net, behind_ms):
    east, west = wide_chain(net, "east west")
    set_back(net, east, behind_ms)
    first, second = subscribe(net, east), subscribe(net, west, prefetch=0)
    net.send(east, NEWS, numbered(3))
    assert finish(first) == numbered(3)
    leave(net, second, 10)
    net.send(west, NEWS, ["new"])

    unflagged = [text for text, each in zip(first.texts, first.prefetched, strict=True) if not each.redelivery_counter]
    assert (unflagged, copies(east, west)) == (["new"], [1, 0])


def test_backlog_crosses_a_narrow_link_only_once(net):
    east, west = wide_chain(net, "east west")
    leave(net, subscribe(net, east))
    texts = [text + "x" * 3000 for text in numbered(200)]
    net.send(east, NEWS, texts)
    net.narrow(east, west, 20_000)

    assert subscribe(net, west, seconds=45).texts == texts  # once takes 31 s


@pytest.mark.parametrize("bytes_per_second", [20_000, 100_000])
def test_new_message_stays_behind_a_backlog_that_crosses_a_narrow_link(net, bytes_per_second):
    east, west = wide_chain(net, "east west")
    leave(net, subscribe(net, east))
    texts = [text + "x" * 3000 for text in numbered(300)]
    net.send(east, NEWS, texts)
    net.narrow(east, west, bytes_per_second)
    moved = subscribe(net, west, seconds=1)
    net.send(west, NEWS, ["new"])
    net.settle(70)

    assert moved.texts == [*texts, "new"]


def consume_on_an_island(net, island, neighbour):
    """The subscriber has a message from a copy that nobody else knows of, and its twin waits for the link."""
    net.world.partition(island.name, neighbour.name)
    consumer = subscribe(net, island, seconds=40)
    net.send(island, NEWS, ["twice"])
    assert finish(consumer) == ["twice"]
    leave(net, consumer)


@pytest.mark.parametrize("names", ["island home other", "island hub home"])
def test_subscriber_that_is_back_from_a_copy_that_nobody_knew_of_gets_no_unflagged_repeat(net, names):
    nodes = wide_chain(net, names)
    home = nodes[names.split().index("home")]
    leave(net, subscribe(net, home))
    net.send(home, NEWS, ["waited"])
    consume_on_an_island(net, *nodes[:2])
    back = subscribe(net, home, seconds=10)
    assert flags(back) == [("waited", False)]
    finish(back)
    net.world.heal()
    net.settle(60)
    net.send(nodes[0], NEWS, ["new"])

    assert [text for text, is_flagged in flags(back) if not is_flagged] == ["new"]


def test_twin_that_comes_while_the_returning_subscriber_waits_for_answers_is_flagged(net):
    island, hub, home, slow = wide_chain(net, "island hub home slow")
    leave(net, subscribe(net, home))
    consume_on_an_island(net, island, hub)
    net.lengthen(home, slow, 1000)
    back = subscribe(net, home, seconds=0.1)
    island.kill()
    net.world.heal()
    island.start()
    net.settle(0.001)
    island.process.network.moves._moves._rounds._is_asking = True  # a slow round keeps it from telling of its copy
    net.settle(1)
    island.kill()
    net.settle(30)

    assert flags(back) == [("twice", True)]


def test_subscriber_that_is_back_before_its_brokers_only_link_gets_what_that_brings_unflagged(net):
    east, west = wide_chain(net, "east west")
    leave(net, subscribe(net, east))
    net.world.partition("east", "west")
    net.settle(40)
    net.send(west, NEWS, ["one"])
    back = subscribe(net, east)
    net.world.heal()
    net.settle(40)

    assert flags(back) == [("one", False)]


@pytest.mark.parametrize("restarts", [False, True])
def test_old_copy_stays_for_a_leaf_that_answers_while_its_own_link_is_down(net, restarts):
    far, old, new = net.brokers("far old new", network_wide_client_ids=True)
    far.link(old)
    old.link(far)
    new.link(old, duplex=True)
    net.start()
    leave(net, subscribe(net, old))
    listener = net.world.listeners.pop(old.host)
    net.cut(far, old)  # only the old broker's link comes back
    if restarts:
        far.kill()
        far.start()
    net.settle(15)
    moved = subscribe(net, new, seconds=60)
    net.world.listeners[old.host] = listener
    net.settle(60)
    net.send(far, NEWS, ["two hops"])

    assert moved.texts == ["two hops"]
