"""One turn of the broker's loop, and the rule that makes "confirmed means synced" hold everywhere.

State changes at once and never waits for the disk. Only *output* waits: whoever writes something that depends on a
store write tells the connection to `hold` its output until that batch is durable. At the end of the turn the store
commits once for all of them, and each connection gets one write.

A turn has a *budget*, so that no client's load holds up the others. Work is charged to it with `spend`, and long work
stops when `is_spent` and goes on `later`. Reads and timers may use a third of the budget. Work that was put off may use
the second third, and what is deferred to the end of the turn, such as dispatch, the last. Unused shares pass on.
"""

from collections import deque
from collections.abc import Callable
from typing import Final

from mypy_extensions import i64

from waystation.model.message import Message
from waystation.model.store import Store
from waystation.model.uploads import Uploads
from waystation.runtime.batching import Batching
from waystation.runtime.clock import Clock, Timer

LAZY_SYNC_MS: Final = 900
"""How long a write that nobody waits for may stay unsynced. With its wait to be written, that is within a second."""

LAZY_WRITE_MS: Final = 5
"""How long acknowledgements stay unwritten after a sync.

Another sync is likely in that time, and then writes them too.
"""

RUN_MS: Final = 50
"""Once syncs have come within `LAZY_WRITE_MS` of each other for this long, acknowledgements stay unwritten this long.

The timer that ends their wait is dear while it is the machine's next, since it is set anew at each sleep.
"""

STEP_BYTES: Final = 4096
"""A step is about one message handled once. Moving this many bytes costs as much."""

PARSED_BYTES_A_STEP: Final = 64
"""Parsing this many bytes into values, as of a selector or an AMQP map, costs about a step."""

TURN_STEPS: Final = 1500
MUCH_WORK_STEPS: Final = 2000
SLICE_STEPS: Final = 16
"""The least that a job is given when many wait, so that it does not spend its time on starting and stopping."""


class Deferred:
    """Work that is done once, before a turn's commit, however often it is asked for."""

    scheduled: bool = False
    postponed: bool = False

    def run(self) -> None:
        raise NotImplementedError


class DeferredCall(Deferred):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def run(self) -> None:
        self._callback()


class Output(Deferred):
    """The part of a `Connection` that the turn uses: buffered output that may have to wait for the store."""

    barrier: i64 = 0
    """The store batch that must be durable before the latest output is sent."""

    def hold(self, batch: i64) -> None:
        """Holds this turn's output, and all that follows it, until `batch` is durable."""
        raise NotImplementedError

    def write_out(self, durable_batch: i64) -> None:
        """Sends the output that waits for no batch after `durable_batch`."""
        raise NotImplementedError

    def send(self, durable_batch: i64) -> None:
        """Like `write_out`, at the end of a turn. Output that still waits enlists for the next turn."""
        raise NotImplementedError


class Turn:
    """Collects a turn's deferred work, store writes and output, and completes them in `finish`.

    `wake` asks the loop driver to call `finish` soon. The driver also calls it after each event that it passes in.
    """

    def __init__(self, clock: Clock, store: Store, wake: Callable[[], None]) -> None:
        self.clock: Final = clock
        self.store: Final = store
        self.batching: Final = Batching(clock)
        self.uploads: Final = Uploads(self._sweep_later)
        self._sweep: Final = DeferredCall(self.uploads.sweep)
        self.on_much_work: Callable[[], object] | None = None
        """Is called at the end of a turn, once in every `MUCH_WORK_STEPS`."""
        self._work_done: i64 = 0
        self.number: i64 = 0
        """How many turns have ended."""
        self.written_batch: i64 = 0
        """The last batch with any write."""
        self.vital_batch: i64 = 0
        """The last batch with a write that a persistent message must not overtake."""
        self._wake = wake
        self._deferred: Final[list[Deferred]] = []
        self._deferred_done: i64 = 0
        self._outputs: list[Output] = []
        self._ahead_of_copies: Final[list[Output]] = []
        self._wanted_batch: i64 = 0
        self._syncing_batch: i64 = 0
        self._flushing = False
        self._on_durable = self._durable
        self._lazy_sync = Timer(clock, self._want_all)
        self._lazy_write = Timer(clock, wake)
        self._lazy_until_ms: i64 = 0
        self._last_sync_ms: i64 = 0
        self._run_began_ms: i64 = 0
        self._third: i64 = 0
        self._left: i64 = 0
        self._behind = False
        self._put_off: Final[list[Deferred]] = []
        self._new_work: Final[deque[Deferred]] = deque()
        self._long_work: Final[deque[Deferred]] = deque()
        self._resumed: Deferred | None = None
        self.set_budget(TURN_STEPS)

    def set_budget(self, steps: i64) -> None:
        self._left = self._third = steps * STEP_BYTES // 3

    def spend(self, steps: i64, size_bytes: i64) -> None:
        self._left -= steps * STEP_BYTES + size_bytes

    def is_spent(self) -> bool:
        return self._left <= 0

    def overdraft(self) -> i64:
        """A mark for `has_more_than` that allows what is left of the budget, and one more third."""
        return (self._left if self._left < 0 else 0) - self._third

    def has_more_than(self, mark: i64) -> bool:
        return self._left > mark

    def later(self, work: Deferred) -> None:
        """Runs `work` in a later turn, after the sockets have been read. `is_spent` is False when it starts."""
        if not work.postponed:
            work.postponed = True
            if work is self._resumed:
                self._long_work.append(work)
            else:
                self._put_off.append(work)
            self._behind = True
            self._wake()

    def is_behind(self) -> bool:
        """Whether any work waits for a later turn."""
        return self._behind

    def soon(self, work: Deferred) -> None:
        if not work.scheduled:
            work.scheduled = True
            self._deferred.append(work)

    def wrote(self, vital: bool) -> None:
        self.written_batch = self.store.open_batch
        if vital:
            self.vital_batch = self.written_batch
            while self._ahead_of_copies:
                self._ahead_of_copies.pop().hold(self.vital_batch)

    def hold_message(self, output: Output, message: Message, is_stored: bool) -> None:
        """Holds a persistent or transacted message until the vital writes are durable.

        A persistent one that is not stored itself also waits for those still to come in this turn. Its stored copies
        may be among them, and nobody may see a message that a crash can take from the others.
        """
        if message.persistent or message.transaction_id is not None:
            output.hold(self.vital_batch)
        if message.persistent and not is_stored and self.vital_batch != self.store.open_batch:
            self._ahead_of_copies.append(output)

    def want(self, batch: i64) -> None:
        if batch > self._wanted_batch:
            self._wanted_batch = batch

    def enlist(self, output: Output) -> None:
        self._outputs.append(output)

    def load(self) -> i64:
        """The number of deferred calls, connections and flushes that wait for `finish`."""
        commits = self._wanted_batch > self._syncing_batch or self._write_is_due()
        return len(self._deferred) + len(self._outputs) + (1 if commits else 0)

    def finish(self) -> None:
        left = self._left
        self._left = (left if left > 0 else 0) + 2 * self._third
        if self._behind:
            self._catch_up()
        while self._deferred_done < len(self._deferred):  # by index, so that an exception loses no later work
            work = self._deferred[self._deferred_done]
            self._deferred_done += 1
            work.scheduled = False
            work.run()
        if self._deferred_done:
            self._deferred.clear()
            self._deferred_done = 0
        if self._ahead_of_copies:
            self._ahead_of_copies.clear()
        store = self.store
        sync = self._wanted_batch > self._syncing_batch
        if sync:
            self.batching.note_waiting()
            self._send_early()
            self._syncing_batch = self.written_batch
            self._expect_another_sync()
        if sync or self._write_is_due():
            self._flushing = True
            store.flush(sync, self._on_durable)
            self._flushing = False
            if not sync:
                self._lazy_sync.set(LAZY_SYNC_MS)
        self._send()
        self.number += 1
        self._work_done += 3 * self._third - self._left - (left if left < 0 else 0)
        if self._work_done >= MUCH_WORK_STEPS * STEP_BYTES:
            self._work_done = 0
            if self.on_much_work is not None:
                self.on_much_work()
        self._left = self._third
        if self._behind:
            self._new_work.extend(self._put_off)
            self._put_off.clear()
            self._behind = bool(self._new_work or self._long_work)
        if self._deferred or self._behind:
            self._wake()

    def _catch_up(self) -> None:
        """Runs work that earlier turns put off.

        Work that has had no slice yet is served apart from work that has, so a short job never queues behind long ones.
        """
        allowed = self._left - self._third
        long_jobs: i64 = len(self._long_work)
        kept: i64 = allowed // 2 if long_jobs else 0
        unused = self._serve(self._new_work, len(self._new_work), allowed - kept)
        self._left = self._serve(self._long_work, long_jobs, unused + kept) + self._third

    def _serve(self, waiting: deque[Deferred], count: i64, allowed: i64) -> i64:
        """Gives each of the first `count` an equal slice while `allowed` lasts, and returns what is left of it."""
        while count and allowed > 0:
            share = max(allowed // count, min(allowed, SLICE_STEPS * STEP_BYTES))
            count -= 1
            work = self._resumed = waiting.popleft()
            work.postponed = False
            self._left = share
            try:
                work.run()
            finally:
                self._resumed = None
            allowed -= share - self._left + STEP_BYTES
        return allowed if allowed > 0 else 0

    def _expect_another_sync(self) -> None:
        ticks_ms = self.clock.ticks_ms
        if ticks_ms - self._last_sync_ms > LAZY_WRITE_MS:
            self._run_began_ms = ticks_ms
        self._last_sync_ms = ticks_ms
        self._lazy_until_ms = ticks_ms + (RUN_MS if ticks_ms - self._run_began_ms >= RUN_MS else LAZY_WRITE_MS)

    def _write_is_due(self) -> bool:
        """Whether the open batch must be written now. If it can wait, a timer is set for when it must."""
        if self.written_batch != self.store.open_batch:
            return False
        wait_ms = self._lazy_until_ms - self.clock.ticks_ms
        if wait_ms <= 0 or self.vital_batch == self.written_batch:
            return True
        self._lazy_write.set(wait_ms)
        return False

    def _send_early(self) -> None:
        """Sends the output that waits for no batch, before the sync blocks the loop."""
        for output in self._outputs:
            if output.barrier <= self.store.durable_batch:
                output.write_out(self.store.durable_batch)

    def _send(self) -> None:
        if self._outputs:
            outputs, self._outputs = self._outputs, []
            for output in outputs:
                output.send(self.store.durable_batch)

    def _durable(self) -> None:
        if not self._flushing:
            self._wake()

    def _sweep_later(self) -> None:
        self.later(self._sweep)

    def _want_all(self) -> None:
        self.want(self.written_batch)
