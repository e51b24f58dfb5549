"""Takes topic messages to subscribers on other brokers.

The broker where a message enters fixes its targets, and each hop splits them by next hop, so that each target gets one
copy on any topology. What is for durable subscribers waits in a stored queue per target. The rest goes through a feed
per link, and ends with the link.
"""

from typing import Final

from waystation.core.destinations.queue_registry import QueueRegistry
from waystation.core.destinations.registry import Destinations
from waystation.core.destinations.topic import Relay
from waystation.core.destinations.virtual import VirtualDestinations
from waystation.core.queues.queue import Queue
from waystation.core.queues.records import PLAIN, QueueRecord
from waystation.core.queues.storage import Storage
from waystation.model.destination import DestinationName
from waystation.model.ids import BrokerId
from waystation.model.message import Message
from waystation.network.forwarding.copies import copied_to
from waystation.network.forwarding.durable_backlogs import IDLE_MS, DurableBacklogs, with_entry
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.stream import TO_SUBSCRIBERS, Stream
from waystation.network.routing.link_filter import MAX_HOPS
from waystation.network.routing.next_hop import NextHop
from waystation.network.routing.route import DURABLE, FORCED, STATIC, TEMPORARY, Route, is_claim
from waystation.network.routing.route_table import Demand, RouteTable
from waystation.network.routing.topic_targets import TopicTargets
from waystation.runtime.clock import Timer
from waystation.runtime.long_work import LongWork, Steps
from waystation.runtime.turn import Turn

_REMEMBERED_TOPICS: Final = 50_000
_ROUTES_PER_STEP: Final = 10


class _Split:
    """The copies of one message, each with its `cluster` field: those for backlogs, and those for feeds."""

    def __init__(self) -> None:
        self.kept: list[tuple[str, tuple[BrokerId, ...]]] = []
        self.passed: list[tuple[NextHop, tuple[BrokerId, ...]]] = []


class _TopicRoutes:
    """A topic's best routes and what follows from them. It is kept until they change."""

    def __init__(self, routes: list[tuple[Demand, NextHop, Route]]) -> None:
        self.routes = [each for each in routes if each[0].kind != TEMPORARY]
        self.selective = any(demand.selector is not None for demand, _, _ in self.routes)
        self.durable_count = len({route.origin for _, _, route in self.routes if route.is_durable()})
        self.usual: _Split | None = None
        """The split of every message from a client here, if no route has a selector."""
        self.next_hops: dict[str, tuple[NextHop, Route]] = {}
        self.flowing: set[str] = set()
        """The targets with durable subscribers whose backlog can move on."""
        for _, hop, route in self.routes:
            if not hop.is_up():
                continue
            best = self.next_hops.get(route.origin)
            if best is None or route.beats(best[1]):
                self.next_hops[route.origin] = (hop, route)
            if route.is_durable() and (not route.offline or (route.summary and route.key() not in hop.inherited)):
                self.flowing.add(route.origin)


class TopicForwarding(Relay):
    def __init__(
        self,
        turn: Turn,
        storage: Storage,
        destinations: Destinations,
        virtual: VirtualDestinations,
        queues: QueueRegistry,
        table: RouteTable,
        sending: dict[NextHop, Link],
    ) -> None:
        self._turn = turn
        self._work = LongWork(turn)
        self._storage = storage
        self._destinations = destinations
        self._virtual = virtual
        self._queues = queues
        self._sending = sending
        self._table = table
        self._routes: dict[bytes, _TopicRoutes] = {}
        self._feeds: dict[NextHop, dict[bytes, Stream]] = {}
        self._enqueued: dict[Stream, int] = {}
        """How many messages each feed had carried at the last check for idle ones."""
        self._idle_check = Timer(turn.clock, lambda: self._work.add(self._end_idle_feeds()))
        self.backlogs = DurableBacklogs(turn, storage, queues, table, sending)

    def on_demand(self, demand: Demand) -> None:
        pattern = demand.destination
        if pattern.is_wildcard:
            self._routes.clear()
        else:
            self._routes.pop(pattern.raw, None)
        if demand.kind in (DURABLE, FORCED):
            self.backlogs.reroute(pattern)

    def forget_routes(self) -> None:
        """Called when a link, its rights or the composite topics have changed."""
        self._routes.clear()

    def drop_feeds(self, hop: NextHop) -> None:
        self._work.add(self._end_feeds(list(self._feeds.pop(hop, {}).values())))

    def drop_forbidden_feeds(self, hop: NextHop) -> None:
        feeds = self._feeds.get(hop, {})
        for name, stream in list(feeds.items()):
            if not hop.may_send(stream.queue.destination):
                self._end_feed(feeds.pop(name))

    def drop_topic(self, topic: DestinationName) -> None:
        for feeds in self._feeds.values():
            if topic.raw in feeds and (topic.is_temporary or not feeds[topic.raw].queue.size):
                self._end_feed(feeds.pop(topic.raw))

    def link_count(self, destination: DestinationName) -> int:
        return len({hop for _, hop, _ in self._routes_of(destination).routes})

    def wants_advisory(self, topic: DestinationName) -> bool:
        return len(self._routes_of(topic).routes) > 0

    def leads_to_claim(self, shared_queue: DestinationName, topic: DestinationName) -> bool:
        claims = [each for each in self._table.index.filed_under(shared_queue) if is_claim(shared_queue, each.kind)]
        hops = {hop for each in claims for ways in each.origins.values() for hop in ways}
        return any(hop is not None and hop.may_send(topic) for hop in hops)

    def stored_copies(self, message: Message) -> int:
        return self._routes_of(message.destination).durable_count if message.persistent else 0

    def no_space_to_pass_on(self, message: Message, backlog_count: int) -> str | None:
        """Why a message for other brokers has no room here, if it is to wait in this many backlogs."""
        if backlog_count and message.persistent and not self._storage.can_store(message, backlog_count):
            return "the store is full (storeUsage, or the disk)"
        return self.no_space_reason(message)

    def no_space_reason(self, message: Message) -> str | None:
        target = self._destinations.find(message.destination)
        if not (self._storage.store.full or self._storage.spool.full or target is None or target.policy.memory_only):
            return None  # the usual case, without a look at each backlog
        queues = self.backlogs.of(message.destination)
        queues += [
            feeds[message.destination.raw].queue for feeds in self._feeds.values() if message.destination.raw in feeds
        ]
        for queue in queues:
            reason = queue.no_space_reason(message)
            if reason is not None:
                return reason
        return None

    def forward(self, message: Message) -> None:
        known = self._routes_of(message.destination)
        if not known.routes:
            return
        message.entered_ms = 0  # even if a link has brought its original, it enters this topic here and now
        if known.selective or len(message.broker_path) > 0:
            self.spread(message, TopicTargets())
            return
        if known.usual is None:
            known.usual = self._choose(known, message, TopicTargets())
        self._send(known.usual, message)

    def spread(self, message: Message, before: TopicTargets) -> None:
        """Picks the targets of a message that enters the network here, or whose sender left that to this broker."""
        self._send(self._choose(self._routes_of(message.destination), message, before), message)

    def pass_on(self, message: Message, targets: TopicTargets, origins: list[str], durable: bool) -> None:
        split = _Split()
        if durable:
            split.kept = [(origin, targets.to_cluster([origin])) for origin in origins]
        elif len(message.broker_path) < MAX_HOPS:
            split.passed = _by_next_hop(self._routes_of(message.destination), targets, origins)
        self._send(split, message)

    def _choose(self, known: _TopicRoutes, message: Message, before: TopicTargets) -> _Split:
        targets = before.for_subscribers(before.durable, before.non_durable)
        targets.brokers = {}
        self._turn.spend(len(known.routes) // _ROUTES_PER_STEP, 0)
        targets.copied_to = tuple(dict.fromkeys(before.copied_to + copied_to(self._virtual, message.destination)))
        durable: set[str] = set()
        plain: set[str] = set()
        asked: Demand | None = None
        wanted = False
        for demand, _, route in known.routes:
            if demand is not asked:
                asked = demand
                wanted = demand.kind in (STATIC, FORCED) or (
                    before.durable if demand.kind == DURABLE else before.non_durable
                )
                wanted = wanted and (demand.selector is None or demand.selector.matches(message))
            if not wanted or route.origin in before.served or not _is_within_reach(demand, route, message):
                continue
            targets.brokers[route.origin] = route.open or targets.brokers.get(route.origin, False)
            targets.audited = targets.audited or (route.open and not route.summary)
            (durable if route.is_durable() else plain).add(route.origin)
        targets.audited = targets.audited or sum(targets.brokers.values()) > 1
        return _share_out(known, targets, durable, plain)

    def _send(self, split: _Split, message: Message) -> None:
        self._turn.spend(len(split.kept) + len(split.passed), 0)
        for origin, cluster in split.kept:
            kept = _addressed(message, with_entry(message, cluster, True))
            kept.broker_in_time = self._turn.clock.now_ms - message.waited_ms  # when it entered the network
            self.backlogs.keep(origin, kept)
        for hop, cluster in split.passed:
            link = self._sending.get(hop)
            if link is not None:
                self._feed(hop, link, _addressed(message, with_entry(message, cluster, False)))

    def _feed(self, hop: NextHop, link: Link, message: Message) -> None:
        topic = message.destination
        feeds = self._feeds.setdefault(hop, {})
        stream = feeds.get(topic.raw)
        if stream is None:
            queue = self._queues.new_transient(QueueRecord(PLAIN, topic))
            stream = feeds[topic.raw] = Stream(link, queue, None, TO_SUBSCRIBERS)
            stream.serve()
            self._idle_check.set(IDLE_MS)
        queue = stream.queue
        queue.enqueue(message)
        if queue.ready and _is_past_limit(queue, link.link_filter.prefetch_size):
            oldest = queue.backlog.oldest_ready()
            assert oldest is not None
            queue.counters.discarded += 1
            queue.remove(oldest)

    def _end_idle_feeds(self) -> Steps:
        before, self._enqueued = self._enqueued, {}
        for hop, feeds in list(self._feeds.items()):
            for name in list(feeds):
                yield
                stream = feeds.get(name)
                if stream is None or self._feeds.get(hop) is not feeds:
                    continue
                enqueued = int(stream.queue.counters.enqueued)
                if stream.queue.size or before.get(stream) != enqueued:
                    self._enqueued[stream] = enqueued
                    self._idle_check.set(IDLE_MS)
                else:
                    self._end_feed(feeds.pop(name))

    def _end_feeds(self, streams: list[Stream]) -> Steps:
        for stream in streams:
            self._end_feed(stream)
            yield

    def _end_feed(self, stream: Stream) -> None:
        target = self._destinations.find(stream.queue.destination)
        if target is not None:
            target.counters.add_deliveries(stream.queue.counters)
        stream.queue.delete()
        stream.retire()

    def _routes_of(self, topic: DestinationName) -> _TopicRoutes:
        known = self._routes.get(topic.raw)
        if known is None:
            if len(self._routes) >= _REMEMBERED_TOPICS:
                self._routes.clear()
            known = self._routes[topic.raw] = _TopicRoutes(self._table.best_routes(topic))
        return known


def _is_within_reach(demand: Demand, best: Route, message: Message) -> bool:
    """Whether a route's TTL admits the message. For a durable subscriber a short route that is down counts too."""
    if best.admits(message.broker_path):
        return True
    ways = demand.origins[best.origin] if best.is_durable() else {}
    return any(
        hop is not None
        and route.admits(message.broker_path)
        and route.carries(message.destination)
        and hop.may_send(message.destination)
        for hop, route in ways.items()
    )


def _share_out(known: _TopicRoutes, targets: TopicTargets, durable: set[str], plain: set[str]) -> _Split:
    """Gives each target a backlog or a feed, one only so that order holds, but both while its backlog cannot move."""
    split = _Split()
    passed: list[str] = []
    ahead: list[str] = []
    for origin in targets.brokers:
        if origin in known.flowing or origin not in plain:
            split.kept.append((origin, targets.to_cluster([origin])))
        elif origin not in durable:
            passed.append(origin)
        else:
            if targets.durable:
                split.kept.append((origin, targets.for_subscribers(True, False).to_cluster([origin])))
            if targets.non_durable:
                ahead.append(origin)
    split.passed = _by_next_hop(known, targets, passed)
    if ahead:
        split.passed += _by_next_hop(known, targets.for_subscribers(False, True), ahead)
    return split


def _by_next_hop(
    known: _TopicRoutes, targets: TopicTargets, origins: list[str]
) -> list[tuple[NextHop, tuple[BrokerId, ...]]]:
    shares: dict[NextHop, list[str]] = {}
    for origin in origins:
        if origin in known.next_hops:
            shares.setdefault(known.next_hops[origin][0], []).append(origin)
    return [(hop, targets.to_cluster(share)) for hop, share in shares.items()]


def _addressed(message: Message, cluster: tuple[BrokerId, ...]) -> Message:
    copy = message.copy()
    copy.cluster = cluster
    copy.redelivery_counter = 0 if len(message.broker_path) == 0 else copy.redelivery_counter
    return copy


def _is_past_limit(queue: Queue, prefetch: int) -> bool:
    """Whether a feed is past the topic's `pendingMessageLimitStrategy`, which applies as to a slow subscriber."""
    multiplier, limit = queue.policy.pending_limit_multiplier, queue.policy.pending_limit
    if multiplier is not None:
        limit = int(multiplier * prefetch)
    return limit is not None and limit >= 0 and queue.ready > limit + prefetch
