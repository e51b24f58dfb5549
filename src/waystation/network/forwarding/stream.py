"""A stream: the messages of one queue that go over one link. To the queue it is one more consumer."""

from __future__ import annotations

import logging
from typing import Final

from mypy_extensions import i64

from waystation.core.clients.pace import Pace
from waystation.core.queues.fates import note_taken
from waystation.core.queues.message_ref import Credit, MessageRef
from waystation.core.queues.queue import Queue
from waystation.core.queues.subscriber import QueueSubscription
from waystation.model.fate import FORWARDED, Fate
from waystation.model.message import OVERHEAD_BYTES, Message
from waystation.model.selector import Selector
from waystation.network.forwarding.demand_window import DemandWindow
from waystation.network.forwarding.fair_share import FairShare, Sharer
from waystation.network.routing.link_filter import LinkFilter
from waystation.runtime.clock import Clock, Timer
from waystation.runtime.log_fields import about
from waystation.wire.openwire.channel import Channel, Handler

log: Final = logging.getLogger("waystation.network")

ON_DEMAND: Final = 0
"""Queue messages for consumers. They move through a `DemandWindow`."""
STATICALLY: Final = 1
"""Messages of a statically included queue."""
TO_SUBSCRIBERS: Final = 2
"""Topic messages that are not kept if the link fails."""
TO_DURABLE: Final = 3
"""Topic messages for one broker's durable subscribers."""

ASKING_BYTES: Final = 64
"""What asking one of a queue's subscribers costs the turn's budget."""

_RETRY_MS: Final = 250
_OPEN: Final = 1 << 60
_HEADER_BYTES: Final = 256
"""About what a message takes on the wire besides its properties and body."""


def wire_bytes(ref: MessageRef) -> i64:
    """About how many bytes the message takes on a link."""
    return ref.size - OVERHEAD_BYTES + _HEADER_BYTES


class DemandCredit(Credit):
    """Marks a queued message as one that consumers have drawn over a link. A dialect with windows counts them."""

    def use(self) -> None:
        """Called before a message with this credit is enqueued."""

    def note_queue(self, queue: Queue) -> None:
        """Called after it has been enqueued."""

    def redeem(self) -> None:
        pass

    def pass_on(self) -> DemandCredit:
        """Frees the place in the window of a message that another link has taken. Returns its mark from then on."""
        return self

    def waiting(self) -> int:
        """How many of the messages that the same stream has brought are still here."""
        return 1


class StreamCarrier(Handler):
    """The part of a link that its streams use."""

    def __init__(self, channel: Channel, peer: str, peer_name: str, link_filter: LinkFilter) -> None:
        self.channel = channel
        self.peer = peer
        self.peer_name = peer_name
        self.fate = Fate(FORWARDED, peer_name)
        self.link_filter = link_filter
        self.sending = False
        self.has_windows = False
        """The peer returns credit as messages move on, so a stream sends only what its window allows."""
        self.streams: dict[tuple[Queue, str, int], Stream] = {}
        self.throttles: dict[Queue, Throttle] = {}
        self.share = FairShare(channel)

    def transmit(self, stream: Stream, ref: MessageRef, message: Message, replayed: bool) -> None:
        raise NotImplementedError

    def send_parts(self, stream: Stream) -> None:
        """Goes on with the message that the stream is sending in parts, if it has one."""

    def end_stream(self, stream: Stream) -> None:
        pass

    def has_room(self, stream: Stream) -> bool:
        return self.share.has_room(stream)

    def on_room(self) -> None:
        self.share.wake()


class Stream(Sharer):
    def __init__(self, link: StreamCarrier, queue: Queue, selector: Selector | None, mode: i64) -> None:
        super().__init__(link.channel.turn, selector, 0, False, True)
        self.link = link
        self.queue = queue
        self.mode = mode
        self.key = (queue, "" if selector is None else selector.text, int(mode))
        self.number: i64 = 0
        """The stream's number on the wire, or 0 until its first transfer."""
        self.subscription: QueueSubscription | None = None
        self.unconfirmed: i64 = 0
        self._limit: i64 = link.link_filter.prefetch_size
        self.window = DemandWindow(self.turn.clock, 2 * self._limit)
        self._largest_bytes: i64 = link.channel.format.max_frame_bytes + OVERHEAD_BYTES
        self._warned = False
        self.pace = Pace(self.turn.clock)
        if queue not in link.throttles:
            link.throttles[queue] = Throttle(self.turn.clock, self._limit)
        self.throttle = link.throttles[queue]
        self.throttle.streams[self] = None
        link.streams[self.key] = self

    def serve(self) -> QueueSubscription:
        if self.subscription is None:
            self.subscription = self.queue.subscribe(self)
        return self.subscription

    def retire(self) -> None:
        """Stops taking messages. A window in use is kept, or a consumer that keeps returning would draw a backlog."""
        subscription, self.subscription = self.subscription, None
        if subscription is not None and subscription in self.subscriptions:
            self.queue.unsubscribe(subscription, [])
        self._end_if_idle()

    def has_room(self) -> bool:
        allowed = (
            self.link.sending and self.unconfirmed < self._limit and self.throttle.unconfirmed < self.throttle.limit
        )
        return allowed and self.window.is_open() and not self.throttle.sends_parts and self.link.has_room(self)

    def use_share(self) -> None:
        if self.throttle.sends_parts:
            self.link.send_parts(self)
        self.run()

    def accepts(self, ref: MessageRef, message: Message) -> bool:
        if ref.size <= self._largest_bytes:
            return True
        if not self._warned:
            self._warned = True
            log.warning(
                "a message in %r is too large for the link to %r, and stays (wireFormat.maxFrameSize)",
                str(self.queue.destination),
                self.link.peer_name,
                extra=about(self.queue.destination, message, peer=self.link.peer_name),
            )
        return False

    def take(self, ref: MessageRef, message: Message) -> None:
        self.send(ref, message, False)

    def send(self, ref: MessageRef, message: Message, replayed: bool) -> None:
        if not self.unconfirmed and self.throttle.limit == _OPEN:  # a retry after a refusal is no progress
            self.pace.begin()
        self.unconfirmed += 1
        self.throttle.unconfirmed += 1
        self.throttle.sent += 1
        credit = ref.credit
        if credit is not None and isinstance(credit, DemandCredit):
            ref.credit = credit.pass_on()  # or the link before would need a window for this one's round trip too
        note_taken(ref, message, self.link.fate)
        self.link.transmit(self, ref, message, replayed)

    def confirm(self) -> None:
        self.unconfirmed -= 1
        self.throttle.confirm()
        self.pace.step()
        self.move_on()

    def refuse(self, reason: str) -> None:
        if reason != self.throttle.refusal:
            log.debug(
                "%r refuses messages for %r: %r",
                self.link.peer_name,
                str(self.queue.destination),
                reason,
                extra=about(self.queue.destination, peer=self.link.peer_name),
            )
        self.unconfirmed -= 1
        self.throttle.refuse(reason)

    def credit(self, count: i64) -> None:
        self.window.credit(count)
        self.pace.step()
        self.move_on()

    def move_on(self) -> None:
        if self.subscription is None:
            self._end_if_idle()
        else:
            self.made_room()

    def _end_if_idle(self) -> None:
        waits = self.unconfirmed or (self.window.outstanding and not self.queue.deleted)
        if not waits:
            self.end()

    def end(self) -> None:
        """Takes a retired stream off its link, for good."""
        if self.link.streams.get(self.key) is self:
            del self.link.streams[self.key]
            self.link.end_stream(self)
            del self.throttle.streams[self]
            if not self.throttle.streams:
                self.link.throttles.pop(self.queue).release()


class Throttle:
    """Restarts a queue's streams on one link slowly after a refusal.

    They share it because any of them may carry the next message, and order holds only if they all wait for that one.
    """

    def __init__(self, clock: Clock, prefetch_size: i64) -> None:
        self.streams: dict[Stream, None] = {}
        self.refusal = ""
        """Why the far end is turning messages down."""
        self.refused_since_ms: i64 = 0
        self.retrying = False
        """The next transfer is the first since a refusal."""
        self.sends_parts = False
        """One of the streams is partway through a large message, which no other may overtake."""
        self.unconfirmed: i64 = 0
        self.sent: i64 = 0
        """How many of the queue's messages have gone over the link, less those that were refused."""
        self.limit: i64 = _OPEN
        self._prefetch_size = prefetch_size
        self._clock = clock
        self._retry = Timer(clock, self._try_again)

    def confirm(self) -> None:
        self.unconfirmed -= 1
        if not self.limit:
            self._retry_once_idle()
        elif self.limit != _OPEN:
            self.refusal = ""
            self._allow(self.limit + 1 if self.limit < self._prefetch_size else _OPEN)

    def refuse(self, reason: str) -> None:
        """Stops the streams until the retry, since the far end also refuses all that follows a refusal."""
        self.unconfirmed -= 1
        self.sent -= 1
        if not self.refusal:
            self.refused_since_ms = self._clock.ticks_ms
        self.limit, self.refusal = 0, reason
        self._retry_once_idle()

    def release(self) -> None:
        self._retry.release()

    def end_parts(self) -> None:
        self.sends_parts = False
        self._allow(self.limit)

    def _retry_once_idle(self) -> None:
        if not self.unconfirmed:
            self._retry.set(_RETRY_MS)

    def _try_again(self) -> None:
        self.retrying = True
        self._allow(1)

    def _allow(self, limit: i64) -> None:
        self.limit = limit
        for stream in list(self.streams):
            stream.move_on()
