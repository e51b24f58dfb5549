"""Judges a message that a link brings to a new copy, and whose time of entry says that it is older than the copy.

If that is true, the message was sent for another subscriber here, and the one that has moved may have had it already.
But another broker's clock may be slow. So the message waits in a stored queue until the brokers on its path have told
their time, and the later ones from its first broker wait behind it. Without that proof it is delivered, flagged.
"""

from collections.abc import Callable
from typing import Final

from waystation.core.destinations.queue_registry import QueueRegistry
from waystation.core.queues.queue import Queue
from waystation.core.queues.storage import Storage
from waystation.model.message import Message
from waystation.network.diagnostics.queries import Answers
from waystation.network.moves.clocks import Clocks
from waystation.network.moves.gate import MoveGate
from waystation.runtime.clock import Timer
from waystation.runtime.long_work import LongWork, Steps

ENTRY: Final = "entry"
"""A detail of such a queue: the first broker of its messages."""
PATIENCE_MS: Final = 30_000

_CHECK_MS: Final = 250


class Latecomers:
    def __init__(self, storage: Storage, queues: QueueRegistry) -> None:
        self._storage = storage
        self._clock = storage.turn.clock
        self._queues = queues
        self.clocks = Clocks(self._clock)
        self.on_waiting: Callable[[Queue], None] | None = None
        """Called with a copy's queue when a message for it begins to wait for a round."""
        self._waiting: dict[Queue, tuple[MoveGate, int]] = {}
        """Each queue with its gate, and the time when it stops waiting."""
        self._work = LongWork(storage.turn)
        self._check = Timer(self._clock, lambda: self._work.add(self._judge_all()))

    def takes(self, gate: MoveGate, message: Message, is_suspect: bool) -> bool:
        """Returns whether the message has been dropped or set aside."""
        entry = message.broker_path[0].value
        queue = gate.latecomers.get(entry)
        if queue is None:
            if not is_suspect:
                return False
            if not self._awaited(gate, message):
                return self._is_older(gate, message, int(message.entered_ms))
            if not self._storage.admits_record(len(message.destination.raw) + len(entry)):
                return False
            queue = self._queues.new_stored(gate.side_record({ENTRY: entry}))
            self.add(gate, queue)
            if self.on_waiting is not None:
                self.on_waiting(gate.subscription.queue)
        kept = message.copy()
        kept.broker_in_time = message.entered_ms if is_suspect else self._clock.now_ms  # `entered_ms` is not stored
        queue.enqueue(kept)
        return True

    def add(self, gate: MoveGate, queue: Queue) -> None:
        gate.latecomers[queue.record.text(ENTRY)] = queue
        self._waiting[queue] = gate, int(self._clock.ticks_ms) + PATIENCE_MS
        self._check.set(_CHECK_MS)

    def remove(self, queue: Queue) -> None:
        gate, _ = self._waiting.pop(queue)
        del gate.latecomers[queue.record.text(ENTRY)]
        queue.delete()

    def note_round(self, answers: Answers, asked_ticks_ms: int) -> None:
        self.clocks.note_round(answers, asked_ticks_ms)
        self._hurry()

    def _hurry(self) -> None:
        if self._waiting:
            self._check.set(0)

    def _awaited(self, gate: MoveGate, message: Message) -> list[str]:
        return self.clocks.awaited(_path(message), gate.made_ticks_ms)

    def _is_older(self, gate: MoveGate, message: Message, entered_ms: int) -> bool:
        """The time of entry is by the clock of any broker on the path, so the slowest counts."""
        behind_ms = self.clocks.behind_ms(_path(message), gate.made_ticks_ms)
        return behind_ms is not None and gate.was_made_after(entered_ms + behind_ms)

    def _judge_all(self) -> Steps:
        for queue in list(self._waiting):
            while queue in self._waiting and self._judge_next(queue):
                yield
            yield
        if self._waiting:
            self._check.set(_CHECK_MS)

    def _judge_next(self, queue: Queue) -> bool:
        """Returns False if the queue must wait for a round, a read or room on the disk, or is at its end."""
        gate, until_ms = self._waiting[queue]
        ref = queue.backlog.oldest_ready()
        if ref is None:
            self.remove(queue)
        if ref is None or not queue.is_loadable(ref, self._hurry):
            return False
        message = self._storage.load(ref)
        entered_ms = int(message.broker_in_time)
        awaited = self._awaited(gate, message) if gate.was_made_after(entered_ms) else []
        if awaited and self._clock.ticks_ms < until_ms:
            return False
        self.clocks.give_up(awaited)
        if not self._is_older(gate, message, entered_ms):
            return gate.let_in(ref)
        queue.remove(ref)
        return True


def _path(message: Message) -> list[str]:
    return [each.value for each in message.broker_path]
