"""Retained messages: the last one so marked on each topic, which every new retroactive subscriber is given.

This is ActiveMQ's RetainedMessageSubscriptionRecoveryPolicy, which every topic has. In a network a retained message can
reach a broker twice: as the *live copy* that its subscribers draw, and as the *replica* that every broker in reach is
sent. Both carry its version, and whichever comes first is kept. A retroactive subscriber gets one of them:

- When the live copy is first, those who are subscribed have it, and the replica is not fetched.
- When the replica is first, those who are subscribed wait LIVE_COPY_WAIT_MS for the live copy, which keeps its place
  among the topic's other messages. If none comes they get the replica, flagged, and are spared a live copy after that.
"""

import logging
from collections import OrderedDict
from typing import Final

from waystation.core.clients.consumer import Consumer
from waystation.core.clients.observer import Observer
from waystation.core.clients.request_work import RequestWork
from waystation.core.destinations.policies import Policies
from waystation.core.destinations.subscriptions import Subscriptions
from waystation.core.destinations.topic import CatchUp, TopicSubscription, is_for_one_client
from waystation.core.destinations.virtual import readdress
from waystation.core.features.retained_table import MAX_REACH, MAX_VERSION, RetainedTable, Revision, checksum_of
from waystation.core.intake.access import READ, Access
from waystation.core.intake.intake import Intake
from waystation.core.intake.interceptor import Interceptor
from waystation.core.intake.origin import LINK, RESTORE, Origin
from waystation.core.intake.retain_mark import RETAIN, is_marked, stored_retained_copies
from waystation.model.destination import QUEUE, TOPIC, DestinationName
from waystation.model.destination_map import DestinationMap
from waystation.model.errors import NoSpaceError
from waystation.model.message import Message
from waystation.model.settings.access import User
from waystation.runtime.clock import Clock, Timer
from waystation.runtime.log_fields import about
from waystation.runtime.log_limiter import LogLimiter
from waystation.runtime.long_work import Steps

log: Final = logging.getLogger("waystation.core")

RETAINED: Final = "ActiveMQ.Retained"
"""On the copy that a new subscriber gets."""
LIVE_COPY_WAIT_MS: Final = 1000

_WAITS_ENDED_AT_ONCE: Final = 200
_RETROACTIVE: Final = "retroactive"
"""In the record of a subscription's queue, so that a durable one is still retroactive while its consumer is away."""


class _QueueReader:
    """A consumer that reads the topics under `pattern` from the queues that have their names after `prefix`."""

    def __init__(self, consumer: Consumer, pattern: DestinationName, prefix: str, since_ms: int) -> None:
        self.consumer = consumer
        self.pattern = pattern
        self.prefix = prefix
        self.since_ms = since_ms


class _QueueOffer:
    """How far the retained messages have been given to the queues of one reader."""

    def __init__(self, reader: _QueueReader, last_change: int) -> None:
        self.reader = reader
        self.last_change = last_change
        """What is retained after this change reaches the queues as it comes."""
        self.done: set[DestinationName] = set()


class Retained(Interceptor):
    def __init__(
        self,
        clock: Clock,
        table: RetainedTable,
        intake: Intake,
        subscriptions: Subscriptions,
        access: Access,
        policies: Policies,
    ) -> None:
        self.table = table
        self._clock = clock
        self._intake = intake
        self._subscriptions = subscriptions
        self._access = access
        self._policies = policies
        self._origin = Origin(RESTORE)
        self._queue_readers: dict[Consumer, _QueueReader] = {}
        self._queue_readers_by_topic: DestinationMap[_QueueReader] = DestinationMap()
        self._queue_offers = _QueueOffers(self, intake)
        self._awaited: OrderedDict[DestinationName, int] = OrderedDict()
        """The topics whose replica waits for its live copy, and until when, soonest first."""
        self._wait = Timer(clock, self._end_waits)
        self._warnings = LogLimiter(clock, 60_000, lines=10)

    # Messages in.

    def before_send(self, origin: Origin, message: Message) -> None:
        """Refuses a persistent message that could not be retained, since it would be confirmed."""
        if not stored_retained_copies(message):
            return
        if not all(self.table.has_place(topic) for topic in message.destination.parts()):
            raise NoSpaceError(f"There is no room for a retained message: {self.table.max_topics} topics have one")
        # Where a subscription has no room either, flow control holds the message until there is some.
        is_full = not self.table.can_store(message.size())
        if is_full and not self._intake.room.queued_copies(message, self._intake.plan(origin, message)):
            raise NoSpaceError("There is no room for a retained message: the store is full")

    def on_accepted(self, origin: Origin, message: Message) -> None:
        if is_marked(message):
            self._retain(message)
        elif message.arrival and origin.kind == LINK:
            self._on_live_copy(message)
        elif message.arrival:
            message.arrival = 0  # a client sends a message that it has received, or writes the header itself

    def _retain(self, message: Message) -> None:
        was_given_room = stored_retained_copies(message) > 0
        message.set_properties({}, (RETAIN,))
        topics = [topic for topic in message.destination.parts() if topic.kind == TOPIC]
        known = [held.version + 1 for held in [self.table.find(topic) for topic in topics] if held is not None]
        message.arrival = min(max([int(self._clock.now_ms) * 1000, 1, *known]), MAX_VERSION)
        for topic in topics:
            client_filter = self._policies.find(topic).client_id_filter
            reach = 0 if client_filter is not None and is_for_one_client(client_filter, message) else MAX_REACH
            self._keep(Revision(topic, message.arrival, checksum_of(message), 0, reach), message, was_given_room)

    def _on_live_copy(self, message: Message) -> None:
        topic, original = message.destination, message.original_destination
        forwarded = original is not None and topic not in original.parts()  # retained under the name it was sent to
        if topic.kind != TOPIC or forwarded or not 0 < message.arrival <= MAX_VERSION:
            return
        # It goes no further from here until the peer's offer has said how far it may.
        revision = Revision(topic, message.arrival, checksum_of(message), min(len(message.broker_path), MAX_REACH), 0)
        held = self.table.find(topic)
        if held is None or revision.beats(held):
            self._keep(revision, message, False)
            self._catch_up_queue_readers(revision)
        elif not revision.is_same(held):
            # A backlog is arriving. The newest must be delivered after it, or subscribers would end on an old value.
            held.ahead_of_live_copy = False
            if topic in self._awaited:
                self._await_live_copy(topic)
        elif held.ahead_of_live_copy:
            for subscription in self.retroactive_subscriptions(topic):
                subscription.had_as_retained = message
        else:
            self._awaited.pop(topic, None)

    def take_replica(self, revision: Revision, message: Message | None) -> None:
        """Keeps another broker's revision, which is news and has room. A clearing has no message."""
        before = self.table.find(revision.topic)
        was_delivered = (
            before is not None and before.checksum == revision.checksum and before.topic not in self._awaited
        )
        self._keep(revision, message, not revision.is_cleared())
        if revision.is_cleared() or was_delivered:  # two brokers can each give a version to one message from ActiveMQ
            return
        self._catch_up_queue_readers(revision)
        if self.retroactive_subscriptions(revision.topic):
            self._await_live_copy(revision.topic)
        else:
            revision.ahead_of_live_copy = True

    def _keep(self, revision: Revision, message: Message | None, was_given_room: bool) -> None:
        self._awaited.pop(revision.topic, None)
        copy = None if message is None or revision.is_cleared() else message.copy()
        if copy is not None:
            copy.cluster, copy.redelivery_counter = (), 0
            copy.set_properties({RETAINED: True})
        self.table.put(revision, copy, was_given_room)

    # Subscribers that were there before the replica.

    def follow(self, subscription: TopicSubscription) -> None:
        """From here on, the subscription gets the retained messages of other brokers whose live copy it misses."""
        queue = subscription.queue
        if not queue.record.number(_RETROACTIVE):
            queue.record.details[_RETROACTIVE] = 1
            if queue.store_id:
                queue.save()

    def retroactive_subscriptions(self, topic: DestinationName) -> list[TopicSubscription]:
        return [each for each in self._subscriptions.index.overlapping(topic) if each.queue.record.number(_RETROACTIVE)]

    def _await_live_copy(self, topic: DestinationName) -> None:
        self._awaited.pop(topic, None)
        self._awaited[topic] = int(self._clock.ticks_ms) + LIVE_COPY_WAIT_MS
        self._wait.set(LIVE_COPY_WAIT_MS)

    def _end_waits(self) -> None:
        due: list[DestinationName] = []
        for topic, due_ms in self._awaited.items():
            if len(due) == _WAITS_ENDED_AT_ONCE:
                self._wait.set(0)
                break
            if due_ms > self._clock.ticks_ms:
                self._wait.set(due_ms - int(self._clock.ticks_ms))
                break
            due.append(topic)
        for topic in due:
            del self._awaited[topic]
            revision = self.table.find(topic)
            if revision is not None and not revision.is_cleared():
                revision.ahead_of_live_copy = True
                for subscription in self.retroactive_subscriptions(topic):
                    self._give(revision, subscription)
                    for offer in subscription.catch_ups:
                        if isinstance(offer, _Offer):
                            offer.done.add(topic)

    def _catch_up_queue_readers(self, revision: Revision) -> None:
        """A live copy reaches a queue unseen by the topic, so a reader gets only what is older than itself."""
        for reader in self._queue_readers_by_topic.overlapping(revision.topic):
            if revision.version // 1000 <= reader.since_ms and not revision.is_cleared():
                self._give_to_queue(revision, reader)

    # New subscribers.

    def offer(self, consumer: Consumer) -> None:
        """Gives a topic's consumer the retained messages that its user may read, as far as it has room."""
        subscription = consumer.topic_subscription
        if subscription is None:
            return
        self.follow(subscription)
        offer = _Offer(self, subscription, consumer.client.user)
        subscription.catch_ups.append(offer)
        consumer.client.work.add(self._offer_all(offer, consumer.client.work))

    def _offer_all(self, offer: "_Offer", work: RequestWork) -> Steps:
        subscription = offer.subscription
        for batch in self.table.topics_under(subscription.destination):
            for topic in batch:
                yield from self._until_loadable(topic, work)
                if subscription.queue.deleted:
                    return
                self.offer_topic(offer, topic)
                yield
            yield
        if not subscription.queue.deleted:
            subscription.catch_ups.remove(offer)

    def _until_loadable(self, topic: DestinationName, work: RequestWork) -> Steps:
        revision = self.table.find(topic)
        if revision is not None and revision.ref is not None:
            yield from work.until_loadable(revision.ref)

    def offer_topic(self, offer: "_Offer", topic: DestinationName, live_version: int = 0) -> None:
        """Gives one topic's retained message, unless that is the live message with this version."""
        revision = None if topic in offer.done else self.table.find(topic)
        if revision is None or revision.is_cleared():
            return
        offer.done.add(topic)
        if topic in self._awaited or revision.version == live_version:
            return
        if offer.has_room and self._access.allows(offer.user, READ, topic):
            offer.has_room = self._give(revision, offer.subscription)
        else:
            revision.ahead_of_live_copy = False

    def offer_to_queues(self, consumer: Consumer, pattern: DestinationName, prefix: str) -> None:
        """Copies each retained message under `pattern` to the queue that has its topic's name after `prefix`."""
        self.forget(consumer)
        reader = self._queue_readers[consumer] = _QueueReader(consumer, pattern, prefix, int(self._clock.now_ms))
        self._queue_readers_by_topic.add(pattern, reader)
        offer = _QueueOffer(reader, self.table.last_change)
        self._queue_offers.add(offer)
        consumer.client.work.add(self._offer_all_to_queues(offer))

    def _offer_all_to_queues(self, offer: _QueueOffer) -> Steps:
        consumer = offer.reader.consumer
        for batch in self.table.topics_under(offer.reader.pattern):
            for topic in batch:
                yield from self._until_loadable(topic, consumer.client.work)
                if consumer.closed or not self.offer_topic_to_queue(offer, topic):
                    self._queue_offers.remove(offer)
                    return
                yield
            yield
        self._queue_offers.remove(offer)

    def offer_topic_to_queue(self, offer: _QueueOffer, topic: DestinationName, live_version: int = 0) -> bool:
        """Gives one topic's retained message, unless it must follow the live one. Returns whether there was room."""
        revision = None if topic in offer.done else self.table.find(topic)
        if revision is None or revision.is_cleared() or revision.change > offer.last_change:
            return True
        if 0 < live_version < revision.version:
            return True
        offer.done.add(topic)
        return revision.version == live_version or self._give_to_queue(revision, offer.reader)

    def forget(self, consumer: Consumer) -> None:
        reader = self._queue_readers.pop(consumer, None)
        if reader is not None:
            self._queue_readers_by_topic.remove(reader.pattern, reader)

    def _give(self, revision: Revision, subscription: TopicSubscription) -> bool:
        """Returns whether there was room."""
        message = self.table.load(revision)
        had_room = self.give_copy(message, subscription)
        if not (had_room and message.persistent):
            revision.ahead_of_live_copy = False
        return had_room

    def give_copy(self, message: Message, subscription: TopicSubscription) -> bool:
        """Gives a flagged message to one subscription, if it wants it. Returns whether there was room."""
        reason = self._intake.offer_to(self._origin, message, subscription) if subscription.wants(message) else None
        return self._had_room(subscription.destination, reason)

    def _give_to_queue(self, revision: Revision, reader: _QueueReader) -> bool:
        """Returns whether there was room."""
        if not self._access.allows(reader.consumer.client.user, READ, revision.topic):
            return True
        name = DestinationName(QUEUE, reader.prefix + revision.topic.name)
        copy = self._queue_offers.own_copy = readdress(self.table.load(revision), name, True)
        reason = self._intake.offer(self._origin, copy)
        self._queue_offers.own_copy = None
        return self._had_room(name, reason)

    def _had_room(self, destination: DestinationName, no_space_reason: str | None) -> bool:
        """There is no publisher to hold back, so a subscriber with no room goes without."""
        if no_space_reason is not None and self._warnings.allows(destination):
            log.warning(
                "a subscriber of %r does not get all retained messages: %s",
                str(destination),
                no_space_reason,
                extra=about(destination),
            )
        return no_space_reason is None


class _Offer(CatchUp):
    """How far the retained messages have been given to one subscription."""

    def __init__(self, retained: Retained, subscription: TopicSubscription, user: User) -> None:
        self._retained = retained
        self.subscription = subscription
        self.user = user
        self.done: set[DestinationName] = set()
        self.has_room = True

    def before_live(self, message: Message) -> None:
        self._retained.offer_topic(self, message.destination, message.arrival)


class _QueueOffers(CatchUp):
    """The offers to queues that are under way. The intake asks them only while there are any."""

    def __init__(self, retained: Retained, intake: Intake) -> None:
        self._retained = retained
        self._intake = intake
        self._by_queue: DestinationMap[_QueueOffer] = DestinationMap()
        self._count = 0
        self.own_copy: Message | None = None
        """The retained message that is being enqueued, which is no live one."""

    def add(self, offer: _QueueOffer) -> None:
        self._by_queue.add(offer.reader.consumer.info.destination, offer)
        self._count += 1
        self._intake.queue_catch_up = self

    def remove(self, offer: _QueueOffer) -> None:
        self._by_queue.remove(offer.reader.consumer.info.destination, offer)
        self._count -= 1
        if not self._count:
            self._intake.queue_catch_up = None

    def before_live(self, message: Message) -> None:
        if message is not self.own_copy:
            for offer in self._by_queue.overlapping(message.destination):
                topic = DestinationName(TOPIC, message.destination.name.removeprefix(offer.reader.prefix))
                self._retained.offer_topic_to_queue(offer, topic, message.arrival)


class RetroactiveConsumers(Observer):
    """Tells `Retained` of the consumers that come and go."""

    def __init__(self, retained: Retained) -> None:
        self._retained = retained

    def on_consumer(self, consumer: Consumer, added: bool) -> None:
        if not added:
            self._retained.forget(consumer)
        elif consumer.info.retroactive:
            self._retained.offer(consumer)
