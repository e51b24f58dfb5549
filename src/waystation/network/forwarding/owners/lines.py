"""Keeps a queue's groups in order when their messages change their way, as when a consumer has left.

A broker that holds a `Line` asks the peer that took its last message how far the line has finished. The peer answers
from its own consumers, or asks the one that it passed the message to. So the question follows the messages, however
they wander, and no other broker is involved.
"""

from collections import OrderedDict
from typing import Final

from waystation.core.queues.message_ref import GONE, READY, MessageRef
from waystation.core.queues.queue import Queue
from waystation.core.queues.subscriber import Subscriber
from waystation.model.message import Message
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.owners.line import HERE, Line, Step
from waystation.network.forwarding.owners.notes import Note, address, noted
from waystation.network.forwarding.queue_stream import QueueStream
from waystation.network.routing.bids import LineMark, LineProgress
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


class Lines:
    def __init__(self, queue: Queue, own_id: str, sending: dict[NextHop, Link]) -> None:
        self._queue = queue
        self._own_id = own_id
        self._sending = sending
        self._turn = queue.storage.turn
        self._clock = queue.clock
        self._lines: OrderedDict[tuple[str, str], Line] = OrderedDict()
        self._watched: dict[Line, None] = {}
        """Those that hold messages, or that a peer waits for."""
        self._due: dict[Line, None] = {}
        self._work = DeferredCall(self._run)
        self._check = Timer(self._clock, self._check_all)

    def stop(self) -> None:
        self._check.release()
        self._due = {}
        self._work = DeferredCall(lambda: None)  # the old one refers to this object

    def note_arrival(self, group: str, note: Note, ref: MessageRef) -> None:
        self._line(group, note.entry).note_arrival(Step(note.number, HERE, ref, 0), note.finished)

    def allows(self, group: str, subscriber: Subscriber, ref: MessageRef, message: Message) -> bool:
        """Whether the subscriber may take a message now. If not, it is offered again when that has changed."""
        note = self._note(ref, message)
        line = self._line(group, note.entry)
        if line.allows(self._step(note, subscriber, ref)):
            return True
        self._watch(line)
        return False

    def note_waiting(self, group: str, subscriber: Subscriber, ref: MessageRef, message: Message) -> None:
        """Notes a message that cannot take its way yet, so that later ones wait for it."""
        note = self._note(ref, message)
        self._line(group, note.entry).note_waiting(self._step(note, subscriber, ref))

    def note_unwanted(self, group: str, ref: MessageRef, message: Message) -> None:
        """Notes a message that its group's owner does not match. Later ones go on without it."""
        line = self._line(group, self._note(ref, message).entry)
        if line.waiting is not None and line.waiting.ref is ref:
            line.waiting = None
            self._release(line)

    def note_passed(self, group: str, owner: str, subscriber: Subscriber, ref: MessageRef, message: Message) -> None:
        """Called just before a subscriber takes a message."""
        note = self._note(ref, message)
        line, step = self._line(group, note.entry), self._step(note, subscriber, ref)
        if step.way != HERE:
            address(message, Note(owner, note.entry, note.number, line.reach(step.ticks_ms)))
        if line.note_passed(step):
            self._release(line)

    def hear(self, link: Link, progress: LineProgress) -> None:
        self._turn.spend(len(progress.marks), 0)
        for mark in progress.marks:
            line = self._line(mark.group, mark.entry)
            if progress.asks:
                line.askers[link], line.told = int(self._clock.ticks_ms), 0
                if mark.number > line.highest:  # it came before a restart, or went to another queue
                    line.finished = mark.number
                self._watch(line)
            elif mark.number > line.finished and any(step.way == link.peer for step in line.ends()):
                line.finished, line.progress_ms = mark.number, self._clock.ticks_ms
            if line in self._watched:
                self._look_soon(line)

    def _note(self, ref: MessageRef, message: Message) -> Note:
        """Each priority is a line of its own where it enters, since the higher ones are meant to overtake."""
        return noted(message) or Note("", f"{self._own_id} {ref.priority_list}", ref.number)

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
        first, line.first_held, line.awaited = line.first_held, 0, 0
        for subscription in list(self._queue.subscriptions) if first else []:
            self._queue.reconsider(subscription, first)

    # Watching.

    def _watch(self, line: Line) -> None:
        if line not in self._watched:
            self._watched[line] = None
            line.progress_ms, line.asked_ms = self._clock.ticks_ms, self._clock.ticks_ms - _ASK_MS
            self._look_soon(line)

    def _look_soon(self, line: Line) -> None:
        self._due[line] = None
        self._turn.soon(self._work)

    def _check_all(self) -> None:
        self._due.update(self._watched)
        self._turn.soon(self._work)

    def _run(self) -> None:
        if self._queue.deleted:
            return
        links = {link.peer: link for link in self._sending.values()}
        outbox = _Outbox(self._queue)
        while self._due:
            self._look_at(self._due.popitem()[0], links, outbox)
            self._turn.spend(1, 0)
            if self._due and self._turn.is_spent():
                self._turn.later(self._work)
                break
        outbox.send_all()
        if self._watched:
            self._check.set(max(_CHECK_MS, len(self._watched) // _LINES_PER_MS))

    def _look_at(self, line: Line, links: dict[str, Link], outbox: "_Outbox") -> None:
        ticks_ms, before = self._clock.ticks_ms, line.finished
        self._ask_about(line, links, outbox)
        reach = line.reach(ticks_ms)
        if line.finished > before:
            line.progress_ms = ticks_ms
        elif ticks_ms - line.progress_ms >= GIVE_UP_MS:
            line.give_up()
            line.progress_ms, reach = ticks_ms, line.reach(ticks_ms)
        line.askers = {link: ms for link, ms in line.askers.items() if ticks_ms - ms < _ASKER_MS}
        if reach > line.told:
            line.told = reach
            for link in line.askers:
                outbox.add(link, False, LineMark(line.group, line.entry, reach))
        if line.first_held and line.may_go_on(ticks_ms):
            self._release(line)
        if not line.first_held and (not line.askers or reach >= line.highest):
            line.askers = {}
            self._watched.pop(line, None)

    def _ask_about(self, line: Line, links: dict[str, Link], outbox: "_Outbox") -> None:
        """Asks only about what the peer has confirmed, since a question could overtake a message."""
        is_time = self._clock.ticks_ms - line.asked_ms >= _ASK_MS
        for step in line.ends():
            if step.way == HERE or step.number <= line.finished or step.ref.state == READY:
                continue
            link = links.get(step.way)
            if link is None or not link.finds_owners:
                line.finished = step.number  # its path has broken
            elif is_time and step.ref.state == GONE:
                line.asked_ms = self._clock.ticks_ms
                outbox.add(link, True, LineMark(line.group, line.entry, step.number))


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
