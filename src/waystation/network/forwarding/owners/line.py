"""The messages of one group that entered the network at one broker, as they pass through this one.

They stay in order while they all go one way. Before one goes another way, those before it must have *finished*: a
consumer has acknowledged them, or they are gone. Or they must have come back here, and gone the new way first.
"""

from bisect import insort
from typing import Final

from mypy_extensions import i64

from waystation.core.queues.message_ref import GONE, READY, TAKEN, MessageRef
from waystation.network.forwarding.link import Link

HERE: Final = ""
"""The way to a consumer of this broker. Any other way is a peer's id."""
_BACK: Final = "\0"
"""Replaces the way of a message that has come back, and has not passed again."""

_HELD_MS: Final = 1000
"""A message that a consumer has held this long lets the next one follow, since it may be waiting for that."""


class Step:
    """A message, and the way that it went or would go."""

    def __init__(self, number: i64, way: str, ref: MessageRef, ticks_ms: i64) -> None:
        self.number = number
        self.way = way
        self.ref = ref
        self.ticks_ms = ticks_ms
        self.precedes = False
        """It stands for all that went this way before `ref`, which the peer has refused."""


class Line:
    def __init__(self, group: str, entry: str) -> None:
        self.group = group
        self.entry = entry
        self.finished: i64 = 0
        """The messages up to this number have finished."""
        self.highest: i64 = 0
        """The highest number that has come here."""
        self._newest: Step | None = None
        """The highest number that has passed."""
        self._latest: Step | None = None
        """What passed last. It is older than `_newest` while messages are passing again."""
        self._jumper: Step | None = None
        """The last one that passed newer messages which were ahead of it in the queue."""
        self._stays = _Stays()

        # While it holds messages.
        self._waiting: Step | None = None
        """The oldest that could not take its way when it was its turn."""
        self._held: Step | None = None
        """The oldest that it has held. No later one passes first, however late that is offered again."""
        self.first_held: i64 = 0
        """The lowest number in the queue of those that wait for this line."""
        self.awaited: i64 = 0
        """The number that has to finish for them."""

        # While it is watched.
        self.askers: dict[Link, int] = {}
        """The peers that wait for it, and when each last asked."""
        self.winds_up = False
        """Only an idle queue waits for it, to be removed. No message does, so one that a consumer holds counts too."""
        self.asked_for: i64 = 0
        """The highest number that they have asked about. It may never have come here."""
        self.told: i64 = 0
        self.asked_ms: i64 = 0
        self.progress_ms: i64 = 0
        self.wanted_ms: i64 = 0
        """When a subscriber last might have taken its oldest message."""

    def note_arrival(self, step: Step, finished: i64) -> None:
        self.highest, self.finished = max(self.highest, step.number), max(self.finished, finished)
        for end in (self._latest, self._newest):
            if end is not None and end.number == step.number and end.ref is not step.ref:
                end.way = _BACK
        self._stays.add(step)

    def allows(self, step: Step) -> bool:
        """Whether a message may go this way now. If not, it is held."""
        self.winds_up = False
        self._take_back(step)
        awaited = self._awaited_by(step)
        is_behind = _is_before(self._waiting, step) or _is_before(self._held, step) or _is_before(self._jumper, step)
        if not (awaited or is_behind):
            return True
        self.awaited = min(self.awaited or awaited, awaited or self.awaited)
        self.first_held = min(self.first_held or step.ref.number, step.ref.number)
        if not _is_before(self._held, step):
            self._held = step
        return False

    def note_waiting(self, step: Step) -> None:
        if not _is_before(self._waiting, step):
            self._waiting = step

    def end_wait(self, ref: MessageRef) -> bool:
        """Returns whether later messages were waiting for this one."""
        was_waiting = self._waiting is not None and self._waiting.ref is ref
        was_held = self._held is not None and self._held.ref is ref
        if was_waiting:
            self._waiting = None
        if was_held:
            self._held = None
        return was_waiting or was_held

    def note_passed(self, step: Step) -> bool:
        """Returns whether the held messages should be looked at again."""
        if self.first_held and self.first_held < step.ref.number:
            self._jumper = step
        if step.way == HERE:
            self._stays.add(step)
        self.highest = max(self.highest, step.number)
        if self._latest is None or self._latest.ref is not step.ref:  # a retry after a refusal is no progress
            self.progress_ms = step.ticks_ms
        self._latest = step
        if self._newest is None or step.number >= self._newest.number:
            self._newest = step
        return self.end_wait(step.ref) or self._newest is step or (self._jumper is step and not self.awaited)

    def reach(self, ticks_ms: i64) -> i64:
        """The number up to which no message needs to be waited for."""
        if self._is_away(self._latest) or self._is_away(self._newest):
            return self.finished
        oldest, latest = self._stays.oldest(), self._latest
        gone = self._stays.gone if oldest is None else min(self._stays.gone, oldest.number - 1)
        self.finished = max(self.finished, gone)
        if oldest is None or oldest.ref.state != TAKEN or latest is None or latest.ref.state == READY:
            return self.finished
        return max(self.finished, latest.number) if ticks_ms - latest.ticks_ms >= _HELD_MS else self.finished

    def away(self) -> list[Step]:
        """The last messages that went to peers, unless they are known to have finished."""
        ends = [self._latest] if self._latest is self._newest else [self._latest, self._newest]
        return [step for step in ends if step is not None and self._is_away(step)]

    def is_behind(self, number: i64) -> bool:
        """Whether it has a message that is waiting in the queue, behind this number there."""
        last = self._stays.last()
        return last is not None and last.ref.state == READY and last.ref.number > number

    def is_passed_over(self) -> bool:
        """Whether its oldest message here is waiting in the queue, and not for its owner, its way or its turn."""
        oldest = self._stays.oldest()
        return _is_ready(oldest) and not (self.first_held or _is_ready(self._waiting))

    def skip_waiting(self) -> None:
        """Takes the oldest messages here for finished, as far as they are waiting in the queue."""
        self._stays.skip_ready()

    def may_go_on(self, ticks_ms: i64) -> bool:
        """Whether something has changed that the held messages wait for."""
        if self.awaited:
            return self.reach(ticks_ms) >= self.awaited
        held = self._held
        is_behind_released = held is not None and _is_ready(held) and held.ref.number < self.first_held
        return not (is_behind_released or _is_ready(self._waiting) or _is_ready(self._jumper))

    def give_up(self) -> None:
        if self.awaited or self.askers or self.winds_up:
            self.finished = max(self.finished, self.highest)
        self._waiting = self._held = self._jumper = None

    def _is_away(self, step: Step | None) -> bool:
        return step is not None and step.number > self.finished and step.way not in (HERE, _BACK)

    def _take_back(self, step: Step) -> None:
        """Forgets that a message has gone to a peer, with those after it, if it is still here."""
        latest = self._latest
        if latest is None or not self._is_away(latest) or step.number > latest.number:
            return
        if step.ref.number <= latest.ref.number:
            before = self._latest = Step(step.number - 1, latest.way, step.ref, latest.ticks_ms)
            before.precedes = True
            self._newest = before if self._newest is latest else self._newest

    def _awaited_by(self, step: Step) -> i64:
        latest, newest = self._latest, self._newest
        if latest is None or newest is None or step.number <= latest.number:
            return 0
        awaited = 0 if latest.way == step.way else latest.number
        if newest is not latest and step.number > newest.number and not (newest.way == step.way == HERE):
            awaited = newest.number
        return awaited if awaited and self.reach(step.ticks_ms) < awaited else 0


class _Stays:
    """A line's messages that a link has brought or a consumer has taken, in order, until they leave the queue.

    A later one can leave first, by expiry or an individual acknowledgement. Windows and prefetch bound their number.
    """

    def __init__(self) -> None:
        self.gone: i64 = 0
        """Those up to this number have left, and some may have come back."""
        self._steps: list[Step] = []
        self._first: i64 = 0
        self._tidy_at: i64 = 0

    def add(self, step: Step) -> None:
        last = self.last()
        if last is not None and last.ref is step.ref:
            return
        if len(self._steps) >= self._tidy_at:
            self.oldest()
            self._steps = [each for each in self._steps[self._first :] if each.ref.state != GONE or each is last]
            self._first, self._tidy_at = 0, 2 * len(self._steps) + 2
        if last is None or last.number <= step.number:
            self._steps.append(step)
        else:
            insort(self._steps, step, self._first, key=_number_of)

    def last(self) -> Step | None:
        return self._steps[-1] if self._first < len(self._steps) else None

    def oldest(self) -> Step | None:
        return self._skip(False)

    def skip_ready(self) -> None:
        self._skip(True)

    def _skip(self, ready_too: bool) -> Step | None:
        while self._first < len(self._steps):
            step = self._steps[self._first]
            if not (step.ref.state == GONE or (ready_too and step.ref.state == READY)):
                return step
            self.gone = max(self.gone, step.number)
            self._first += 1
        if self._first:
            self._steps, self._first, self._tidy_at = [], 0, 0
        return None


def _number_of(step: Step) -> int:
    return step.number


def _is_ready(step: Step | None) -> bool:
    return step is not None and step.ref.state == READY


def _is_before(other: Step | None, step: Step) -> bool:
    """Whether `other` is older, and is waiting in the queue."""
    return other is not None and other.number < step.number and other.ref.state == READY
