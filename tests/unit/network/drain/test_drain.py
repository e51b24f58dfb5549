"""A drained broker hands all that it holds to one peer, once, and its peers forget it."""

import itertools
from dataclasses import replace

import pytest

from simulator.clients import Connection
from simulator.disk import AMPLE_BYTES
from tests.harness.simulated_network import finish, links, numbered, reload, rules, speak_version_1
from waystation.core.intake.origin import OPERATOR, Origin
from waystation.core.intake.retain_mark import RETAIN
from waystation.model.body import text_message
from waystation.model.destination import queue, topic
from waystation.model.errors import RefusedError
from waystation.model.ids import XaTransactionId
from waystation.model.settings.network import NetworkConnector
from waystation.model.settings.transport import Endpoint
from waystation.model.shared_names import SharedKey, queue_name
from waystation.network.forwarding.handover import IN_DOUBT_KEY
from waystation.network.native.drain_commands import (
    CLAIM,
    NAMED_QUEUE,
    RETAINED,
    Definition,
    DefinitionAnswer,
    DrainNotice,
)
from waystation.network.native.retained_commands import RetainedCopy
from waystation.wire.openwire.commands import BEGIN, COMMIT_ONE_PHASE, COMMIT_TWO_PHASE, END, PREPARE

NEWS = "topic://news"
XID = XaTransactionId(1, b"order", b"77")


def drain(net, node, to="", seconds=5):
    """Starts a drain, and returns the refusal if there is one."""
    refusals = [None]

    def start():
        try:
            state(node).start(to)
        except RefusedError as error:
            refusals.append(str(error))

    node.process.tell(start)
    net.settle(seconds)
    return refusals[-1]


def state(node):
    return node.process.network.drain


def causes(node):
    assert not state(node).is_done
    return "\n".join(state(node).progress.causes)


def assert_drained(node, *peers):
    assert state(node).is_done, (state(node).progress.causes, state(node).progress.left)
    assert not any(each.size for each in node.process.broker.queues.stored.values())
    assert [link for peer in peers for link in links(peer) if link.peer_name == node.name] == []


def mesh(net, names="old heir third", **options):
    """Each broker dials each other, as discovery has it."""
    nodes = net.brokers(names)
    for one in nodes:
        for other in nodes:
            if other is not one:
                one.link(other, **options)
    net.start()
    return nodes


def keep_apart(net, caller, callee):
    """Cuts the link that one broker has dialled to another. Returns what lets it dial again."""
    accept = net.world.listeners[callee]
    net.world.listeners[callee] = lambda end: end.close() if end.far_host == caller else accept(end)
    (dialled,) = [end for end in net.world.connections if (end.host, end.far_host) == (caller, callee)]
    dialled.reset()
    return lambda: net.world.listeners.update({callee: accept})


def test_queues_go_in_order_with_their_redelivery_flags_and_may_travel_on(net):
    old, heir, third = mesh(net)
    net.send(old, "work", numbered(30))
    net.send(old, "work", ["light"], persistent=False)
    net.send(old, "grouped", numbered(3), group_id="g")
    holder = net.consume(old, "work", prefetch=2)
    old.process.broker.destinations.find(queue("grouped")).paused = True
    net.consume(old, "empty")

    drain(net, old, "heir")

    assert_drained(old, heir, third)
    assert holder.connection.lost
    assert heir.has("empty")
    assert net.consume(heir, "grouped").texts == numbered(3)
    arrived = net.consume(third, "work")
    assert arrived.texts == [*numbered(30), "light"]
    assert [bool(each.redelivery_counter) for each in arrived.prefetched][:3] == [True, True, False]


def test_messages_go_back_where_they_came_from_past_the_ttl_and_the_lists(net):
    old, heir = net.brokers("old heir")
    heir.link(old, duplex=True, statically_included=(queue("work"),), excluded=(queue("local"),))
    net.start()
    net.consume(old, "work")
    net.send(heir, "work", numbered(5))
    net.send(old, "local", ["kept"])
    assert old.waiting() == 6

    drain(net, old)

    assert_drained(old, heir)
    assert sorted(heir.backlogs()) == [("queue local", 1), ("queue work", 5)]


def test_a_dead_letter_can_be_retried_on_the_target(net):
    old, heir = net.chain("old heir")
    net.send(old, "work", ["bad"])
    consumer = net.consume(old, "work")
    consumer.poison(consumer.take())
    net.settle()
    drain(net, old)

    broker = heir.process.broker
    (letter,) = broker.destinations.matching(queue("ActiveMQ.DLQ.>"))[0].backlog.walk()
    heir.process.tell(lambda: broker.moves.retry(Origin(OPERATOR), letter))
    assert net.consume(heir, "work").texts == ["bad"]


def test_a_job_keeps_its_time_and_the_repeats_that_it_has_left(net):
    old, heir = net.chain("old heir")
    done = net.work(heir, "ticks")
    net.send(old, "ticks,copies", ["tick"], AMQ_SCHEDULED_DELAY=1, AMQ_SCHEDULED_PERIOD=20_000, AMQ_SCHEDULED_REPEAT=2)
    drain(net, old)
    assert_drained(old, heir)
    heir.kill()
    heir.start()
    later = net.work(heir, "ticks")

    net.settle(8)
    assert (done, later) == (["tick"], [])
    net.settle(2)
    assert later == ["tick"]
    net.settle(60)
    assert later == ["tick", "tick"]
    assert heir.backlogs() == [("queue copies", 3)]


def test_a_job_in_doubt_runs_on_one_broker_only(net):
    old, heir = net.chain("old heir")
    net.send(old, "ticks", ["tick"], AMQ_SCHEDULED_DELAY=6000)
    net.lengthen(old, heir, 100)
    drain(net, old, seconds=0.35)
    net.silence(heir, old)
    assert [node.backlogs() for node in (old, heir)] == [[("scheduled", 1)]] * 2
    net.settle(4)
    old.kill()
    old.start()
    net.settle(15)

    assert_drained(old, heir)
    assert heir.backlogs() == [("queue ticks", 1)]


def test_retained_messages_go_too_although_the_link_leaves_their_topic_out(net):
    old, heir = net.chain("old heir", dynamically_included=(queue(">"),))
    net.send(old, NEWS, ["first", "last"], **{RETAIN: True})
    assert net.consume(heir, NEWS, retroactive=True).texts == []

    drain(net, old)

    assert_drained(old, heir)
    assert net.consume(heir, NEWS, retroactive=True).texts == ["last"]


def test_a_shared_subscription_goes_on_collecting_on_the_target(net):
    old, heir, third = mesh(net)
    shared = queue_name(SharedKey("", "team", True), "news", False, "")
    net.consume(old, shared).connection.vanish()
    net.send(old, NEWS, ["before"])
    net.send(third, NEWS, ["elsewhere"])

    drain(net, old, "heir")

    assert_drained(old, heir, third)
    net.settle(400)
    net.send(third, NEWS, ["after"])
    assert sorted(net.consume(heir, shared).texts) == ["after", "before", "elsewhere"]


def test_a_durable_subscription_goes_with_its_backlog(net):
    old, heir, third = mesh(net)
    net.consume(old, NEWS, "archive", subscription_name="s").connection.vanish()
    net.send(third, NEWS, numbered(5))

    drain(net, old, "heir", 15)

    assert_drained(old, heir, third)
    net.send(third, NEWS, ["after"])
    assert net.consume(heir, NEWS, "archive", subscription_name="s").texts == [*numbered(5), "after"]


@pytest.mark.parametrize("ttl", [1, 2])
def test_a_subscription_stays_fed_while_a_publishers_link_to_the_target_is_down(net, ttl):
    old, heir, third = mesh(net, ttl=ttl)
    net.consume(old, NEWS, "archive", subscription_name="s").connection.vanish()
    mend = keep_apart(net, "third", "heir")

    drain(net, old, "heir", 40)
    net.send(third, NEWS, ["meanwhile"])
    mend()
    net.settle(70)

    assert_drained(old, heir, third)
    assert net.consume(heir, NEWS, "archive", subscription_name="s").texts == ["meanwhile"]


@pytest.mark.parametrize("home", ["old", "heir"])
@pytest.mark.parametrize("down", ["entry far", "far heir"])
def test_a_drain_waits_until_durable_subscribers_are_known_along_the_way_round(net, down, home):
    entry, old, heir, far = net.brokers("entry old heir far")
    for one, other in [(entry, old), (old, heir), (entry, far), (far, heir)]:
        one.link(other, duplex=True, ttl=3)
    net.start()
    mend = keep_apart(net, *down.split())
    net.settle()
    net.consume(old if home == "old" else heir, NEWS, "archive", subscription_name="s").connection.vanish()

    drain(net, old, "heir", 40)
    net.send(entry, NEWS, ["meanwhile"])
    assert "on heir only through this broker, and the link from" in causes(old)
    mend()
    net.settle(70)

    assert_drained(old, heir, entry)
    assert net.consume(heir, NEWS, "archive", subscription_name="s").texts == ["meanwhile"]


def test_a_way_round_that_leaves_the_topic_out_is_not_awaited_for_ever(net):
    entry, old, heir = net.brokers("entry old heir")
    entry.link(old, duplex=True, ttl=2)
    old.link(heir, duplex=True, ttl=2)
    entry.link(heir, duplex=True, ttl=2, dynamically_included=(queue("work"),))
    net.start()
    net.consume(heir, NEWS, "archive", subscription_name="s")

    drain(net, old, "heir")
    assert causes(old) == "entry reaches durable subscribers on heir only through this broker"
    net.settle(15)

    assert_drained(old, heir, entry)


@pytest.mark.parametrize("restarts", [False, True])
def test_copies_that_the_end_of_a_subscription_overtook_are_forgotten_with_the_drained_broker(net, restarts):
    old, heir, third = mesh(net, prefetch_size=1)
    net.consume(old, NEWS, "archive", subscription_name="s").connection.vanish()
    net.consume(heir, NEWS, "stayer", subscription_name="s").connection.vanish()
    old.kill()
    net.send(third, NEWS, numbered(200))
    third.kill()
    old.start()
    net.settle()
    Connection(old, "archive").unsubscribe("s")
    net.settle()
    third.start()
    net.settle(10)
    assert [name for name, _ in third.backlogs()] == ["relay news"]

    drain(net, old, "heir")
    if restarts:
        third.kill()
        third.start()
        net.settle()

    assert_drained(old, heir, third)
    assert third.backlogs() == []
    assert net.consume(heir, NEWS, "stayer", subscription_name="s").texts == numbered(200)


def test_what_a_leaf_keeps_for_subscribers_behind_its_drained_hub_arrives_when_the_drain_is_cancelled(net):
    leaf, old, heir, away = net.brokers("leaf old heir away")
    leaf.link(old, duplex=True, ttl=2)
    for node in (heir, away):
        old.link(node, duplex=True, ttl=2)
    net.start()
    archive = net.consume(heir, NEWS, "archive", subscription_name="s")
    away.kill()
    drain(net, old, "heir")
    net.send(leaf, NEWS, numbered(5))
    away.start()
    net.settle(15)
    assert_drained(old, leaf, heir, away)
    assert leaf.backlogs() == [("relay news", 5)]

    old.process.tell(state(old).cancel)
    net.settle(40)

    assert archive.texts == numbered(5)


def test_what_is_kept_for_an_absent_peer_goes_to_the_target_and_that_peer_is_named(net):
    old, heir, third = mesh(net)
    net.consume(third, NEWS, "archive", subscription_name="s")
    third.kill()
    net.send(old, NEWS, numbered(5))

    drain(net, old, "heir")

    assert (old.waiting(), heir.backlogs()) == (0, [("relay news", 5)])
    assert "third is away" in causes(old)
    third.start()
    net.settle(15)
    assert_drained(old, heir, third)
    assert net.consume(third, NEWS, "archive", subscription_name="s").texts == numbered(5)


def test_a_backlog_stays_if_the_target_has_no_other_way_to_its_subscribers(net):
    heir, old, far = net.chain("heir old far", ttl=2)
    net.consume(far, NEWS, "archive", subscription_name="s")
    far.kill()
    net.send(heir, NEWS, numbered(5))

    drain(net, old, "heir")

    assert "it has no other way to those subscribers" in causes(old)
    far.start()
    net.settle(15)
    assert_drained(old, heir, far)
    assert net.consume(far, NEWS, "archive", subscription_name="s").texts == numbered(5)


@pytest.mark.parametrize("returns", [True, False])
def test_messages_in_doubt_wait_for_their_peer_until_it_is_forgotten(net, returns):
    old, heir, third = mesh(net)
    net.consume(third, "work")
    net.silence(third, old)
    net.send(old, "work", numbered(3))
    third.kill()
    net.settle(10)
    drain(net, old, "heir")
    assert "a link to third is down, with 3 messages in doubt" in causes(old)

    if returns:
        third.start()
    for link in [] if returns else links(old):
        old.process.tell(lambda key=link.key: old.process.network.views.forget_peer(key))
    net.settle(15)

    assert_drained(old, heir)
    assert (heir.waiting(), third.waiting()) == (0 if returns else 3, 3)


@pytest.mark.parametrize("victim", ["old", "heir"])
@pytest.mark.parametrize("after_ms", range(30, 900, 120))
def test_a_drain_goes_on_after_a_power_loss_at_any_time(net, victim, after_ms):
    nodes = old, heir = net.brokers("old heir", pair=True)
    old.link(heir, duplex=True, prefetch_size=2)
    net.world.latency_ms = (10, 10)
    net.start()
    net.send(old, "work", numbered(20))
    drain(net, old, seconds=after_ms / 1000)
    node = next(each for each in nodes if each.name == victim)
    node.lose_power()
    node.fail_over()
    net.settle(25)

    assert_drained(old, heir)
    assert net.consume(heir, "work").texts == numbered(20)


def test_a_drained_broker_stays_so_after_a_restart_until_the_drain_is_cancelled(net):
    old, heir = mesh(net, "old heir")
    drain(net, old)
    old.kill()
    old.start()
    assert net.send(old, "work", ["refused"]).lost
    assert_drained(old, heir)

    old.process.tell(state(old).cancel)
    net.settle(35)
    old.kill()
    old.start()
    net.send(old, "work", ["served"])
    net.settle(35)
    assert net.consume(heir, "work").texts == ["served"]


def test_peers_that_have_stopped_send_again_when_the_drain_is_cancelled(net):
    old, heir, third = mesh(net)
    third.kill()
    drain(net, old, "heir")
    old.process.tell(state(old).cancel)
    consumer = net.consume(old, "work")
    net.send(heir, "work", ["back"])
    assert consumer.texts == ["back"]


def test_a_prepared_branch_is_named_and_can_be_finished(net):
    old, heir = net.chain("old heir")
    connection = Connection(old)
    connection.transact(BEGIN, XID)
    connection.send("work", "prepared", transaction_id=XID)
    connection.transact(END, XID)
    connection.transact(PREPARE, XID)
    connection.vanish()
    worker = net.consume(old, "other")

    drain(net, old, seconds=10)

    assert f"the XA branch {XID} is prepared" in causes(old)
    assert worker.connection.lost
    manager = Connection(old)
    net.settle()
    manager.transact(COMMIT_TWO_PHASE, XID)
    net.settle()
    assert_drained(old, heir)
    assert net.consume(heir, "work").texts == ["prepared"]


@pytest.mark.parametrize(("seconds", "kept"), [(3, ["late"]), (7, [])])
def test_an_open_transaction_has_five_seconds_to_commit(net, seconds, kept):
    old, heir = net.chain("old heir")
    connection = Connection(old)
    connection.transact(BEGIN, XID)
    connection.send("work", "late", transaction_id=XID)
    net.settle()
    drain(net, old, seconds=seconds)
    connection.transact(END, XID)
    connection.transact(COMMIT_ONE_PHASE, XID)
    net.settle()

    assert_drained(old, heir)
    assert net.consume(heir, "work").texts == kept


def test_a_producer_has_a_confirmation_for_exactly_what_was_stored(net):
    old, heir = net.chain("old heir")
    connection, confirmed = Connection(old), []
    for at, text in enumerate(numbered(200)):
        net.world.after(at, lambda text=text: connection.send("work", text, lambda: confirmed.append(text)))
    net.settle(0.1)
    drain(net, old)
    assert 0 < len(confirmed) < 200
    assert net.consume(heir, "work").texts == confirmed


def test_a_target_that_cannot_take_over_is_refused_with_the_reason(net):
    old, feeder, release, away, leaving, heir, far = net.brokers("old feeder release away leaving heir far")
    feeder.link(old)
    release.link(old, duplex=True)
    for node in (away, leaving, heir):
        old.link(node, duplex=True, ttl=2)
    heir.link(far, duplex=True)
    leaving.link(away, duplex=True)
    speak_version_1(net, release)
    away.kill()
    drain(net, leaving, "old")

    assert {name: drain(net, old, name, 0) for name in ("far", "feeder", "release", "away", "leaving")} == {
        "far": "far is not a peer: this broker has no link to it. The peers that can take over: heir",
        "feeder": "feeder cannot take over: its link only brings messages here."
        " Add a connector to it, or make its connector duplex",
        "release": "release cannot take over: it runs an older release. Upgrade it first",
        "away": "away cannot take over: its link is down",
        "leaving": "leaving cannot take over: it is being drained itself",
    }
    assert not state(old).is_draining()


@pytest.mark.parametrize(
    ("ways", "ttl", "cut_off"),
    [
        ("a=old old=b", 2, "a has no way to b"),
        ("a=old old=b", 1, "b has no way to a"),
        ("a=old old=b a=b", 1, ""),
        ("a=old old=b b>a", 1, ""),
        ("a=old old=b b>a", 2, "a has no way to b"),
        ("a=old old=b a=c c=b", 2, ""),
        ("a=old old=b a=c c=d d=b", 2, "has no way to"),
        ("a=old old=b a=c c=d d=b", -1, ""),
        ("old=a a=b", 2, ""),
    ],
)
def test_a_drain_that_would_split_the_network_is_known_beforehand(net, ways, ttl, cut_off):
    nodes = {node.name: node for node in net.brokers("old a b c d")}
    for way in ways.split():
        one, other = way.replace(">", "=").split("=")
        nodes[one].link(nodes[other], duplex="=" in way, ttl=ttl)
    net.start()
    said = []
    nodes["old"].process.tell(lambda: state(nodes["old"]).check("a", said.append))
    net.settle()

    assert cut_off in said[0] if cut_off else said == [""]


@pytest.mark.parametrize("repeats", [0, 2])
@pytest.mark.parametrize("stayers", [0, 1])
def test_a_scheduled_topic_message_that_a_link_brought_reaches_each_subscriber_once(net, stayers, repeats):
    old, heir = net.brokers("old heir")
    (entry,) = net.brokers("entry", scheduler_support=False)
    for one, other in [(entry, old), (entry, heir), (old, heir)]:
        one.link(other, duplex=True)
    net.start()
    net.consume(old, NEWS, "archive", subscription_name="s").connection.vanish()
    others = [net.consume(heir, NEWS) for _ in range(stayers)]
    net.send(entry, NEWS, ["tick"], AMQ_SCHEDULED_DELAY=30_000, AMQ_SCHEDULED_PERIOD=1000, AMQ_SCHEDULED_REPEAT=repeats)
    drain(net, old, "heir", 15)
    assert_drained(old, heir, entry)
    assert heir.backlogs() == [("scheduled", 1 + stayers)]
    net.settle(30)

    moved = net.consume(heir, NEWS, "archive", subscription_name="s")
    assert [each.texts for each in [moved, *others]] == [["tick"] * (1 + repeats)] * (1 + stayers)


def test_a_broker_with_no_peer_is_not_drained(net):
    (alone,) = net.chain("alone")
    assert drain(net, alone) == "No peer can take over (this broker has none)"


def test_one_way_links_will_do(net):
    feeder, old, heir = net.brokers("feeder old heir")
    feeder.link(old, statically_included=(queue("work"),))
    old.link(heir)
    net.start()
    net.send(feeder, "work", numbered(3))
    drain(net, old)
    assert_drained(old, feeder, heir)
    assert heir.waiting() == 3


def test_a_peer_of_the_release_must_be_forgotten_by_hand(net):
    old, heir, release = net.brokers("old heir release")
    old.link(heir, duplex=True)
    release.link(old, duplex=True)
    speak_version_1(net, release)
    net.send(old, "work", numbered(3))
    drain(net, old, seconds=10)
    assert "release is an ActiveMQ or an older release" in causes(old)

    (link,) = [each for each in links(old) if each.peer_name == "release"]
    old.process.tell(lambda: old.process.network.views.forget_peer(link.key))
    net.settle(40)
    assert_drained(old, heir)
    assert (heir.waiting(), state(old).peers.by_id()) == (3, {})


def test_a_broker_of_the_release_that_holds_up_a_subscription_is_named(net):
    old, heir, release = net.brokers("old heir release")
    old.link(heir, duplex=True, ttl=2)
    release.link(heir, duplex=True, ttl=2)
    speak_version_1(net, release)
    del release.process.network.queries.specialists["copies"]  # the release knows no such question
    net.consume(old, NEWS, "archive", subscription_name="s").connection.vanish()
    drain(net, old, seconds=10)
    net.send(release, NEWS, ["after"])

    assert "what 'release' may still have for it. That runs an older release" in causes(old)
    assert net.consume(heir, NEWS, "archive", subscription_name="s").texts == ["after"]


def test_a_named_target_that_is_full_is_waited_for(net):
    old, heir, third = mesh(net)
    net.send(old, "work", numbered(20, "x" * 2000))
    heir.volume.capacity_bytes = heir.volume.used_bytes()
    net.settle()
    drain(net, old, "heir", 20)
    assert "heir does not take queue://work" in causes(old)

    heir.volume.capacity_bytes = AMPLE_BYTES
    net.settle(10)
    assert_drained(old, heir, third)
    assert heir.waiting() == 20


def test_a_picked_target_that_is_full_gives_way_to_another(net):
    old, heir, third = mesh(net)
    net.send(old, "work", numbered(20, "x" * 2000))
    heir.volume.capacity_bytes = heir.volume.used_bytes()
    net.settle()
    drain(net, old, seconds=15)
    heir.volume.capacity_bytes = AMPLE_BYTES
    net.settle(10)
    assert_drained(old, heir, third)
    assert 0 < third.waiting() == 20 - heir.waiting()


def test_a_full_broker_can_be_drained(net):
    old, heir = net.chain("old heir")
    net.send(old, "work", numbered(20, "x" * 2000))
    net.send(old, "ticks", ["tick"], AMQ_SCHEDULED_DELAY=600_000)
    old.volume.capacity_bytes = old.volume.used_bytes()
    net.settle()
    drain(net, old)
    assert_drained(old, heir)
    assert heir.waiting() == 21


def test_two_brokers_that_pick_each_other_both_end_on_the_third(net):
    one, two, third = mesh(net, "a b c")
    net.send(one, "work", numbered(5, "a"))
    net.send(two, "work", numbered(5, "b"))
    drain(net, one, seconds=0)
    drain(net, two)
    assert_drained(one, two, third)
    assert_drained(two, one, third)
    assert sorted(finish(net.consume(third, "work"))) == numbered(5, "a") + numbered(5, "b")


@pytest.mark.parametrize(
    ("dials", "lacking", "cause"), [(0, "write", "not authorized"), (1, "read", "to read it here")]
)
def test_the_rights_of_the_links_user_hold(net, dials, lacking, cause):
    nodes = old, heir = net.brokers("old heir")
    caller, guard = nodes[dials], nodes[1 - dials]
    guard.settings = replace(guard.settings, plugins=rules(*{"read", "write", "admin"} - {lacking}))
    caller.link(guard, duplex=True, user="partner", password="pw")
    net.start()
    Connection(old, "", "clerk", "pw").send("work", "one")
    net.settle()
    drain(net, old)
    assert cause in causes(old)

    reload(net, guard, plugins=rules("read", "write", "admin"))
    assert_drained(old, heir)
    assert heir.waiting() == 1


def test_a_large_backlog_goes_in_bounded_turns(net):
    old, heir = net.brokers("old heir")
    old.tuning.turn_steps, old.tuning.turn_ms = 30, 1
    old.link(heir, duplex=True)
    net.start()
    net.send(old, "deep", numbered(600))
    net.send(old, ",".join(numbered(300, "wide.")), ["one"])
    sent_in_a_turn = set()
    drain(net, old, seconds=0)
    for _ in range(3000):
        net.world.run(1)
        sent_in_a_turn |= {len(pins) // 16 for pins in old.process.broker.storage.records(IN_DOUBT_KEY).values()}

    assert_drained(old, heir)
    assert 0 < max(sent_in_a_turn) <= 60
    assert heir.waiting() == 900


def test_a_discovered_link_outlasts_the_drained_brokers_place_in_dns(net):
    old, heir = net.brokers("old heir")
    found = NetworkConnector(name="mesh")
    heir.settings = replace(heir.settings, network_connectors=(found,))
    old.link(heir)
    net.start()

    def announce(alive):
        heir.process.tell(lambda: heir.process.network.discovered(found, Endpoint("old", 61616), alive))

    announce(True)
    net.consume(old, NEWS, "archive", subscription_name="s").connection.vanish()
    net.settle()
    drain(net, old, seconds=0.01)
    announce(False)
    net.send(heir, NEWS, numbered(5))
    net.settle(10)

    assert_drained(old, heir)
    assert heir.process.network.connectors.all == {}
    assert net.consume(heir, NEWS, "archive", subscription_name="s").texts == numbered(5)


def test_a_held_redelivery_follows_its_subscription(net):
    old, heir = net.chain("old heir")
    net.consume(old, NEWS, "archive", subscription_name="s").connection.vanish()
    other = net.consume(heir, NEWS)
    broker, message = old.process.broker, text_message("again")
    broker.identity.new_message(message, topic("news")).persistent = True
    old.process.tell(lambda: broker.scheduler.bring_back(message, 20_000, broker.subscriptions.durable["archive", "s"]))

    drain(net, old, seconds=25)

    assert_drained(old, heir)
    assert (net.consume(heir, NEWS, "archive", subscription_name="s").texts, other.texts) == (["again"], [])


@pytest.mark.parametrize(
    "command",
    [
        DrainNotice(9, 1),
        DefinitionAnswer(),
        Definition(9, queue("work")),
        Definition(NAMED_QUEUE, topic("news")),
        Definition(CLAIM, queue("work")),
        Definition(RETAINED, topic("news"), "", (RetainedCopy(),)),
    ],
    ids=["stage", "unasked answer", "kind", "topic as queue", "claim", "retained"],
)
def test_a_malformed_command_ends_only_its_link(net, command):
    one, other = net.chain("one other")
    (link,) = one.process.network.links
    one.process.tell(lambda: link.channel.write(command))
    net.settle()
    assert link.channel.closed
    net.send(one, "work", ["still"])
    assert net.consume(other, "work").texts == ["still"]


@pytest.mark.parametrize(("stayers", "repeats", "home"), [(0, 0, 2), (0, 2, 2), (1, 2, 2), (1, 2, 1)])
def test_a_scheduled_topic_message_reaches_a_subscriber_that_had_moved_on(net, stayers, repeats, home):
    nodes = old, heir, third = net.brokers("old heir third", network_wide_client_ids=True)
    (entry,) = net.brokers("entry", scheduler_support=False)
    for one, other in itertools.combinations([entry, *nodes], 2):
        one.link(other, duplex=True)
    net.start()
    net.consume(old, NEWS, "archive", subscription_name="s").connection.vanish()
    others = [net.consume(node, NEWS) for node in (heir, third) * stayers]
    net.send(entry, NEWS, ["tick"], AMQ_SCHEDULED_DELAY=50_000, AMQ_SCHEDULED_PERIOD=9000, AMQ_SCHEDULED_REPEAT=repeats)
    moved = net.consume(nodes[home], NEWS, "archive", subscription_name="s")
    net.settle(3)
    drain(net, old, "heir", 25)
    assert_drained(old, heir, third, entry)
    if home == 2:
        heir.kill()
        heir.start()
        others = others[1:]
    net.settle(5)
    net.send(entry, NEWS, ["live"])
    net.settle(110)

    assert [each.texts for each in [moved, *others]] == [["live"] + ["tick"] * (1 + repeats)] * (1 + len(others))
    assert not any(node.process.broker.subscriptions.left for node in (heir, third))
