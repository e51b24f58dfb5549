"""Lets each message into a copy of a subscription once, whether it comes from its topic or from an older copy.

While both brokers draw a topic, a message may reach both. The audit drops the second of the two. A message that the
subscriber consumed before it moved, and that arrives here late, is known by its age, by its time of entry
(`latecomers.py`) or by the older copy's `newest`.
"""

from collections.abc import Callable
from typing import Final, TypeAlias

from waystation.core.destinations.subscriptions import HELD_FOR
from waystation.core.destinations.topic import Gate, TopicSubscription
from waystation.core.intake.audit import Audit
from waystation.core.queues.message_ref import MessageRef
from waystation.core.queues.queue import Queue
from waystation.core.queues.records import DURABLE, QueueRecord
from waystation.model.message import Message
from waystation.runtime.long_work import Steps

MAX_PRODUCERS: Final = 256
"""How many producers' newest messages a copy remembers."""

Flags: TypeAlias = Callable[[MessageRef, Message], bool]
"""Says whether a message is to be flagged as redelivered."""

Judge: TypeAlias = Callable[["MoveGate", Message, bool], bool]
"""Is told whether a message from a link seems older than the copy, and says whether it has dealt with the message."""


class MoveGate(Gate):
    def __init__(self, subscription: TopicSubscription, audit: Audit, made_ms: int, judge: Judge) -> None:
        self.subscription = subscription
        self._audit = audit
        self._judge = judge
        self._clock = clock = subscription.queue.clock
        self._scope = b"%d/%d/" % (subscription.queue.store_id, made_ms)
        self.made_ticks_ms = int(clock.ticks_ms) - (int(clock.now_ms) - made_ms)
        self.audits = False
        """An older copy may exist."""
        self.held: Queue | None = None
        """Where the topic's messages wait while the backlog comes, since they must not overtake it."""
        self.latecomers: dict[str, Queue] = {}
        """By their first broker, the messages that wait to be judged."""
        self.shut = False
        """Every publisher's broker sends to a newer copy, so this one takes nothing more."""
        self.newest: dict[bytes, int] = {}
        """By topic and producer, the highest sequence number that came while the consumer was open."""
        self.had_before: dict[str, int] = {}
        """The `newest` of the older copies, with their keys in hexadecimal."""
        self.doubts_until_ms = 0
        """What was published before this time of the steady clock may have been had on another broker."""
        self.unchecked_until_ms = 0
        """The same, for what links bring: the subscriber came back then, and some broker has not answered since."""
        self.pauses = 0
        """For how many rounds the consumer waits."""
        self.has_unchecked = False
        """Such a message came during a pause, so the round decides about its flag."""
        self.on_enqueued: Callable[[], None] | None = None

    def offer(self, message: Message) -> None:
        if self.shut or (self.audits and self._is_from_before(message, self.made_ticks_ms)):
            return  # it is an older copy's, or nobody's
        seems_older = self.audits and self._may_be_from_before(message, self.made_ticks_ms)
        is_suspect = seems_older and message.waited_ms > 0  # a copy that was made here is new to its topic
        if seems_older or (self.doubts_until_ms and self._may_be_from_before(message, self.doubts_until_ms)):
            message = flagged(message)
        elif self.unchecked_until_ms and self._may_be_from_before(message, self.unchecked_until_ms):
            if self.pauses:
                self.has_unchecked = True
            else:
                message = flagged(message)
        if not ((is_suspect or self.latecomers) and self._is_taken(message, is_suspect)):
            self._admit(message)

    def note_checked(self) -> None:
        """Called when every broker has told whether it has a copy."""
        self.unchecked_until_ms, self.has_unchecked = 0, False

    def let_in(self, ref: MessageRef) -> bool:
        """Takes a latecomer that has been judged. Returns False if the disk has no room for that."""
        message = _moved(ref)
        if message is not None:
            message.broker_in_time = self._clock.now_ms
            self._admit(message)
            ref.queue.remove(ref)
        return message is not None

    def side_record(self, details: dict[str, object]) -> QueueRecord:
        """The record of a queue in which messages wait for this copy."""
        queue = self.subscription.queue
        names = {key: queue.record.details[key] for key in ("client_id", "subscription")}
        return QueueRecord(DURABLE, queue.destination, {**names, HELD_FOR: int(queue.store_id), **details})

    def was_made_after(self, wall_ms: int) -> bool:
        return wall_ms < self._wall_ms(self.made_ticks_ms)

    def _is_taken(self, message: Message, is_suspect: bool) -> bool:
        return len(message.broker_path) > 0 and self._judge(self, message, is_suspect)

    def _admit(self, message: Message) -> None:
        if self.held is not None:
            self.held.enqueue(message)
        elif self.is_new(message):
            self.enqueue(message)

    def is_new(self, message: Message) -> bool:
        if not self.audits:
            return True
        return self._audit.admit(self._scope + _source(message), message.message_id.sequence, message.persistent)

    def enqueue(self, message: Message) -> None:
        if self.subscription.consumer is not None:
            source = _source(message)
            self.newest[source] = max(self.newest.pop(source, 0), int(message.message_id.sequence))
            if len(self.newest) > MAX_PRODUCERS:
                del self.newest[next(iter(self.newest))]
        self.subscription.enqueue(message)
        if self.on_enqueued is not None:
            self.on_enqueued()

    def take_over(self, ref: MessageRef, flags: Flags) -> bool:
        """Moves a message here from another queue of this broker. Returns False if the disk has no room for that."""
        message = _moved(ref)
        if message is None:
            return False
        newest = self.had_before.get(_source(message).hex(), -1)
        was_had = ref.queue is self.held and message.message_id.sequence <= newest
        if not was_had and self.is_new(message):
            self.enqueue(flagged(message) if flags(ref, message) else message)
        ref.queue.remove(ref)
        return True

    def take_all(self, queue: Queue, on_fetched: Callable[[], None], flags: Flags) -> Steps:
        """Takes over a queue's ready messages, until it has none, one must be fetched, or the disk is full."""
        while not (queue.deleted or self.subscription.queue.deleted):
            ref = queue.backlog.oldest_ready()
            if ref is None or not (queue.is_loadable(ref, on_fetched) and self.take_over(ref, flags)):
                return
            yield

    def _may_be_from_before(self, message: Message, then_ms: int) -> bool:
        """A message's age leaves out its time on slow links. Its first broker's clock shows that, but is no proof."""
        is_older = len(message.broker_path) > 0 and 0 < int(message.entered_ms) < self._wall_ms(then_ms)
        return is_older or self._is_from_before(message, then_ms)

    def _wall_ms(self, ticks_ms: int) -> int:
        return int(self._clock.now_ms) - (int(self._clock.ticks_ms) - ticks_ms)

    def _is_from_before(self, message: Message, then_ms: int) -> bool:
        ticks_ms = int(self._clock.ticks_ms)
        return message.waited_ms > 0 and ticks_ms - int(message.waited_ms) < then_ms <= ticks_ms


def flagged(message: Message) -> Message:
    if message.redelivery_counter > 0:
        return message
    copy = message.copy()
    copy.redelivery_counter = 1
    return copy


def _moved(ref: MessageRef) -> Message | None:
    """A message as it goes to another queue of this broker, or None if the disk has no room for that."""
    storage = ref.queue.storage
    message = storage.copy(ref)
    has_room = not message.persistent or storage.can_store(message) or storage.take_free_patch(ref, message)
    return message if has_room else None


def _source(message: Message) -> bytes:
    return message.destination.raw + message.message_id.producer.raw
