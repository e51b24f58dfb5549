"""A client's consumer: its prefetch, its pulls and its acknowledgements.

What a consumer leaves unacknowledged goes back by one rule, in every protocol. A message that its client says the
application had gains a delivery count. One that may have been seen is flagged as redelivered: that takes a count of 0
to 1 and no further, so restarts and lost sockets never dead-letter it. `suspects.py` ends a crash loop.
"""

from __future__ import annotations

from typing import Final

from mypy_extensions import i64, mypyc_attr

from waystation.core.clients.pace import Pace
from waystation.core.clients.state import ConnectionState
from waystation.core.clients.unsettled import MANY, UnsettledIndex, span
from waystation.core.destinations.client_subscriber import ClientSubscriber
from waystation.core.destinations.policies import Policies, prefetch_for
from waystation.core.destinations.topic import TopicSubscription
from waystation.core.destinations.virtual import readdress
from waystation.core.queues.fates import note_taken
from waystation.core.queues.message_ref import GONE, IN_STORE, MessageRef, fingerprint
from waystation.core.queues.queue import Queue, release_all
from waystation.model.destination import NOWHERE, DestinationName
from waystation.model.errors import RefusedError
from waystation.model.fate import CONSUMED, Fate
from waystation.model.ids import MessageId
from waystation.model.infos import DELIVERY_UNKNOWN, ConsumerInfo
from waystation.model.message import Message
from waystation.model.selector import Selector
from waystation.model.settings.policy import DeliveryAttempts
from waystation.runtime.batching import WELL_STOCKED
from waystation.runtime.clock import Timer
from waystation.runtime.long_work import Steps

PULL_MEMORY_MS: Final = 2000
"""How long a pull that ended empty still draws a message from other brokers, for the sake of `receiveNoWait`."""

_SLICE: Final = 16
"""How many messages a closed consumer gives back in one step."""


@mypyc_attr(allow_interpreted_subclasses=True)
class DeliveryHandler:
    """Where a protocol takes delivery. Queues share a message, so it must be encoded or copied before returning."""

    def deliver(self, consumer: Consumer, message: Message) -> None:
        """`message.message_id.broker_sequence` and `message.redelivery_counter` are set for this delivery."""
        raise NotImplementedError

    def end(self, consumer: Consumer) -> None:
        """A browse is over, or a pull has found nothing."""
        raise NotImplementedError

    def taken_back(self, consumer: Consumer) -> None:
        """A rollback has put messages into the consumer's `delivered`."""

    def abort(self, consumer: Consumer, error: RefusedError) -> None:
        """Tells the client why its consumer ends. A protocol that cannot end one alone ends the connection.

        The consumer is removed afterwards, unless this has removed it.
        """
        consumer.connection.close(str(error))


_NO_HANDLER: Final = DeliveryHandler()


class ConsumerEvents:
    """What a consumer tells the features above it."""

    def __init__(self) -> None:
        self.reports_deliveries = False
        """Whether `delivered` and `consumed` are to be called."""

    def delivered(self, consumer: Consumer, queue: Queue, message: Message) -> None:
        raise NotImplementedError

    def consumed(self, consumer: Consumer, queue: Queue, message: Message) -> None:
        raise NotImplementedError

    def poisoned(self, consumer: Consumer, ref: MessageRef, cause: str) -> None:
        """The client has given up on a message, and the consumer has let go of it."""
        raise NotImplementedError

    def expired(self, ref: MessageRef) -> None:
        """The client has found a message expired, and the consumer has let go of it."""
        raise NotImplementedError

    def prefetch_changed(self, consumer: Consumer) -> None:
        raise NotImplementedError

    def joined(self, consumer: Consumer, queue: Queue) -> None:
        raise NotImplementedError


class PendingAcks:
    """What a consumer needs of a transaction."""

    def acknowledge(self, consumer: Consumer, refs: list[MessageRef], last: MessageId) -> None:
        """Keeps the messages until the transaction ends."""
        raise NotImplementedError


class Consumer(ClientSubscriber):
    def __init__(
        self,
        client: ConnectionState,
        info: ConsumerInfo,
        handler: DeliveryHandler,
        selector: Selector | None,
        policies: Policies,
        events: ConsumerEvents,
    ) -> None:
        super().__init__(client.connection.turn, info, selector)
        self.client = client
        self.connection = client.connection
        self.handler = handler
        self._policies = policies
        self._events = events
        self.at_risk = False
        """Its client sends no acknowledgements or heartbeats, so a connection that dies silently loses messages."""
        self.attempts: DeliveryAttempts | None = None
        """For queues whose policy has none. A protocol sets it if its clients never give up on a message."""
        self.topic_subscription: TopicSubscription | None = None
        self.dispatched: i64 = 0
        self.acknowledged: i64 = 0
        self.pace = Pace(self.turn.clock)
        # Both are in order of dispatch, and what is delivered came before what is only prefetched.
        self.prefetched: dict[int, MessageRef] = {}
        self.delivered: dict[int, MessageRef] = {}
        self._held: list[Queue] | None = None
        self._returning: dict[int, MessageRef] | None = None
        self._index: UnsettledIndex | None = None
        self._extends_prefetch = policies.find(info.destination).use_prefetch_extension
        self._pulling = False
        self._pull_at_once = False
        self._polled = False
        self._pull_timer: Timer | None = None
        self._fate: Fate | None = None

    def abort(self, error: RefusedError) -> None:
        """Ends this consumer and gives back what it has not acknowledged. Call it from a deferred call or a timer."""
        if self.closed:
            return
        self.handler.abort(self, error)
        if not self.closed:
            self.client.remove_consumer(self.info.consumer_id, DELIVERY_UNKNOWN)

    def room(self) -> i64:
        if self.prefetch == 0:
            return 1 if self._pulling else 0
        return self.prefetch - len(self.prefetched) - (0 if self._extends_prefetch else len(self.delivered))

    def has_room(self) -> bool:
        if self.closed or self.room() <= 0:
            return False
        if self.connection.has_room():
            return True
        self.client.awaiting_output.consumers[self] = None
        return False

    def is_well_stocked(self) -> bool:
        return len(self.prefetched) >= WELL_STOCKED

    def effective_prefetch(self) -> int:
        """How many messages other brokers should keep on their way here for this consumer."""
        return int(self.prefetch) or int(self._polled)

    def take(self, ref: MessageRef, message: Message) -> None:
        message_id = message.message_id
        ref.fingerprint = fingerprint(message_id)
        note_taken(ref, message, self._new_fate() if self._fate is None else self._fate)
        if len(self.prefetched) == 0 and len(self.delivered) == 0:
            self.pace.begin()
        self.prefetched[ref.number] = ref
        self.dispatched += 1
        if self._pulling:
            self._stop_pulling(0)
        message_id.broker_sequence = ref.number
        message.broker_out_time = self.turn.clock.now_ms
        self.turn.hold_message(self.connection, message, ref.place == IN_STORE)
        self.handler.deliver(self, message)
        if self._events.reports_deliveries:
            self._events.delivered(self, ref.queue, message)

    def _new_fate(self) -> Fate:
        client, address = self.client, self.connection.transport.peer
        self._fate = Fate(CONSUMED, client.info.client_id, str(self.info.consumer_id), client.user.name, address)
        return self._fate

    def set_prefetch(self, prefetch: int) -> None:
        """Changes the prefetch, as a `failover:` client does after it has come back with a prefetch of 0."""
        self.info.prefetch = prefetch
        self.info.prefetch = prefetch_for(self.info, self._policies.find(self.info.destination))
        self.prefetch = max(self.info.prefetch, 0)
        self._events.prefetch_changed(self)
        self.turn.soon(self)

    def pull(self, timeout_ms: int) -> None:
        """With no prefetch, asks for one message. A timeout of 0 waits for ever, and one below 0 not at all."""
        if self.prefetch or self.closed:
            return
        self.turn.batching.note_waiting()
        self._pulling = True
        self._pull_at_once = timeout_ms < 0
        if self._pull_timer is None:
            self._pull_timer = Timer(self.turn.clock, self._on_pull_timer)
        self._pull_timer.cancel()
        self.run()
        if not self._pulling:
            return
        if not self._polled:
            self._polled = True
            self._events.prefetch_changed(self)
        if timeout_ms:
            self._pull_timer.set(timeout_ms)

    def _on_pull_timer(self) -> None:
        if self._pulling:
            self.run()
            if not self._pulling:
                return
        if self._pulling and self._pull_at_once and any(subscription.resting for subscription in self.subscriptions):
            assert self._pull_timer is not None
            self._pull_timer.set(1)  # "nothing" would be a guess while its selector is still searching
        elif self._pulling:
            self._stop_pulling(PULL_MEMORY_MS)
            self.handler.end(self)
        elif self._polled:
            self._polled = False
            self._events.prefetch_changed(self)

    def _stop_pulling(self, remember_ms: int) -> None:
        assert self._pull_timer is not None
        self._pulling = False
        self._pull_timer.cancel()
        self._pull_timer.set(remember_ms)

    # Acknowledgements. Each covers `first` to `last` in order of dispatch; with no `first`, from the oldest.

    def acknowledge(
        self, first: MessageId | None, last: MessageId, transaction: PendingAcks | None = None, count: i64 = 0
    ) -> None:
        """Consumes the messages, or hands them to the transaction. `count` is how many the client means, or 0."""
        refs = self._settle(first, last, count)
        if transaction is not None:
            transaction.acknowledge(self, refs, last)
        elif len(refs) > MANY or self._events.reports_deliveries:
            self.client.work.add(self._consume_all(refs))
        else:
            for ref in refs:
                self.consume(ref)

    def _consume_all(self, refs: list[MessageRef]) -> Steps:
        for ref in refs:
            if self._events.reports_deliveries:
                yield from self.client.work.until_loadable(ref)
            self.consume(ref)
            yield

    def consume(self, ref: MessageRef) -> None:
        self.acknowledged += 1
        if self._events.reports_deliveries and ref.state != GONE:
            self._events.consumed(self, ref.queue, ref.queue.storage.load(ref))
        ref.queue.storage.fates.note(ref, ref.fate)
        ref.queue.remove(ref)

    def mark_delivered(self, last: MessageId, alone: bool = False) -> None:
        """Notes that the application has the messages up to `last`, which then do not count against the prefetch.

        After a failover, a client names `alone` each message that its transaction had, and keeps them ahead of the
        others. The broker keeps that order, or its next range would cover messages that the application has not seen.
        """
        newest = self._find(last)
        if newest is not None and newest.number in self.prefetched:
            if alone:
                refs = [newest]
            elif len(self.prefetched) > MANY:
                refs = self._indexed().first_prefetched(self.prefetched, newest)
            else:
                refs = span([self.prefetched], None, newest)
            for ref in refs:
                del self.prefetched[ref.number]
                self.delivered[ref.number] = ref
                ref.redeem()
            self.made_room()

    def mark_oldest_delivered(self) -> None:
        """Marks the oldest message delivered, for a client that had one in hand and ended without saying which."""
        if self.prefetched and not self.delivered:
            number = next(iter(self.prefetched))
            self.delivered[number] = self.prefetched.pop(number)

    def poison(self, first: MessageId | None, last: MessageId, cause: str, count: i64 = 0) -> None:
        self.client.work.add(self._give_up(self._let_go(first, last, count), cause))

    def expire(self, first: MessageId | None, last: MessageId) -> None:
        self.client.work.add(self._give_up(self._let_go(first, last, 0), None))

    def _give_up(self, refs: list[MessageRef], poison_cause: str | None) -> Steps:
        for ref in refs:
            yield from self.client.work.until_loadable(ref)
            if poison_cause is None:
                self._events.expired(ref)
            else:
                self._events.poisoned(self, ref, poison_cause)
            yield

    def give_back(self, message_id: MessageId, seen: bool) -> None:
        """Returns one message to its queue, for any consumer."""
        self._return(self._let_go(message_id, message_id, 0), seen)

    def retry_later(self, message_id: MessageId, delay_ms: int) -> None:
        """Counts a failed delivery, and keeps the message from every consumer for a time that the client chooses."""
        for ref in self._let_go(message_id, message_id, 0):
            limit = ref.queue.policy.attempts
            count_redelivery([ref])
            attempts = DeliveryAttempts(0 if limit is None else limit.most, delay_ms, 1.0, delay_ms)
            if not ref.queue.events.failed(ref, attempts):
                release_all([ref])

    def give_back_delivered(self, number: int) -> None:
        """Like `give_back`, for a message that the application has had, if it is still in `delivered`."""
        ref = self.delivered.pop(number, None)
        if ref is not None:
            self._index = None
            self.made_room()
            self._return([ref], True)

    def _return(self, refs: list[MessageRef], seen: bool) -> None:
        release_all(count_failures(refs, self.attempts) if seen else refs)

    def note_maybe_seen(self) -> None:
        """Flags the prefetched messages as redelivered, should they come back, without counting a delivery."""
        for ref in self.prefetched.values():
            ref.maybe_seen = True

    def is_uncounted(self, message: Message) -> bool:
        """Whether the `redelivery_counter` of a message that is being delivered stands for such a flag alone."""
        ref = self.prefetched.get(message.message_id.broker_sequence)
        return ref is not None and not ref.redeliveries

    def take_back(self, refs: list[MessageRef]) -> None:
        """Holds messages again after a rollback, from `finish_taking_back` on. The client redelivers them itself."""
        returning = self._returning
        if returning is None:
            returning = self._returning = {}
        for ref in refs:
            ref.acknowledged = False
            returning[ref.number] = ref

    def finish_taking_back(self) -> None:
        returning = self._returning
        if returning is not None:
            returning.update(self.delivered)
            self.delivered = returning
            self._returning = None
            self._index = None
            self.handler.taken_back(self)

    def _let_go(self, first: MessageId | None, last: MessageId, count: i64) -> list[MessageRef]:
        """Like `_settle`, for messages that may be dispatched again."""
        refs = self._settle(first, last, count)
        if self._index is not None:
            self._index.forget_order()
        return refs

    def _indexed(self) -> UnsettledIndex:
        if self._index is None:
            self._index = UnsettledIndex()
        return self._index

    def _settle(self, first: MessageId | None, last: MessageId, count: i64 = 0) -> list[MessageRef]:
        newest = self._find(last)
        if newest is None:
            return []
        oldest = None if first is None else newest if _is_same_copy(first, last) else self._find(first)
        if first is not None and oldest is None:
            return []  # it dates from before a failover, and must not cover messages that the client has not seen
        if oldest is newest:
            refs = [newest]
        elif len(self.delivered) + len(self.prefetched) > MANY:
            refs = self._indexed().span(self.delivered, self.prefetched, oldest, newest)
        else:
            refs = span([self.delivered, self.prefetched], oldest, newest)
        if oldest is not None and (not refs or 0 < count < len(refs)):
            refs = [oldest, newest]  # the client took them in another order, so only these two are certain
            self.note_maybe_seen()
        for ref in refs:
            if self.delivered and ref.number in self.delivered:
                del self.delivered[ref.number]
            else:
                del self.prefetched[ref.number]
        self.pace.step()
        self.made_room()
        return refs

    def _find(self, message_id: MessageId) -> MessageRef | None:
        wanted = fingerprint(message_id)
        ref = self.prefetched.get(message_id.broker_sequence)
        if ref is None:
            ref = self.delivered.get(message_id.broker_sequence)
        if ref is not None and ref.fingerprint == wanted:
            return ref
        if len(self.delivered) + len(self.prefetched) > MANY:  # the id has another broker's number
            return self._indexed().find(self.delivered, self.prefetched, self.dispatched, wanted)
        for refs in (self.delivered, self.prefetched):
            for ref in refs.values():
                if ref.fingerprint == wanted:
                    return ref
        return None

    def close(self) -> None:
        """Stops it. If it has messages, its queues dispatch nothing until `leave`, so that their order holds."""
        self.closed = True
        if self._pull_timer is not None:
            self._pull_timer.cancel()
            self._pull_timer = None
        if self.delivered or self.prefetched or self._returning is not None:
            self._held = [each.queue for each in self.subscriptions]
            for queue in self._held:
                queue.hold_dispatch()

    def leave(self, last_delivered: int, shared: bool) -> Steps:
        """Gives its messages back. `last_delivered` is as in RemoveInfo, and with `shared` covers several consumers."""
        self.client.awaiting_output.consumers.pop(self, None)
        unsettled = [*self.delivered.values(), *self.prefetched.values()]
        seen, doubtful = _count_seen(unsettled, len(self.delivered), last_delivered, shared)
        self.delivered, self.prefetched, self._index = {}, {}, None
        for start in range(0, len(unsettled), _SLICE):
            refs = unsettled[start : start + _SLICE]
            had = max(seen - start, 0)
            count_redelivery([ref for ref in refs[had : max(doubtful - start, 0)] if not ref.redeliveries])
            release_all(count_failures(refs[:had], self.attempts) + refs[had:])
            yield
        for subscription in list(self.subscriptions):
            if not subscription.queue.deleted:
                subscription.queue.unsubscribe(subscription, [])
            yield
        held, self._held = self._held, None
        for queue in held or []:
            queue.resume_dispatch()
            yield

    def drop_handler(self) -> None:
        """Ends the reference cycle with the protocol, so that a closed connection is freed at once."""
        self.handler = _NO_HANDLER


class NoLocalConsumer(Consumer):
    """A queue's consumer with `noLocal`. JMS defines that for topics alone, but ActiveMQ honours it here too."""

    def accepts(self, ref: MessageRef, message: Message) -> bool:
        return message.message_id.producer.connection != self.client.info.connection_id.value


class AddressConsumer(Consumer):
    """A consumer of a queue that an Artemis file declares. It sees each message under the name of the address."""

    address: DestinationName = NOWHERE

    def take(self, ref: MessageRef, message: Message) -> None:
        Consumer.take(self, ref, readdress(message, self.address, False))


def count_redelivery(refs: list[MessageRef]) -> None:
    for ref in refs:
        ref.queue.count_redeliveries(ref, i64(ref.redeliveries) + 1)
        ref.queue.counters.redelivered += 1


def count_failures(refs: list[MessageRef], otherwise: DeliveryAttempts | None) -> list[MessageRef]:
    """Counts a delivery of messages that an application has had. Returns those that neither die of it nor wait."""
    count_redelivery(refs)
    return [ref for ref in refs if not _is_kept_back(ref, otherwise)]


def _is_kept_back(ref: MessageRef, otherwise: DeliveryAttempts | None) -> bool:
    attempts = ref.queue.policy.attempts or otherwise
    return attempts is not None and ref.queue.events.failed(ref, attempts)


def _is_same_copy(one: MessageId, other: MessageId) -> bool:
    """Whether two ids name one message in one queue. Copies in several queues share an id, but not a number."""
    return (
        one.broker_sequence == other.broker_sequence
        and one.sequence == other.sequence
        and one.producer.raw == other.producer.raw
    )


def _count_seen(unsettled: list[MessageRef], delivered: int, last_delivered: int, shared: bool) -> tuple[int, int]:
    """How many of the first messages the application has had, and how many it may have had."""
    if last_delivered == DELIVERY_UNKNOWN:
        return delivered, len(unsettled)
    seen, doubtful = delivered, 0
    for index, ref in enumerate(unsettled):
        if last_delivered == ref.number:
            seen = max(seen, index + 1)
        elif shared and ref.number < last_delivered:
            doubtful = index + 1
    return seen, doubtful
