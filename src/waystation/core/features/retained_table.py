"""The last retained message of each topic, or the fact that it was cleared, with the version that orders them.

The messages lie in stored queues, so they survive a restart and their bodies need no memory. A version travels in the
`arrival` header, which ActiveMQ leaves unused. A cleared topic keeps an empty message, because another broker may still
hold an older one.
"""

import bisect
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice
from typing import Final

from waystation.core.destinations.queue_registry import QueueRegistry
from waystation.core.intake.retain_mark import has_body
from waystation.core.queues.message_ref import MessageRef
from waystation.core.queues.queue import Queue
from waystation.core.queues.records import QueueRecord
from waystation.core.queues.storage import PATCH_ALLOWANCE_BYTES, Storage
from waystation.model.destination import NOWHERE, TOPIC, DestinationName
from waystation.model.destination_map import DestinationMap
from waystation.model.message import Message
from waystation.model.topic_escapes import escaped
from waystation.runtime.clock import Clock, Timer
from waystation.runtime.long_work import Steps

MAX_TOPICS: Final = 1_000_000
"""That have a retained message."""
MAX_CLEARED: Final = 100_000
"""Topics that are remembered as cleared. Past it, the oldest is forgotten."""
MAX_VERSION: Final = 1 << 62
MAX_REACH: Final = 255
CLEARED: Final = 1 << 32
"""The checksum of a cleared topic. It is above any message's, so a clearing wins a tie."""

_OLDEST_CANDIDATES: Final = 32
"""The oldest clearing is looked for among this many that came first."""
ROLE: Final = "retained"
_MQTT_QOS: Final = "ActiveMQ.MQTT.QoS"


class Revision:
    """One state of one topic, and how far from its publisher this broker is."""

    def __init__(self, topic: DestinationName, version: int, checksum: int, hops: int, reach: int) -> None:
        self.topic = topic
        self.version = version
        """Microseconds since 1970 at the publisher's broker, and above every version that it knew for the topic."""
        self.checksum = checksum
        """Of the message's id. It decides between two messages of one version."""
        self.hops = hops
        """The links that it has crossed."""
        self.reach = reach
        """How many more links it may cross, by the `consumerTTL` of those behind it."""
        self.ref: MessageRef | None = None
        self.change = 0
        """Its place in the order in which this broker's table changed."""
        self.ahead_of_live_copy = False
        """Every retroactive subscription has had it flagged as retained, so it need not have the live copy."""

    def is_cleared(self) -> bool:
        return self.checksum == CLEARED

    def beats(self, other: "Revision | None") -> bool:
        return other is None or (self.version, self.checksum) > (other.version, other.checksum)

    def is_same(self, other: "Revision") -> bool:
        return (self.version, self.checksum) == (other.version, other.checksum)


class RetainedTable:
    def __init__(self, clock: Clock, storage: Storage, queues: QueueRegistry) -> None:
        self._clock = clock
        self._storage = storage
        self._registry = queues
        self.max_topics = MAX_TOPICS
        self.max_cleared = MAX_CLEARED
        self._queues: dict[tuple[int, int], Queue] = {}
        """By the hops and the reach of their messages, which the queue's record stores."""
        self._revisions: dict[DestinationName, Revision] = {}
        self._topics: DestinationMap[DestinationName] = DestinationMap()
        self._cleared: OrderedDict[Revision, None] = OrderedDict()
        self._forgotten_version = 0
        self._changes: list[Revision] = []
        self.last_change = 0
        self.waiting: dict[Timer, int] = {}
        """Timers to set at the next change, each with its delay."""

    def restore(self) -> None:
        for queue in self._registry.with_role(ROLE):
            record = queue.record
            versioned = "reach" in record.details
            hops, reach = record.number("hops"), record.number("reach") if versioned else MAX_REACH
            if versioned:
                self._queues[hops, reach] = queue
            for ref in queue.backlog.walk():
                message = self._storage.load(ref)
                topic = message.destination
                if not record.number("escaped") and _MQTT_QOS in message.properties():
                    topic = DestinationName(TOPIC, escaped(topic.name))  # an early store has MQTT's names as they came
                version = message.arrival if versioned else max(int(message.broker_in_time) * 1000, 1)
                revision = Revision(topic, version, checksum_of(message), hops, reach)
                revision.ref = ref
                if revision.beats(self._revisions.get(topic)):
                    self._remove(topic)
                    self._add(revision)
                else:
                    queue.remove(ref)

    # Reading.

    def find(self, topic: DestinationName) -> Revision | None:
        """The topic's revision. A message that has expired becomes a clearing, so that no older one takes its place."""
        held = self._revisions.get(topic)
        if held is not None and held.ref is not None and 0 < held.ref.expiration <= self._clock.now_ms:
            self.put(Revision(topic, held.version, CLEARED, held.hops, held.reach), None)
            return self._revisions.get(topic)
        return held

    def matching(self, pattern: DestinationName) -> list[Revision]:
        """The revisions that have a message, under a name, a wildcard or a composite."""
        topics = dict.fromkeys([topic for part in pattern.parts() for topic in self._topics.overlapping(part)])
        found = [self.find(topic) for topic in topics]
        return [each for each in found if each is not None and not each.is_cleared()]

    def topics_under(self, pattern: DestinationName) -> Iterator[list[DestinationName]]:
        """The topics that have a message, a few at a time. Members of a composite may find the same one."""
        return self._topics.in_batches(pattern)

    def load(self, revision: Revision) -> Message:
        """The message, which is persistent only while the store has room for a copy."""
        assert revision.ref is not None
        message = self._storage.load(revision.ref)
        message.destination = revision.topic
        if message.persistent and not self.can_store(message.size()):
            message = message.copy()
            message.persistent = False
        return message

    def changes_after(self, change: int, limit: int) -> list[Revision]:
        """The revisions that came after this change, oldest first. Some may have been replaced since."""
        start = bisect.bisect_right(self._changes, change, key=_change_of)
        return self._changes[start : start + limit]

    def count_after(self, change: int) -> int:
        """How many revisions `changes_after` has, or at most how many topics."""
        later = len(self._changes) - bisect.bisect_right(self._changes, change, key=_change_of)
        return min(later, len(self._revisions))

    def is_news(self, revision: Revision) -> bool:
        """Whether another broker's revision should replace what is here."""
        held = self.find(revision.topic)
        if held is None and revision.is_cleared():
            return revision.version > self._forgotten_version  # or brokers would pass forgotten ones around
        return revision.beats(held)

    def can_store(self, size_bytes: int) -> bool:
        store = self._storage.store
        return not store.full and store.fits(store.cost(1, size_bytes + PATCH_ALLOWANCE_BYTES))

    def has_place(self, topic: DestinationName) -> bool:
        """Whether a message on this topic stays within `max_topics`."""
        held = self._revisions.get(topic)
        count = len(self._revisions) - len(self._cleared)
        return count < self.max_topics or (held is not None and not held.is_cleared())

    # Changing.

    def put(self, revision: Revision, message: Message | None, was_given_room: bool = False) -> None:
        """Replaces the topic's revision, and keeps `message`.

        One that was given room is stored whatever has happened since, because its sender is told so. With a full store,
        any other lasts only until a restart.
        """
        self._remove(revision.topic)
        message = message or Message()
        message.destination, message.arrival, message.transaction_id = revision.topic, revision.version, None
        message.persistent = was_given_room or self._storage.can_store(message)
        queue = self._queue_for(revision)
        has_place = revision.is_cleared() or self.has_place(revision.topic)
        if was_given_room or (has_place and queue.no_space_reason(message) is None):
            revision.ref = queue.enqueue(message)
        elif not revision.is_cleared():
            # MQTT lets a broker discard a retained message of QoS 0, but the one before it must still go.
            revision.version, revision.checksum = max(revision.version - 1, 1), CLEARED
        self._add(revision)
        if len(self._cleared) > self.max_cleared:
            self._forget_oldest_cleared()

    def shorten_path(self, held: Revision, hops: int, reach: int) -> None:
        """Notes that the revision has also come by this way, if it may then travel further."""
        if hops >= held.hops and reach <= held.reach:
            return
        nearer = Revision(held.topic, held.version, held.checksum, min(hops, held.hops), max(reach, held.reach))
        nearer.ahead_of_live_copy = held.ahead_of_live_copy
        if held.ref is not None and held.ref.queue.is_at_hand(held.ref) and self.can_store(held.ref.size):
            self.put(nearer, self.load(held).copy(), not held.is_cleared())
        else:
            nearer.ref, held.ref = held.ref, None
            self._remove(held.topic)
            self._add(nearer)

    def clear(self) -> Steps:
        """Forgets every topic here, which is no news to other brokers."""
        for topic in list(self._revisions):
            self._remove(topic)
            yield

    def _queue_for(self, revision: Revision) -> Queue:
        key = revision.hops, revision.reach
        if key not in self._queues:
            details: dict[str, object] = {"escaped": 1, "hops": revision.hops, "reach": revision.reach}
            self._queues[key] = self._registry.new_stored(QueueRecord(ROLE, NOWHERE, details))
        return self._queues[key]

    def _add(self, revision: Revision) -> None:
        self._revisions[revision.topic] = revision
        if revision.is_cleared():
            self._cleared[revision] = None
        else:
            self._topics.add(revision.topic, revision.topic)
        self.last_change = revision.change = self.last_change + 1
        self._changes.append(revision)
        if len(self._changes) > 2 * len(self._revisions) + 100:
            self._changes = list(self._revisions.values())  # in the order of their changes too
        for timer, delay_ms in self.waiting.items():
            timer.set(delay_ms)
        self.waiting.clear()

    def _remove(self, topic: DestinationName) -> None:
        held = self._revisions.pop(topic, None)
        if held is None:
            return
        self._cleared.pop(held, None)
        self._topics.remove(topic, topic)
        if held.ref is not None:
            held.ref.queue.remove(held.ref)
            held.ref = None

    def _forget_oldest_cleared(self) -> None:
        revision = min(islice(self._cleared, _OLDEST_CANDIDATES), key=_version_of)
        self._forgotten_version = max(self._forgotten_version, revision.version)
        self._remove(revision.topic)


def checksum_of(message: Message) -> int:
    if not has_body(message):
        return CLEARED
    return zlib.crc32(message.message_id.producer.raw + b"%d" % message.message_id.sequence)


def _change_of(revision: Revision) -> int:
    return revision.change


def _version_of(revision: Revision) -> int:
    return revision.version
