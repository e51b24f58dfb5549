"""A network keeps retained messages as one broker would."""

import itertools

import pytest

from simulator.clients import Connection
from tests.harness.simulated_network import links, numbered, reload, rules
from waystation.core.features.retained import RETAINED
from waystation.core.features.retained_table import MAX_VERSION
from waystation.core.intake.retain_mark import RETAIN
from waystation.model.body import body_text, text_message
from waystation.model.destination import queue, topic
from waystation.model.settings.policy import ClientIdFilter, PolicyEntry
from waystation.model.settings.virtual import CompositeDestination, Forward
from waystation.network.native.commands import DIALECT_PROPERTY
from waystation.network.native.retained import GATHER_MS
from waystation.network.native.retained_commands import RetainedCopy, RetainedOffer, RetainedRequest, RetainedSummary
from waystation.server.protocols import acceptor

HEAT = "topic://plant.heat"
CLERK = {"user": "clerk", "password": "pw"}


def retain(net, node, *texts, to=HEAT, seconds=3, login=None, **fields):
    connection = Connection(node, **(login or {}))
    for text in texts:
        connection.send(to, text, **{RETAIN: True}, **fields)
    net.settle(seconds)
    return connection


def subscribe(net, node, to=HEAT, client_id="", login=None, seconds=3, **options):
    consumer = Connection(node, client_id, **(login or {})).consume(to, retroactive=True, **options)
    net.settle(seconds)
    return consumer


def seen(consumer):
    """The texts that have arrived. One that is flagged as retained ends in an asterisk."""
    assert not any(RETAIN in each.properties() for each in consumer.prefetched)
    return [body_text(each) + ("*" if each.properties().get(RETAINED) else "") for each in consumer.prefetched]


def newcomers(net, *nodes, **options):
    """What a new subscriber is given on each broker."""
    consumers = [subscribe(net, node, **options) for node in nodes]
    for consumer in consumers:
        consumer.connection.vanish()
    net.settle()
    return [seen(consumer) for consumer in consumers]


def join(net, one, other, **options):
    one.link(other, **{"duplex": True, **options})
    reload(net, one)


def part(net, node):
    """Takes away the broker's connectors, and returns a function that puts them back."""
    connectors = node.settings.network_connectors
    reload(net, node, network_connectors=())
    return lambda: reload(net, node, network_connectors=connectors)


@pytest.fixture
def traffic(net):
    """Watches what one broker sends to another, and returns the growing list of the sizes of all that is watched."""
    sizes = []

    def watch(one, other):
        for end in net.world.between(one.host, other.host):
            receive = end.other.on_data
            end.other.on_data = lambda data, receive=receive: (sizes.append(len(data)), receive(data))
        return sizes

    return watch


def test_a_late_subscriber_on_any_broker_gets_the_latest_of_each_topic_once(net):
    first, middle, last = net.chain("first middle last", ttl=2)
    retain(net, first, "70", "71")
    retain(net, last, "on", to="topic://plant.pump", persistent=False)
    for found in newcomers(net, first, middle, last, to="topic://plant.>"):
        assert sorted(found) == ["71*", "on*"]
    assert net.consume(last, HEAT).texts == []


def test_subscribers_who_were_there_get_each_live_and_no_repeat(net):
    nodes = net.chain("first middle last", ttl=2)
    subscribers = [subscribe(net, node) for node in nodes]
    retain(net, nodes[0], *numbered(3))
    net.cut(nodes[0], nodes[1])
    net.settle(10)
    assert [seen(each) for each in subscribers] == [numbered(3)] * 3


@pytest.mark.parametrize("delay_ms", [-20, -5, -2, -1, 0, 1, 2, 5, 20, GATHER_MS, GATHER_MS + 5, 200])
def test_a_subscriber_that_comes_at_about_the_same_time_gets_it_once(net, delay_ms):
    first, _, last = net.chain("first middle last", ttl=2)
    subscriber, publisher = Connection(last), Connection(first)
    net.settle()
    consumers = []
    net.world.after(100, lambda: publisher.send(HEAT, "71", **{RETAIN: True}))
    net.world.after(100 + delay_ms, lambda: consumers.append(subscriber.consume(HEAT, retroactive=True)))
    net.settle()
    assert consumers[0].texts == ["71"]


def test_a_link_that_comes_up_later_brings_it_to_retroactive_subscribers_only(net):
    near, far = net.brokers("near far")
    net.start()
    retain(net, near, "71")
    waiting, plain = subscribe(net, far), net.consume(far, HEAT)
    subscribe(net, far, client_id="away", subscription_name="s").connection.vanish()
    join(net, near, far)
    assert (seen(waiting), seen(plain)) == (["71*"], [])
    assert seen(net.consume(far, HEAT, "away", subscription_name="s")) == ["71*"]


def test_what_changed_in_a_partition_reaches_the_subscribers_on_the_other_side(net):
    near, far = net.chain("near far")
    plain = subscribe(net, far)
    retain(net, near, "70")
    heal = part(net, near)
    retain(net, near, "71", "72")
    heal()
    assert seen(plain) == ["70", "72*"]


def test_a_durable_subscriber_gets_its_backlog_in_order_and_no_repeat(net):
    near, far = net.chain("near far")
    durable = subscribe(net, far, client_id="meter", subscription_name="s")
    heal = part(net, near)
    retain(net, near, *numbered(300))
    heal()
    assert seen(durable) == numbered(300)


@pytest.mark.parametrize(("published", "expected"), [(["71"], ["71*"]), (["70", "71"], ["71*", "70", "71"])])
def test_a_live_copy_that_comes_long_after_the_replica_is_repeated_only_to_end_on_it(net, published, expected):
    """The way that live copies take is held up, and replicas come by the other."""
    near, side, far = net.brokers("near side far")
    for one, other in ((near, far), (near, side), (side, far)):
        one.link(other, ttl=2)
    net.start()
    retroactive, plain = subscribe(net, far), net.consume(far, HEAT)
    (link,) = [each for each in far.process.network.links if each.peer_name == "near"]
    far.process.tell(link.channel.stall)
    retain(net, near, *published)
    assert (seen(retroactive), seen(plain)) == (["71*"], [])
    far.process.tell(link.channel.resume)
    net.settle()
    assert (seen(retroactive), seen(plain)) == (expected, published)


def test_an_empty_message_clears_it_everywhere_even_on_a_broker_that_was_away(net):
    first, middle, last = net.chain("first middle last", ttl=2)
    retain(net, first, "71")
    first.kill()
    retain(net, last, "")
    for node in (middle, last):
        node.lose_power()
    net.start()
    net.settle(10)
    assert newcomers(net, first, middle, last) == [[], [], []]
    retain(net, first, "72")
    assert newcomers(net, first, middle, last) == [["72*"]] * 3


def test_brokers_that_each_had_one_agree_on_the_later(net):
    east, west = net.brokers("east west")
    net.start()
    for node, name in ((east, "a"), (west, "a"), (west, "b"), (east, "b")):
        retain(net, node, f"{name} of {node.name}", to=f"topic://t.{name}")
    join(net, east, west)
    assert [sorted(each) for each in newcomers(net, east, west, to="topic://t.>")] == [["a of west*", "b of east*"]] * 2


def test_brokers_agree_on_one_of_those_published_at_the_same_instant(net):
    nodes = net.chain("a b c d", ttl=3)
    for node in nodes:
        retain(net, node, node.name, seconds=0)
    net.settle()
    first, *others = newcomers(net, *nodes)
    assert len(first) == 1
    assert others == [first] * 3


def test_a_broker_that_restarts_keeps_it_and_passes_it_on_without_the_publishers_broker(net):
    first, middle, last, beyond = net.brokers("first middle last beyond")
    first.link(middle, ttl=2)
    net.start()
    retain(net, first, "71")
    first.kill()
    middle.lose_power()
    middle.link(last, ttl=5)
    last.link(beyond, ttl=5)
    middle.start()
    reload(net, last)
    assert newcomers(net, middle, last, beyond) == [["71*"], ["71*"], []]


@pytest.mark.slow
def test_a_broker_with_a_new_store_is_given_them_all(net):
    near, far = net.chain("near far")
    publisher = Connection(near)
    for number in range(1200):
        publisher.send(f"topic://t.{number}", str(number), **{RETAIN: True})
    net.settle()
    far.kill()
    far.wipe()
    net.start()
    net.settle()
    (found,) = newcomers(net, far, to="topic://t.>", prefetch=2000)
    assert sorted(found) == sorted(f"{number}*" for number in range(1200))


@pytest.mark.slow
@pytest.mark.parametrize(("duplex", "ttl"), [(True, -1), (False, -1), (True, 2)])
def test_a_ring_carries_the_body_to_each_broker_and_falls_quiet(net, traffic, duplex, ttl):
    nodes = net.brokers("a b c d e")
    pairs = list(itertools.pairwise([*nodes, nodes[0]]))
    for one, other in pairs:
        one.link(other, duplex=duplex, ttl=ttl)
    net.start()
    for one, other in pairs:
        traffic(one, other)
        sizes = traffic(other, one)
    retain(net, nodes[0], "x" * 100_000)
    assert 400_000 < sum(sizes) < 510_000
    sizes.clear()
    net.cut(*pairs[2])
    net.settle(10)
    assert sum(sizes) < 5000
    assert [len(each) for each in newcomers(net, *nodes)] == [1] * 5


def test_a_body_that_came_live_is_not_sent_again(net, traffic):
    near, far = net.chain("near far")
    subscribe(net, far)
    sizes = traffic(near, far)
    retain(net, near, "x" * 100_000)
    assert 100_000 < sum(sizes) < 110_000


def test_a_topic_that_changes_fast_sends_only_its_latest_to_a_broker_without_subscribers(net, traffic):
    near, far = net.chain("near far")
    sizes = traffic(near, far)
    retain(net, near, *[str(number) * 1000 for number in range(100, 300)])
    assert sum(sizes) < 30_000
    assert newcomers(net, far) == [["299" * 1000 + "*"]]


@pytest.mark.parametrize("distant_store", [False, True])
def test_a_shorter_way_that_comes_up_later_takes_it_further(net, distant_store):
    first, _, third, last = net.chain("first second third last", ttl=2)
    retain(net, first, "71")
    if distant_store:
        third.kill()
        third.tuning.distant_store = True
        net.start()
    assert newcomers(net, third, last) == [["71*"], []]
    join(net, first, third, ttl=2)
    assert newcomers(net, last) == [["71*"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ttl": 2},
        {"ttl": -1},
        {"message_ttl": -1, "consumer_ttl": 2},
        {"message_ttl": 2, "consumer_ttl": -1},
        {"ttl": 3, "excluded": (topic("plant.>"),)},
        {"ttl": 3, "dynamically_included": (topic("other"),)},
        {"ttl": 3, "dynamically_included": (topic("plant.*"),)},
        {"ttl": 3, "static_bridge": True},
        {"message_ttl": 3, "static_bridge": True, "statically_included": (topic("plant.>"),)},
        {"message_ttl": 2, "statically_included": (topic("plant.>"),)},
    ],
    ids=str,
)
def test_it_goes_exactly_as_far_as_a_live_message(net, options):
    nodes = net.brokers("upstream first second third fourth")
    for one, other in itertools.pairwise(nodes):
        one.link(other, **options)
    net.start()
    retain(net, nodes[1], "retained")
    subscribers = [subscribe(net, node) for node in nodes]
    net.send(nodes[1], HEAT, ["live"])
    assert seen(subscribers[1]) == ["retained*", "live"]
    assert all(seen(each) in ([], ["retained*", "live"]) for each in subscribers), [seen(each) for each in subscribers]


def test_a_link_needs_the_right_to_write_and_gets_it_by_a_reload(net, caplog):
    partner, (hub,) = net.brokers("partner")[0], net.brokers("hub", plugins=rules("read"))
    partner.link(hub, user="partner", password="pw")
    net.start()
    retain(net, hub, "ours", to="topic://plant.pump", login=CLERK)
    retain(net, partner, "71")
    retain(net, partner, "", to="topic://plant.pump")
    assert newcomers(net, hub, to="topic://plant.>", login=CLERK) == [["ours*"]]
    assert "not taking the retained message of 'plant.heat' from 'partner'" in caplog.text
    reload(net, hub, plugins=rules("read", "write", "admin"))
    assert newcomers(net, hub, to="topic://plant.>", login=CLERK) == [["71*"]]


@pytest.mark.slow
def test_a_link_needs_the_right_to_read_and_gets_it_by_a_reload(net):
    partner, (hub,) = net.brokers("partner")[0], net.brokers("hub", plugins=rules("write"))
    partner.link(hub, duplex=True, user="partner", password="pw")
    net.start()
    retain(net, hub, "secret", login=CLERK)
    assert newcomers(net, partner) == [[]]
    reload(net, hub, plugins=rules("read", "write"))
    assert newcomers(net, partner) == [["secret*"]]


def test_a_message_for_one_client_stays_on_its_broker(net):
    client_filter = ClientIdFilter()
    near, far = net.brokers("near far", policies=(PolicyEntry(topic(">"), client_id_filter=client_filter),))
    near.link(far)
    net.start()
    name = f"topic://t{client_filter.suffix}"
    retain(net, near, "yours", to=name, **{client_filter.property_name: "ann"})
    assert newcomers(net, near, far, to=name, client_id="ann") == [["yours*"], []]


def test_an_expired_message_does_not_bring_back_the_one_before_it(net):
    near, far = net.chain("near far")
    retain(net, near, "lasting")
    heal = part(net, near)
    retain(net, near, "brief", expiration=near.process.broker.clock.now_ms + 1000)
    heal()
    assert newcomers(net, near, far) == [[], []]


def test_a_broker_whose_store_was_full_gets_it_once_there_is_room(net):
    near, far = net.chain("near far")
    store = far.process.broker.storage.store
    capacity_bytes, far.volume.capacity_bytes = far.volume.capacity_bytes, 1
    net.settle()
    assert store.full
    retain(net, near, "71")
    assert newcomers(net, far) == [[]]
    far.volume.capacity_bytes = capacity_bytes
    net.settle(10)
    assert newcomers(net, far) == [["71*"]]


def test_a_client_cannot_set_the_version(net):
    near, far = net.chain("near far")
    subscriber = subscribe(net, far)
    retain(net, near, "70", arrival=1 << 61)
    net.send(near, HEAT, ["plain"], arrival=1 << 61)
    assert newcomers(net, far) == [["70*"]]
    assert seen(subscriber) == ["70", "plain"]


def test_a_peer_of_the_first_dialect_is_sent_no_copies_and_keeps_its_link(net, monkeypatch):
    def make_acceptor(protocol, listener, network):
        network.offered_properties[DIALECT_PROPERTY] = 1
        return acceptor(protocol, listener, network)

    monkeypatch.setattr("simulator.process.acceptor", make_acceptor)
    near, far = net.chain("near far")
    subscriber = net.consume(far, HEAT)
    retain(net, near, "71")
    retain(net, near, "on", to="topic://plant.pump")
    assert seen(subscriber) == ["71"]
    assert newcomers(net, far, to="topic://plant.pump") == [[]]
    assert [(each.up, each.last_error) for each in links(far)] == [(True, "")]


@pytest.mark.slow
def test_brokers_that_have_forgotten_different_clearings_do_not_pass_them_around(net, traffic):
    nodes = net.brokers("a b c")
    for one, other in itertools.pairwise([*nodes, nodes[0]]):
        one.link(other, duplex=True, ttl=-1)
    net.start()
    for node, limit in zip(nodes, (10, 20, 30), strict=True):
        node.process.broker.retained.table.max_cleared = limit
    for number in range(60):
        retain(net, nodes[number % 3], "", to=f"topic://t.{number}", seconds=0.01)
    net.settle(1)
    sizes = traffic(nodes[0], nodes[1])
    net.settle(10)
    assert sum(sizes) < 200


def test_a_broker_at_its_limit_of_topics_takes_the_rest_when_some_are_cleared(net):
    near, far = net.chain("near far")
    far.process.broker.retained.table.max_topics = 2
    for name in "abc":
        retain(net, near, name, to=f"topic://t.{name}")
    assert newcomers(net, far, to="topic://t.>") == [["a*", "b*"]]
    retain(net, near, "", to="topic://t.a", seconds=10)
    assert newcomers(net, far, to="topic://t.>") == [["b*", "c*"]]


def test_what_a_composite_topic_forwards_is_not_retained_under_the_other_name(net):
    composite = CompositeDestination(topic("plant.heat"), (Forward(topic("audit")),), False)
    near, far = net.brokers("near far", composite_destinations=(composite,))
    near.link(far)
    net.start()
    subscriber = net.consume(far, "topic://audit")
    retain(net, near, "71")
    assert seen(subscriber) == ["71"]
    assert newcomers(net, near, far, to="topic://audit") == [[], []]
    assert newcomers(net, near, far) == [["71*"], ["71*"]]


def test_a_send_to_several_topics_is_retained_on_each_and_not_repeated(net):
    near, far = net.chain("near far")
    subscriber = subscribe(net, far, "topic://t.a")
    retain(net, near, "both", to="topic://t.a,t.b")
    assert seen(subscriber) == ["both"]
    assert newcomers(net, far, to="topic://t.*") == [["both*", "both*"]]


def summary(destination=None, **changes):
    return RetainedSummary(destination or topic("t"), **{"version": 1, "checksum": 1, "hops": 1, "reach": 0, **changes})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (RetainedOffer(()), "it offered 0"),
        (RetainedOffer((summary(),) * 501), "it offered 501"),
        (RetainedOffer((summary(queue("t")),)), "is malformed"),
        (RetainedOffer((summary(topic("t.>")),)), "is malformed"),
        (RetainedOffer((summary(topic("a,b")),)), "is malformed"),
        (RetainedOffer((summary(version=MAX_VERSION + 1),)), "is malformed"),
        (RetainedOffer((summary(hops=0),)), "is malformed"),
        (RetainedOffer((summary(reach=255),)), "is malformed"),
        (RetainedRequest(b"\1"), "of 0 offered"),
        (RetainedCopy(summary(), text_message("another")), "not the one that it describes"),
    ],
)
def test_a_peer_that_breaks_the_exchange_loses_its_link(net, command, complaint):
    peer, other = net.chain("peer other")
    (link,) = peer.process.network.links
    peer.process.tell(lambda: link.channel.write(command))
    net.settle(0.05)
    assert complaint in links(other)[0].last_error
    assert newcomers(net, other, to="topic://t") == [[]]
