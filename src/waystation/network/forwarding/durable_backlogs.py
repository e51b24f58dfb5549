"""Topic messages on their way to durable subscribers elsewhere: one stored queue per topic and target broker."""

import logging
from typing import Final

from waystation.core.destinations.queue_registry import QueueRegistry
from waystation.core.queues.message_ref import MessageRef
from waystation.core.queues.queue import Queue
from waystation.core.queues.records import QueueRecord
from waystation.core.queues.storage import Storage
from waystation.model.destination import DestinationName
from waystation.model.destination_map import DestinationMap
from waystation.model.ids import BrokerId
from waystation.model.message import Message
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.stream import TO_DURABLE, Stream
from waystation.network.routing.changes import ChangeFollower
from waystation.network.routing.next_hop import NextHop
from waystation.network.routing.route import Route
from waystation.network.routing.route_table import RouteTable
from waystation.runtime.clock import Timer
from waystation.runtime.log_fields import about
from waystation.runtime.long_work import LongWork, Steps
from waystation.runtime.turn import Turn

log: Final = logging.getLogger("waystation.network")

ROLE: Final = "relay"

INHERITANCE_MS: Final = 300_000
"""How long messages are kept for a subscription that has no route, as when a rebuilt peer has yet to hear of it."""

IDLE_MS: Final = 60_000
"""An empty queue for a topic is deleted after this long, since under a wildcard topics can come and go without end."""

_REVIEW_MS: Final = 10_000
_FIRST_WARNING: Final = 1000
"""The size at which a backlog with no link is logged. It is logged again whenever it has doubled."""

_WAITED: Final = "!+"
"""Starts the last word of a message's `cluster`. Version 1 of the native dialect reads it as a served broker."""
_ENTERED: Final = "!@"
"""Starts the word before that one, if `brokerInTime` leaves out the time on an earlier link."""
_LEAST_WAIT_MS: Final = 20


class _BacklogStream(Stream):
    """Tells the peer how long each message has waited, so that no two brokers' clocks need be compared."""

    def take(self, ref: MessageRef, message: Message) -> None:
        waited_ms = self.turn.clock.now_ms - message.broker_in_time
        if waited_ms >= _LEAST_WAIT_MS:
            message = message.copy()
            message.cluster = (*message.cluster, BrokerId(f"{_WAITED}{waited_ms}"))
        self.send(ref, message, False)


def with_entry(message: Message, cluster: tuple[BrokerId, ...], is_kept: bool) -> tuple[BrokerId, ...]:
    """The `cluster` of a message that is passed on, with its time of entry. A feed adds that only after a slow link."""
    slack_ms = 0 if is_kept else _LEAST_WAIT_MS
    if 0 < message.entered_ms < message.broker_in_time - message.waited_ms - slack_ms:
        return (*cluster, BrokerId(f"{_ENTERED}{message.entered_ms}"))
    return cluster


def note_wait(message: Message) -> None:
    """Takes the words that tell its age off a message that has come over a link. The link counts as 1 ms."""
    message.entered_ms = message.broker_in_time
    if not message.destination.is_queue:
        message.waited_ms = message.waited_ms or 1
    if message.cluster:
        message.waited_ms = _take_number(message, _WAITED) or message.waited_ms
        message.entered_ms = _take_number(message, _ENTERED) or message.entered_ms


def _take_number(message: Message, prefix: str) -> int:
    if not (message.cluster and message.cluster[-1].value.startswith(prefix)):
        return 0
    digits = message.cluster[-1].value.removeprefix(prefix)
    message.cluster = message.cluster[:-1]
    return int(digits) if digits.isdecimal() and len(digits) < 16 else 0


class DurableBacklog:
    def __init__(self, queue: Queue, ticks_ms: int) -> None:
        self.queue = queue
        self.stream: Stream | None = None
        self.unwanted_since_ms: int | None = None
        self.used_ms = ticks_ms
        self.warning_size = _FIRST_WARNING

    def target(self) -> str:
        return self.queue.record.text("target")


class DurableBacklogs:
    def __init__(
        self, turn: Turn, storage: Storage, queues: QueueRegistry, table: RouteTable, sending: dict[NextHop, Link]
    ) -> None:
        self._storage = storage
        self._turn = turn
        self._queues = queues
        self._sending = sending
        self._table = table
        self.all: dict[DurableBacklog, None] = {}
        self._by_target: dict[tuple[bytes, str], DurableBacklog] = {}
        self._index: DestinationMap[DurableBacklog] = DestinationMap()
        self._changed: ChangeFollower[DestinationName] = ChangeFollower(turn, self._follow_changes)
        self._work = LongWork(turn)
        self._review = Timer(turn.clock, lambda: self._work.add(self._review_all()))
        for queue in queues.with_role(ROLE):
            self._add(queue)

    def of(self, topic: DestinationName) -> list[Queue]:
        return [backlog.queue for backlog in self.overlapping(topic)]

    def overlapping(self, pattern: DestinationName) -> list[DurableBacklog]:
        return self._index.overlapping(pattern)

    def keep(self, target: str, message: Message) -> None:
        backlog = self._by_target.get((message.destination.raw, target))
        if backlog is None:
            if not (message.persistent or self._storage.admits_record(len(message.destination.raw) + len(target))):
                return  # the disk is full, and only a persistent message has been checked for room
            backlog = self._add(self._queues.new_stored(QueueRecord(ROLE, message.destination, {"target": target})))
        backlog.used_ms = int(self._turn.clock.ticks_ms)
        backlog.queue.enqueue(message)

    def reroute(self, pattern: DestinationName) -> None:
        if self.all:
            self._changed.note(pattern)

    def readdress(self, old: str, new: str) -> None:
        """Gives one target's backlogs to another. The messages need no change, since a stream names its target."""
        for backlog in self.all:
            if backlog.target() == old:
                topic = backlog.queue.destination
                self._by_target.pop((topic.raw, old), None)
                self._by_target.setdefault((topic.raw, new), backlog)
                backlog.queue.record.details["target"] = new
                backlog.queue.save()
                self._changed.note(topic)

    def _add(self, queue: Queue) -> DurableBacklog:
        backlog = DurableBacklog(queue, int(self._turn.clock.ticks_ms))
        self.all[backlog] = None
        self._by_target[queue.destination.raw, backlog.target()] = backlog
        self._index.add(queue.destination, backlog)
        self._changed.note(queue.destination)
        self._review.set(_REVIEW_MS)
        return backlog

    def _follow_changes(self, patterns: list[DestinationName]) -> Steps:
        for pattern in patterns:
            topic: DestinationName | None = None
            ways: dict[str, tuple[NextHop, Route]] = {}  # a change meanwhile puts the topic in the next batch
            for batch in self._index.in_batches(pattern):
                for backlog in batch:
                    if backlog.queue.destination != topic:
                        topic, ways = backlog.queue.destination, self._ways(backlog.queue.destination)
                    if backlog in self.all:
                        self._follow(backlog, ways.get(backlog.target()))
                    yield
                yield

    def _ways(self, topic: DestinationName) -> dict[str, tuple[NextHop, Route]]:
        """The best route to each target. A peer with durable demand behind it counts too, as it does for a leaf."""
        routes = [(hop, route) for _, hop, route in self._table.best_routes(topic) if route.is_durable()]
        self._turn.spend(len(routes) // 10, 0)
        ways: dict[str, tuple[NextHop, Route]] = {}
        for hop, route in routes:
            if route.origin not in ways or route.beats(ways[route.origin][1]):
                ways[route.origin] = (hop, route)
        for hop, route in routes:
            ways.setdefault(hop.peer, (hop, route))
        return ways

    def _follow(self, backlog: DurableBacklog, way: tuple[NextHop, Route] | None) -> None:
        link = None if way is None or way[1].key() in way[0].inherited else self._sending.get(way[0])
        if way is not None:
            backlog.unwanted_since_ms = None
        elif backlog.unwanted_since_ms is None:
            backlog.unwanted_since_ms = int(self._turn.clock.ticks_ms)
        if backlog.stream is not None and (backlog.stream.link is not link or backlog.stream.subscription is None):
            backlog.stream.retire()
            backlog.stream = None
        if link is not None and backlog.stream is None:
            known = link.streams.get((backlog.queue, "", TO_DURABLE))
            backlog.stream = _BacklogStream(link, backlog.queue, None, TO_DURABLE) if known is None else known
            backlog.stream.serve()

    def _review_all(self) -> Steps:
        for backlog in list(self.all):
            if not self._stays(backlog):
                self._remove(backlog)
            elif backlog.stream is not None:
                backlog.warning_size = _FIRST_WARNING
            elif backlog.queue.size >= backlog.warning_size:
                self._warn(backlog)
            yield
        if self.all:
            self._review.set(_REVIEW_MS)

    def _warn(self, backlog: DurableBacklog) -> None:
        queue = backlog.queue
        backlog.warning_size = 2 * int(queue.size)
        way = self._ways(queue.destination).get(backlog.target())
        if way is not None:
            log.warning(
                "%d messages of %r are kept for durable subscribers behind %s, which is away."
                " If it is gone for good, forget that peer in the console",
                queue.size,
                str(queue.destination),
                way[0],
                extra=about(queue.destination),
            )

    def _stays(self, backlog: DurableBacklog) -> bool:
        """False for one that is idle, or has long had no route. Until then a route may come by another path."""
        ticks_ms, since_ms, queue = int(self._turn.clock.ticks_ms), backlog.unwanted_since_ms, backlog.queue
        if since_ms is None:
            return queue.size > 0 or ticks_ms - backlog.used_ms < IDLE_MS
        return queue.size > 0 and ticks_ms - since_ms < INHERITANCE_MS

    def _remove(self, backlog: DurableBacklog) -> None:
        queue = backlog.queue
        if queue.size:
            log.info(
                "dropping %d messages of %r: their subscriptions have ended",
                queue.size,
                str(queue.destination),
                extra=about(queue.destination),
            )
        del self.all[backlog]
        if self._by_target.get((queue.destination.raw, backlog.target())) is backlog:
            del self._by_target[queue.destination.raw, backlog.target()]
        self._index.remove(queue.destination, backlog)
        queue.delete()
        if backlog.stream is not None:
            backlog.stream.retire()
