"""Sends the messages of an old copy to the next newer copy that it can reach, one parcel at a time.

A message is removed when a receipt says that it is stored there. A parcel that is sent again does no harm, since the
newer copy audits what it gets. So neither end stores anything about a parcel.

A late receipt may only mean a slow link. So an empty parcel, a *probe*, follows the messages, and they are sent again
only if its receipt comes first.
"""

import logging
from typing import Final

from waystation.core.queues.fates import note_taken
from waystation.core.queues.message_ref import GONE, MessageRef
from waystation.model.fate import FORWARDED, Fate
from waystation.model.message import Message
from waystation.model.properties import encode_map
from waystation.network.forwarding.handover import forwarded
from waystation.network.moves import fields
from waystation.network.moves.copies import Copies
from waystation.network.moves.copy import Copy
from waystation.network.moves.description import Description
from waystation.network.moves.flush import NEWS_MS, Flush
from waystation.network.moves.gate import flagged
from waystation.network.moves.post import NO_WAY, Post
from waystation.network.native.parcel import BACKLOG, Parcel
from waystation.runtime.clock import Timer
from waystation.runtime.log_fields import about
from waystation.runtime.long_work import LongWork, Steps
from waystation.runtime.turn import Deferred

log: Final = logging.getLogger("waystation.network")

PARCEL_MESSAGES: Final = 128
PARCEL_BYTES: Final = 512 << 10
ALL_PARCELS_BYTES: Final = 8 << 20
"""No parcel of messages sets out while a broker has this much on its way."""
ORDER_MS: Final = 10_000
"""New messages wait this long at most for older ones that are stuck on their way to the old copy."""

_FIRST_PARCEL_BYTES: Final = 32 << 10
_CROSSING_MS: Final = 1500
"""Parcels are sized to take this long at most. During a longer one, the newer copy takes this broker for silent."""
_RETRY_MS: Final = 250
_BEAT_MS: Final = 1000
_LONGEST_WAIT_MS: Final = 30_000


class Allowance:
    """The bytes that all the departures of a broker have on their way."""

    def __init__(self) -> None:
        self.used_bytes = 0
        self.waiting: dict[Departure, None] = {}

    def give_back(self, size_bytes: int) -> None:
        self.used_bytes -= size_bytes
        for _ in range(min(len(self.waiting), 16)):
            departure = next(iter(self.waiting))
            del self.waiting[departure]
            departure.wake()


class Departure(Deferred):
    def __init__(self, copy: Copy, own_id: str, copies: Copies, post: Post, allowance: Allowance) -> None:
        self.copy = copy
        self._own_id = own_id
        self._copies = copies
        self._post = post
        self._allowance = allowance
        self._turn = copy.queue.storage.turn
        self._clock = self._turn.clock
        self.newer: dict[tuple[int, str], Description] = {}
        self.flush = Flush(int(self._clock.ticks_ms))
        self.rounds_alone = 0
        """In how many rounds in a row the whole network has had no newer copy."""
        self.obstacle = ""
        """Why the backlog does not move."""
        self._began_ms = self._progress_ms = int(self._clock.ticks_ms)
        self.has_had_round = False
        """A round has ended since the last news of a newer copy."""
        self._has_rivals = False
        self._asked_at = 0
        self._unchecked_from: int | None = 0
        """The messages from this number on came after the last round began, and some broker did not answer it."""
        self._refs: list[MessageRef] = []
        self._size_bytes = 0
        self._most_bytes = _FIRST_PARCEL_BYTES
        self._filled_ms = 0
        self._serial = int(copy.queue.storage.next_number()) + int(self._clock.now_ms)
        self._probe_serial = -self._serial
        """Changes whenever messages set out, so that an earlier probe says nothing of them."""
        self._may_be_under_way = False
        self._awaits_receipt = False
        self._target: tuple[int, str] = (0, "")
        self._told_last: tuple[int, str] | None = None
        """The copy that has heard that it need not hold its messages back any longer."""
        self._silent: set[tuple[int, str]] = set()
        self._wait_ms = _BEAT_MS
        self._rests = False
        self._stopped = False
        self._has_warned = False
        self._work = LongWork(self._turn)
        self._timer = Timer(self._clock, self._on_timer)
        copy.gate().on_enqueued = self.wake

    def wake(self) -> None:
        self._turn.later(self)

    def on_asked(self) -> None:
        self._asked_at = int(self.copy.queue.storage.next_number())

    def go_on(self, has_rivals: bool, have_all_answered: bool) -> None:
        """Called after each round, which may have found a way or ended the wait for older messages."""
        self.has_had_round, self._has_rivals = True, has_rivals
        self._unchecked_from = None if have_all_answered else self._asked_at
        if self.obstacle == NO_WAY or self.copy.queue.ready or self._is_last():
            self.wake()

    def hurry(self) -> None:
        """Tries again soon, since the links or the newer copies have changed."""
        self._wait_ms = _BEAT_MS
        self._timer.set(_BEAT_MS if self._awaits_receipt else 0)

    def stop(self) -> None:
        self._stopped = True
        self._timer.release()
        self.copy.gate().on_enqueued = None
        self._allowance.waiting.pop(self, None)
        self._end_parcel(0)

    def is_idle(self) -> bool:
        """Whether it has nothing to do until a broker that is away returns."""
        return not self.newer or (self._told_last is not None and self.copy.is_empty())

    def has_told_last(self) -> bool:
        return self._told_last is not None

    def run(self) -> None:
        if self._stopped or self._awaits_receipt or self._rests:
            return
        copy = self.copy
        if copy.consumer() is not None:
            return
        if self._awaits_news():
            self._timer.set(_RETRY_MS)
        elif self._choose_target():
            self._send()
        else:
            if self.newer and self._wait_ms == _LONGEST_WAIT_MS and not self._has_warned:
                self._has_warned = True
                log.warning(
                    "%s cannot follow its subscriber to %r: %s",
                    copy,
                    copy.subscription.moved_to,
                    NO_WAY,
                    extra=about(copy.queue.destination, peer=copy.subscription.moved_to),
                )
            self.obstacle = NO_WAY if self.newer else ""
            self._wait()

    def _on_timer(self) -> None:
        if self._awaits_receipt:
            self._silent.add(self._target)
            self.obstacle = f"its new broker does not answer, or {NO_WAY}"
        self._awaits_receipt = self._rests = False
        self.wake()

    def _wait(self) -> None:
        self._timer.cancel()
        self._timer.set(self._wait_ms)
        self._wait_ms = min(2 * self._wait_ms, _LONGEST_WAIT_MS)

    def _awaits_news(self) -> bool:
        """Whether to wait for word of the next newer copy, or for a route to it, before a later one is chosen."""
        if not self.newer:
            return False
        broker = min(self.newer)[1]
        if broker == self._own_id or (self.copy.has_left() and not self.has_had_round):
            return not self.has_had_round
        is_recent = int(self._clock.ticks_ms) - self._began_ms < NEWS_MS
        return is_recent and len(self.newer) > 1 and not self._link_to(broker)

    def _choose_target(self) -> bool:
        """Picks the oldest of the newer copies, since that one knows what the subscriber has had next."""
        reachable = [key for key in sorted(self.newer) if key[1] == self._own_id or self._link_to(key[1])]
        if self._silent.issuperset(reachable):
            self._silent.clear()
        for key in reachable:
            if key not in self._silent:
                self._target = key
                return True
        return False

    def _parcel(self, broker: str) -> Parcel:
        return Parcel(BACKLOG, broker, (), self.copy.queue.destination, self.copy.selector)

    def _link_to(self, broker: str) -> bool:
        return self._post.link_toward(self._parcel(broker)) is not None

    def _send(self) -> None:
        copy, queue = self.copy, self.copy.queue
        if self._target[1] == self._own_id:
            self._end_parcel(0)
            self._rests = True
            self._work.add(self._hand_over_here())
            return
        if self._may_be_under_way:
            self._post_parcel({**self._header(False), "serial": self._probe_serial}, [])
            return
        if copy.has_left() and not self._refs and queue.ready:
            if self._allowance.used_bytes >= ALL_PARCELS_BYTES:
                self._allowance.waiting[self] = None
            else:
                self._fill()
        if not all(queue.is_loadable(ref, self.wake) for ref in self._refs if ref.state != GONE):
            return
        is_last = self._is_last()
        if not self._refs and self._told_last == self._target:
            return
        messages = [self._load(ref) for ref in self._refs if ref.state != GONE]
        self._refs = [ref for ref in self._refs if ref.state != GONE]
        self._may_be_under_way = len(messages) > 0
        self._probe_serial -= 1
        self._post_parcel({**self._header(is_last), "serial": self._serial}, messages)

    def _post_parcel(self, header: dict[str, object], messages: list[Message]) -> None:
        parcel = self._parcel(self._target[1])
        link = self._post.link_toward(parcel)
        assert link is not None
        told = {**header, "to": self._target[0]}
        parcel.body, parcel.messages = encode_map(told), tuple(messages)
        self._post.send(link, parcel)
        self._awaits_receipt = True
        self._wait_ms = max(self._wait_ms, 2 * _BEAT_MS)
        self._wait()

    def _header(self, is_last: bool) -> dict[str, object]:
        gate = self.copy.gate()
        header: dict[str, object] = {"from": self._copies.tell(self.copy), "last": is_last}
        if self._told_last != self._target and (is_last or not self._refs):
            header["newest"] = {**gate.had_before, **{key.hex(): value for key, value in gate.newest.items()}}
        return header

    def _is_last(self) -> bool:
        """Whether nothing is left, here or on its way here, that the newer copy's own messages could overtake."""
        copy = self.copy
        has_waited = int(self._clock.ticks_ms) - self._progress_ms >= ORDER_MS
        return copy.has_left() and not (copy.queue.ready or copy.holds()) and (self.flush.keeps_order() or has_waited)

    def _fill(self) -> None:
        queue = self.copy.queue
        while len(self._refs) < PARCEL_MESSAGES:
            ref = queue.backlog.oldest_ready()
            if ref is None or (self._refs and self._size_bytes + ref.size > self._most_bytes):
                break
            queue.claim(ref)
            self._refs.append(ref)
            self._size_bytes += int(ref.size)
        self._allowance.used_bytes += self._size_bytes
        self._filled_ms = int(self._clock.ticks_ms)
        self._serial += 1

    def _load(self, ref: MessageRef) -> Message:
        message = self.copy.queue.storage.load(ref)
        note_taken(ref, message, Fate(FORWARDED, self.copy.subscription.moved_to))
        self._turn.spend(1, ref.size)
        return flagged(message) if self._flags(ref, message) else message

    def _flags(self, ref: MessageRef, message: Message) -> bool:
        """Whether the message may be going past a copy from which the subscriber has had it."""
        is_unchecked = self._unchecked_from is not None and int(ref.number) >= self._unchecked_from
        if is_unchecked and (len(message.broker_path) > 0 or int(message.broker_in_time) < self._target[0]):
            return True
        return self._has_rivals or any(key < self._target for key in self.newer)

    def _hand_over_here(self) -> Steps:
        """The subscriber has come back to this broker, where it has a new copy."""
        copy, newer = self.copy, self._copies.find(self.copy.name, self._target[0])
        if newer is not None:
            self._leave()
            own = Description(self._own_id, self._copies.tell(copy))
            self._copies.expect(newer, own, {})
            yield from newer.gate().take_all(copy.queue, self.hurry, self._flags)
            if not (self._stopped or newer.queue.deleted):
                is_last = self._is_last()
                self._copies.expect(newer, own, self._header(is_last))
                self._told_last = self._target if is_last else self._told_last
        self._rests = copy.queue.ready > 0
        if self._rests or self._told_last != self._target:
            self._timer.set(_RETRY_MS)

    def on_receipt(self, receipt: dict[str, object]) -> None:
        serial = fields.number(receipt, "serial")
        is_probe = self._may_be_under_way and serial == self._probe_serial
        if not (is_probe or serial == self._serial) or self._stopped:
            return
        if receipt.get("unknown"):
            self.newer.pop((fields.number(receipt, "to"), fields.text(receipt, "broker")), None)
        if is_probe or receipt.get("unknown"):
            self._awaits_receipt = self._may_be_under_way = False
            self.wake()
            return
        self._serial += 1
        self._awaits_receipt, self._wait_ms, self.obstacle = False, _BEAT_MS, fields.text(receipt, "refusal")
        self._timer.cancel()
        if self.copy.consumer() is not None:
            return
        had_left, taken = self.copy.has_left(), fields.number(receipt, "taken")
        self._leave()
        if taken:
            self._progress_ms = int(self._clock.ticks_ms)
            crossing_bytes = self._size_bytes * _CROSSING_MS // max(self._progress_ms - self._filled_ms, 1)
            self._most_bytes = min(max(crossing_bytes, _FIRST_PARCEL_BYTES), PARCEL_BYTES)
        self._end_parcel(taken)
        if receipt.get("last"):
            self._told_last = self._target
        self._rests = bool(self.obstacle)
        if self._rests:
            self._timer.set(_RETRY_MS)
        elif self.copy.queue.ready or not had_left or (self._is_last() and self._told_last != self._target):
            self.wake()
        elif self._told_last != self._target:
            self._timer.set(_BEAT_MS)

    def _leave(self) -> None:
        if not self.copy.has_left():
            self._copies.leave(self.copy)

    def _end_parcel(self, taken: int) -> None:
        refs, self._refs, self._may_be_under_way = self._refs, [], False
        for ref in refs[:taken]:
            if ref.state != GONE:
                forwarded(ref)
        self._turn.spend(len(refs), 0)
        if not self.copy.queue.deleted:
            self.copy.queue.release(refs[taken:])
        size_bytes, self._size_bytes = self._size_bytes, 0
        self._allowance.give_back(size_bytes)
