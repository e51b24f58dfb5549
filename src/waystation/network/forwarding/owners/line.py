"""The messages of one group that entered the network at one broker, as they pass through this one.

They stay in order while they all go one way. Before one goes another way, those before it must have *finished*: a
consumer has acknowledged them, or they are gone. Or they must have come back here, and gone the new way first.
"""

from typing import Final

from mypy_extensions import i64

from waystation.core.queues.message_ref import GONE, READY, TAKEN, MessageRef
from waystation.network.forwarding.link import Link

HERE: Final = ""
"""The way to a consumer of this broker. Any other way is a peer's id."""

_HELD_MS: Final = 1000
"""A message that a consumer has held this long lets the next one follow, since it may be waiting for that."""


class Step:
    """A message, and the way that it went or would go."""

    def __init__(self, number: i64, way: str, ref: MessageRef, ticks_ms: i64) -> None:
        self.number = number
        self.way = way
        self.ref = ref
        self.ticks_ms = ticks_ms


class Line:
    def __init__(self, group: str, entry: str) -> None:
        self.group = group
        self.entry = entry
        self.finished: i64 = 0
        """The messages up to this number have finished."""
        self.highest: i64 = 0
        """The highest number that has come here."""
        self._arrival: Step | None = None
        """The last to come over a link, until it passes. It may expire or be purged instead."""
        self.newest: Step | None = None
        """The highest number that has passed."""
        self.latest: Step | None = None
        """What passed last. It is older than `newest` while messages are passing again."""
        self._sample: Step | None = None
        """One that a consumer here has taken. It shows progress while `latest` is always too new to be acknowledged."""
        self._jumper: Step | None = None
        """The last one that passed newer messages which were ahead of it in the queue."""

        # While it holds messages.
        self.waiting: Step | None = None
        """The oldest that has not passed when it was its turn."""
        self.first_held: i64 = 0
        """The lowest number in the queue of those that wait for this line."""
        self.awaited: i64 = 0
        """The number that has to finish for them."""

        # While it is watched.
        self.askers: dict[Link, int] = {}
        """The peers that wait for it, and when each last asked."""
        self.told: i64 = 0
        self.asked_ms: i64 = 0
        self.progress_ms: i64 = 0

    def note_arrival(self, step: Step, finished: i64) -> None:
        self.highest, self.finished = max(self.highest, step.number), max(self.finished, finished)
        if step.ref.state == READY:
            self._arrival = step

    def allows(self, step: Step) -> bool:
        """Whether a message may go this way now. If not, it is held."""
        awaited = self._awaited_by(step)
        if not (awaited or _is_before(self.waiting, step) or _is_before(self._jumper, step)):
            return True
        self.awaited = min(self.awaited or awaited, awaited or self.awaited)
        self.first_held = min(self.first_held or step.ref.number, step.ref.number)
        self.note_waiting(step)
        return False

    def note_waiting(self, step: Step) -> None:
        if not _is_before(self.waiting, step):
            self.waiting = step

    def note_passed(self, step: Step) -> bool:
        """Returns whether the held messages should be looked at again."""
        if self.first_held and self.first_held < step.ref.number:
            self._jumper = step
        if self._arrival is not None and self._arrival.ref is step.ref:
            self._arrival = None
        self.highest = max(self.highest, step.number)
        self._note_acknowledged()
        if step.way != HERE or self._sample is None:
            self._sample = step if step.way == HERE else None
        self.latest, self.progress_ms = step, step.ticks_ms
        if self.newest is None or step.number >= self.newest.number:
            self.newest = step
        was_waiting = self.waiting is not None and self.waiting.ref is step.ref
        if was_waiting:
            self.waiting = None
        return self.first_held > 0 and (
            was_waiting or self.newest is step or (self._jumper is step and not self.awaited)
        )

    def reach(self, ticks_ms: i64) -> i64:
        """The number up to which no message needs to be waited for."""
        self._note_acknowledged()
        if self._arrival is not None and self._arrival.ref.state == GONE:
            self.finished, self._arrival = max(self.finished, self._arrival.number), None
        reach = self.finished
        for step in self.ends():
            if step.way != HERE or step.number <= reach:
                continue
            if step.ref.state == GONE:
                reach = self.finished = step.number
            elif step.ref.state == TAKEN and ticks_ms - step.ticks_ms >= _HELD_MS:
                reach = step.number
        return reach

    def ends(self) -> list[Step]:
        """Where its messages went: `latest`, and `newest` if that is another."""
        if self.latest is None or self.newest is None:
            return []
        return [self.latest] if self.latest is self.newest else [self.latest, self.newest]

    def may_go_on(self, ticks_ms: i64) -> bool:
        """Whether something has changed that the held messages wait for."""
        if self.awaited:
            return self.reach(ticks_ms) >= self.awaited
        return not any(step is not None and step.ref.state == READY for step in (self.waiting, self._jumper))

    def give_up(self) -> None:
        self.finished = max(self.finished, self.highest)
        self.waiting = self._jumper = None

    def _awaited_by(self, step: Step) -> i64:
        latest, newest = self.latest, self.newest
        if latest is None or newest is None or step.number <= latest.number:
            return 0
        awaited = 0 if latest.way == step.way else latest.number
        if newest is not latest and step.number > newest.number and not (newest.way == step.way == HERE):
            awaited = newest.number
        return awaited if awaited and self.reach(step.ticks_ms) < awaited else 0

    def _note_acknowledged(self) -> None:
        sample = self._sample
        if sample is not None and sample.ref.state == GONE:
            self.finished, self._sample = max(self.finished, sample.number), None


def _is_before(other: Step | None, step: Step) -> bool:
    """Whether `other` is older, and is waiting in the queue."""
    return other is not None and other.number < step.number and other.ref.state == READY
