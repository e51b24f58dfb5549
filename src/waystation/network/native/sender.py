"""The sending half of a native link: transfers, and what the far end says became of them."""

from collections import deque
from typing import Final

from mypy_extensions import i64

from waystation.core.clients.consumer import count_redelivery
from waystation.core.queues.message_ref import IN_STORE, MessageRef
from waystation.core.queues.queue import release_all
from waystation.model.errors import PeerError
from waystation.model.message import Message
from waystation.network.bridges.bridge import Bridge
from waystation.network.forwarding.handover import forwarded
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.stream import ON_DEMAND, TO_DURABLE, Stream, wire_bytes
from waystation.network.native.commands import (
    Confirm,
    MessagePart,
    Settled,
    StreamEnd,
    StreamStart,
    TimedConfirm,
    Transfer,
)
from waystation.network.native.parts import LARGEST_WHOLE_BYTES, MAX_UNFINISHED_BYTES, OutgoingParts

_MAX_TICKS_MS: Final = 1 << 60


class Unconfirmed:
    """A transfer on its way, or with no `ref` a part of a message."""

    def __init__(self, stream: Stream, ref: MessageRef | None, sequence: i64, persistent: bool) -> None:
        self.stream = stream
        self.ref = ref
        self.sequence = sequence
        self.persistent = persistent
        self.sent_ms: i64 = stream.turn.clock.ticks_ms
        self.through_bytes: i64 = stream.link.share.window.sent_bytes


class Sender:
    def __init__(self, link: Link, bridge: Bridge, may_send_parts: bool) -> None:
        self._bridge = bridge
        self._channel = link.channel
        self._share = link.share
        self._turn = link.channel.turn
        self._may_send_parts = may_send_parts
        self._unconfirmed: deque[Unconfirmed] = deque()
        self._confirmed: i64 = 0
        self._streams: dict[int, Stream] = {}
        self._last_stream: i64 = 0
        self._unfinished: dict[Stream, OutgoingParts] = {}
        self._unfinished_bytes: i64 = 0

    def is_idle(self) -> bool:
        return not self._unconfirmed

    def transmit(self, stream: Stream, ref: MessageRef, message: Message, replayed: bool) -> None:
        if not stream.number:
            self._start(stream)
        if stream.mode == ON_DEMAND:
            stream.window.outstanding += 1
        if ref.size > LARGEST_WHOLE_BYTES and self._needs_parts(ref):
            parts = self._unfinished[stream] = OutgoingParts(ref, message, replayed)
            self._unfinished_bytes += parts.size_bytes
            stream.throttle.sends_parts = True
            self.send_parts(stream)
            return
        self._share.window.sent_bytes += wire_bytes(ref)
        self._channel.write(self._transfer(stream, ref, message, replayed))

    def send_parts(self, stream: Stream) -> None:
        parts = self._unfinished.get(stream)
        if parts is None:
            return
        while not parts.is_finished():
            if not self._share.has_room(stream):
                return
            data = parts.next_part()
            self._turn.spend(1, len(data))
            self._share.window.sent_bytes += len(data)
            self._unconfirmed.append(Unconfirmed(stream, None, 0, False))
            self._channel.write(MessagePart(stream.number, data))
        del self._unfinished[stream]
        self._unfinished_bytes -= parts.size_bytes
        transfer = self._transfer(stream, parts.ref, parts.message, parts.replayed)
        transfer.message = Message()
        self._channel.write(transfer)
        stream.throttle.end_parts()

    def abandon_parts(self) -> None:
        """Gives back the messages that are partly sent, since the link is ending."""
        unfinished, self._unfinished, self._unfinished_bytes = self._unfinished, {}, 0
        release_all([parts.ref for parts in unfinished.values()])

    def _needs_parts(self, ref: MessageRef) -> bool:
        """Whether the message would take more than a quarter of the window, and parts are possible."""
        is_long = ref.size > self._share.window.limit_bytes // 4
        return is_long and self._may_send_parts and self._unfinished_bytes < MAX_UNFINISHED_BYTES

    def _transfer(self, stream: Stream, ref: MessageRef, message: Message, replayed: bool) -> Transfer:
        """Enters the message in the handover, and returns the command to write next."""
        sequence: i64 = 0
        if ref.place == IN_STORE:
            batch = self._turn.store.open_batch
            sequence = self._bridge.in_doubt_log.add(ref)
            self._channel.hold(batch)
        else:
            self._turn.hold_message(self._channel, message, False)
        self._unconfirmed.append(Unconfirmed(stream, ref, sequence, message.persistent))
        retrying, stream.throttle.retrying = stream.throttle.retrying, False
        return Transfer(stream.number, sequence, replayed, retrying, message, roomy=stream.window.is_half_empty())

    def end_stream(self, stream: Stream) -> None:
        if stream.number:
            del self._streams[stream.number]
            self._channel.write(StreamEnd(stream.number))
            stream.number = 0

    def on_confirm(self, confirm: Confirm) -> None:
        if not self._confirmed <= confirm.through <= self._confirmed + len(self._unconfirmed):
            sent = self._confirmed + len(self._unconfirmed)
            raise PeerError(f"it confirmed transfer {confirm.through} after {self._confirmed}, of {sent} sent")
        if confirm.through > self._confirmed:
            self._note_arrival(confirm, self._unconfirmed[confirm.through - self._confirmed - 1])
            self._settle(confirm)
        credits = confirm.credits
        for at in range(0, len(credits) - 1, 2):
            stream = self._streams.get(credits[at])
            if credits[at + 1] < 0:
                raise PeerError(f"it returned a credit of {credits[at + 1]}")
            if stream is not None:
                stream.credit(min(credits[at + 1], int(stream.window.outstanding)))

    def _note_arrival(self, confirm: Confirm, last: Unconfirmed) -> None:
        delay_ms = round_trip_ms = self._turn.clock.ticks_ms - last.sent_ms
        if isinstance(confirm, TimedConfirm):
            if not -_MAX_TICKS_MS < confirm.arrived_ms < _MAX_TICKS_MS:
                raise PeerError(f"its time of {confirm.arrived_ms} is out of range")
            delay_ms = confirm.arrived_ms - last.sent_ms
        self._share.window.note_arrival(last.through_bytes, delay_ms, round_trip_ms)
        self._share.wake()

    def _settle(self, confirm: Confirm) -> None:
        refused = set(confirm.refused)
        returned: list[MessageRef] = []
        last_sequence: i64 = 0
        self._turn.spend(confirm.through - self._confirmed, 0)
        while self._confirmed < confirm.through:
            self._confirmed += 1
            transfer = self._unconfirmed.popleft()
            stream, ref = transfer.stream, transfer.ref
            if ref is None:
                continue
            last_sequence = transfer.sequence or last_sequence
            if refused and self._confirmed in refused:
                returned.append(ref)
                stream.window.outstanding -= 1 if stream.mode == ON_DEMAND else 0
                stream.refuse(confirm.reason)
            else:
                self._bridge.sent += 1
                forwarded(ref)
                stream.window.note_round_trip(self._turn.clock.ticks_ms - transfer.sent_ms)
                stream.confirm()
        if last_sequence:
            self._bridge.in_doubt_log.confirm(last_sequence)
        if returned:
            if last_sequence:
                self.report_settled()
            release_all(returned)

    def report_settled(self) -> None:
        self._channel.hold(self._turn.written_batch)
        self._channel.write(Settled(self._bridge.in_doubt_log.settled))

    def recall(self) -> None:
        """Ends the unconfirmed transfers of a lost link.

        Stored messages stay in doubt. Other persistent queue messages go back, flagged. The rest count as sent, so that
        a subscription that is not durable, shared or not, gets none twice.
        """
        unconfirmed, self._unconfirmed = self._unconfirmed, deque()
        returned: list[MessageRef] = []
        for transfer in unconfirmed:
            ref = transfer.ref
            if ref is None or transfer.sequence:
                continue
            if transfer.persistent and ref.queue.destination.subject().is_queue:
                returned.append(ref)
            else:
                forwarded(ref)
        count_redelivery(returned)
        release_all(returned)
        self.abandon_parts()

    def _start(self, stream: Stream) -> None:
        self._last_stream += 1
        stream.number = self._last_stream
        self._streams[stream.number] = stream
        target = stream.queue.record.text("target") if stream.mode == TO_DURABLE else ""
        self._channel.write(StreamStart(stream.number, stream.mode, stream.key[1], target))
