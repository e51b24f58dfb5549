"""Keeps a queue's groups in order when their messages change their way, as when a consumer has left.

A broker that holds a `Line` asks the peer that took its last message how far the line has finished. The peer answers
from its own consumers, or asks the one that it passed the message to. So the question follows the messages, however
they wander, and no other broker is involved.
"""

from collections import OrderedDict
from typing import Final

from mypy_extensions import i64

from waystation.core.queues.message_ref import GONE, READY, MessageRef
from waystation.core.queues.queue import Queue
from waystation.core.queues.subscriber import Subscriber
from waystation.model.message import Message
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.owners.line import HERE, Line, Step
from waystation.network.forwarding.owners.notes import Note, address, noted
from waystation.network.forwarding.queue_stream import QueueStream
from waystation.network.routing.bids import WINDING_UP, LineMark, LineProgress
from waystation.network.routing.next_hop import NextHop
from waystation.runtime.clock import Timer
from waystation.runtime.turn import DeferredCall

MAX_LINES: Final = 100_000
MAX_MARKS: Final = 200
"""The most in one `LineProgress`."""
GIVE_UP_MS: Final = 30_000
"""After this long with no progress a line holds nothing, so that a stuck consumer holds up no other."""

_MAX_CHARACTERS: Final = 20_000
_CHECK_MS: Final = 100
_LINES_PER_MS: Final = 10
"""Many lines are checked less often, so that those which wait for long take little of the CPU."""
_ASK_MS: Final = 500
_ASKER_MS: Final = 4 * _ASK_MS
"""A peer that has not asked for this long no longer waits."""
_UNWANTED_MS: Final = 3000
"""Messages that no subscriber has wanted for this long, though all have room, are no longer waited for."""
_REWIND_MS_A_HOLD: Final = 3
_LONGEST_REWIND_MS: Final = 2000
_NONE: Final = 1 << 62


class Lines:
    def __init__(self, queue: Queue, entry: str, sending: dict[NextHop, Link]) -> None:
        self._queue = queue
        self._entry = entry
        """Names this broker and its start, since numbers can repeat after a restart."""
        self._sending = sending
        self._turn = queue.storage.turn
        self._clock = queue.clock
        self._lines: OrderedDict[tuple[str, str], Line] = OrderedDict()
        self._watched: dict[Line, None] = {}
        """Those that hold messages, or that a peer waits for."""
        self._due: dict[Line, None] = {}
        self._work = DeferredCall(self._run)
        self._check = Timer(self._clock, self._check_all)
        self._lowest_passed: i64 = _NONE
        """The lowest number in the queue that has passed since a check last found that a message had left."""
        self._moved_from: i64 = _NONE
        """The lines behind this number were moving up before the last check."""
        self._oldest_ready: i64 = 0
        self._dequeued: i64 = 0
        self.awaits_exclusive = False
        """The queue offers nothing, since it is asking who its exclusive consumer is."""
        self._holders = 0
        self.holds = 0
        """How often a message has been held."""
        self._holds_at_rewind = 0
        self._rewound_ms = 0
        self._rewind_to: i64 = _NONE
        self._rewind = Timer(self._clock, self._offer_again)

    def stop(self) -> None:
        self._check.release()
        self._rewind.release()
        self._due = {}
        self._work = DeferredCall(lambda: None)  # the old one refers to this object

    def is_holding(self) -> bool:
        return self._holders > 0

    def wind_up(self) -> bool:
        """Returns whether all that went to peers has finished, and asks about the rest."""
        unfinished = [line for line in self._lines.values() if line.away()]
        self._turn.spend(len(self._lines) // 16, 0)
        for line in unfinished:
            line.winds_up = line.winds_up or line not in self._watched
            self._watch(line)
        return not unfinished

    def note_arrival(self, group: str, note: Note, ref: MessageRef) -> None:
        self._line(group, note.entry).note_arrival(Step(note.number, HERE, ref, 0), note.finished)

    def allows(self, group: str, subscriber: Subscriber, ref: MessageRef, message: Message) -> bool:
        """Whether the subscriber may take a message now. If not, it is offered again when that has changed."""
        note = self._note(ref, message)
        line = self._line(group, note.entry)
        was_holding = line.first_held > 0
        if line.allows(self._step(note, subscriber, ref)):
            return True
        self.holds += 1
        self._holders += 0 if was_holding else 1
        self._watch(line)
        return False

    def note_waiting(self, group: str, subscriber: Subscriber, ref: MessageRef, message: Message) -> None:
        """Notes a message that cannot take its way yet, so that later ones wait for it."""
        note = self._note(ref, message)
        self._line(group, note.entry).note_waiting(self._step(note, subscriber, ref))

    def end_wait(self, group: str, ref: MessageRef, message: Message) -> None:
        """Lets later messages go on without this one, which its group's owner may not match.

        They are offered at the next check. At once, a subscriber that holds it again could make the broker spin.
        """
        self._line(group, self._note(ref, message).entry).end_wait(ref)

    def note_passed(self, group: str, owner: str, subscriber: Subscriber, ref: MessageRef, message: Message) -> None:
        """Called just before a subscriber takes a message."""
        note = self._note(ref, message)
        line, step = self._line(group, note.entry), self._step(note, subscriber, ref)
        if step.way != HERE:
            address(message, Note(owner, note.entry, note.number, line.reach(step.ticks_ms)))
        self._lowest_passed = min(self._lowest_passed, ref.number)
        if line.note_passed(step):
            self._release(line)

    def hear(self, link: Link, progress: LineProgress) -> None:
        self._turn.spend(len(progress.marks), 0)
        for mark in progress.marks:
            if progress.asks:
                self._on_question(link, mark)
            else:
                self._on_answer(link, mark)

    def _on_question(self, link: Link, mark: LineMark) -> None:
        line = self._line(mark.group, mark.entry)
        line.askers[link], line.told = int(self._clock.ticks_ms), -1
        line.asked_for = max(line.asked_for, mark.number)
        line.winds_up = mark.idle_ms == WINDING_UP and (line.winds_up or line not in self._watched)
        self._watch(line)
        self._look_soon(line)

    def _on_answer(self, link: Link, mark: LineMark) -> None:
        line = self._lines.get((mark.group, mark.entry))
        if line is None or line not in self._watched or not any(step.way == link.peer for step in line.away()):
            return
        line.finished = max(line.finished, mark.number)
        idle_ms = min(max(mark.idle_ms, 0), GIVE_UP_MS) + _ASK_MS
        line.progress_ms = max(line.progress_ms, self._clock.ticks_ms - idle_ms)
        self._look_soon(line)

    def _note(self, ref: MessageRef, message: Message) -> Note:
        """Each priority is a line of its own where it enters, since the higher ones are meant to overtake."""
        return noted(message) or Note("", f"{self._entry} {ref.priority_list}", ref.number)

    def _step(self, note: Note, subscriber: Subscriber, ref: MessageRef) -> Step:
        way = subscriber.link.peer if isinstance(subscriber, QueueStream) and subscriber.finds_owners else HERE
        return Step(note.number, way, ref, self._clock.ticks_ms)

    def _line(self, group: str, entry: str) -> Line:
        line = self._lines.get((group, entry))
        if line is not None:
            self._lines.move_to_end((group, entry))
            return line
        if len(self._lines) >= MAX_LINES:
            quietest = self._lines.popitem(last=False)[1]
            self._watched.pop(quietest, None)
            self._release(quietest)
        line = self._lines[group, entry] = Line(group, entry)
        return line

    def _release(self, line: Line) -> None:
        """Has the held messages offered again. That looks at other lines' too, so it waits while those are many."""
        if not line.first_held:
            return
        self._rewind_to = min(self._rewind_to, line.first_held)
        line.first_held = line.awaited = 0
        self._holders -= 1
        gap_ms = min((self.holds - self._holds_at_rewind) * _REWIND_MS_A_HOLD, _LONGEST_REWIND_MS)
        wait_ms = self._rewound_ms + gap_ms - int(self._clock.ticks_ms)
        if self._holders and wait_ms > 0:
            self._rewind.set(wait_ms)
        else:
            self._offer_again()

    def _offer_again(self) -> None:
        first, self._rewind_to = self._rewind_to, _NONE
        self._rewind.cancel()
        self._rewound_ms, self._holds_at_rewind = int(self._clock.ticks_ms), self.holds
        for subscription in list(self._queue.subscriptions):
            self._queue.reconsider(subscription, first)

    # Watching.

    def _watch(self, line: Line) -> None:
        if line not in self._watched:
            self._watched[line] = None
            line.progress_ms = line.wanted_ms = self._clock.ticks_ms
            line.asked_ms = self._clock.ticks_ms - _ASK_MS
            self._look_soon(line)

    def _look_soon(self, line: Line) -> None:
        self._due[line] = None
        self._turn.soon(self._work)

    def _check_all(self) -> None:
        self._moved_from = _NONE
        if self._dequeued != self._queue.counters.dequeued:
            oldest, before = self._queue.backlog.oldest_ready(), self._oldest_ready
            self._oldest_ready = 0 if oldest is None else oldest.number
            self._moved_from = min(self._lowest_passed, before if 0 < before != self._oldest_ready else _NONE)
            self._lowest_passed, self._dequeued = _NONE, self._queue.counters.dequeued
        self._due.update(self._watched)
        self._turn.soon(self._work)

    def _run(self) -> None:
        if self._queue.deleted:
            return
        links = {link.peer: link for link in self._sending.values()}
        outbox = _Outbox(self._queue)
        is_idle = not (self._queue.paused or self._queue.dispatcher.holds or self.awaits_exclusive) and all(
            each.subscriber.has_room() and not each.resting for each in self._queue.subscriptions
        )
        while self._due:
            self._look_at(self._due.popitem()[0], links, is_idle, outbox)
            self._turn.spend(1, 0)
            if self._due and self._turn.is_spent():
                self._turn.later(self._work)
                break
        outbox.send_all()
        if self._watched:
            self._check.set(max(_CHECK_MS, len(self._watched) // _LINES_PER_MS))

    def _look_at(self, line: Line, links: dict[str, Link], is_idle: bool, outbox: "_Outbox") -> None:
        ticks_ms, before = self._clock.ticks_ms, line.finished
        self._ask_about(line, links, outbox)
        if not (is_idle and line.is_passed_over()):
            line.wanted_ms = ticks_ms
        elif ticks_ms - line.wanted_ms >= _UNWANTED_MS:
            line.skip_waiting()
        reach = line.reach(ticks_ms)
        if line.finished > before or line.is_behind(self._moved_from):
            line.progress_ms = ticks_ms
        elif ticks_ms - line.progress_ms >= GIVE_UP_MS:
            line.give_up()
            line.progress_ms, reach = ticks_ms, line.reach(ticks_ms)
        reach = line.finished if line.winds_up else reach
        line.askers = {link: ms for link, ms in line.askers.items() if ticks_ms - ms < _ASKER_MS}
        if reach >= line.highest:  # any later one was refused, came before a restart, or went to another queue
            reach = max(reach, line.asked_for)
        if reach > line.told:
            line.told = reach
            for link in line.askers:
                outbox.add(link, False, LineMark(line.group, line.entry, reach, ticks_ms - line.progress_ms))
        if line.first_held and line.may_go_on(ticks_ms):
            self._release(line)
        is_awaited_here = line.first_held > 0 or (line.winds_up and len(line.away()) > 0)
        if not is_awaited_here and (not line.askers or reach >= line.highest):
            line.askers, line.winds_up = {}, False
            self._watched.pop(line, None)

    def _ask_about(self, line: Line, links: dict[str, Link], outbox: "_Outbox") -> None:
        """Asks only about what the peer has confirmed, since a question could overtake a message."""
        is_time = self._clock.ticks_ms - line.asked_ms >= _ASK_MS
        for step in line.away():
            if step.ref.state == READY and not step.precedes:
                continue
            link = links.get(step.way)
            if link is None or not link.finds_owners:
                line.finished = max(line.finished, step.number)  # its path has broken
            elif is_time and (step.precedes or step.ref.state == GONE):
                line.asked_ms = self._clock.ticks_ms
                outbox.add(
                    link, True, LineMark(line.group, line.entry, step.number, WINDING_UP if line.winds_up else 0)
                )


class _Outbox:
    """Gathers marks into few commands."""

    def __init__(self, queue: Queue) -> None:
        self._name = queue.destination
        self._marks: dict[tuple[Link, bool], list[LineMark]] = {}
        self._characters = 0

    def add(self, link: Link, asks: bool, mark: LineMark) -> None:
        marks = self._marks.setdefault((link, asks), [])
        marks.append(mark)
        self._characters += len(mark.group) + len(mark.entry)
        if len(marks) == MAX_MARKS or self._characters > _MAX_CHARACTERS:
            self.send_all()

    def send_all(self) -> None:
        for (link, asks), marks in self._marks.items():
            if not link.channel.closed:
                link.channel.write(LineProgress(self._name, tuple(marks), asks))
        self._marks, self._characters = {}, 0
