"""A journal that is read as a distant database is: a message must be fetched first, and is soon forgotten again."""

import contextlib
import traceback
from collections.abc import Callable

from mypy_extensions import i64

from simulator.world import World
from waystation.model.errors import StoreError
from waystation.model.store import Store, StoredBacklog
from waystation.runtime.turn import Turn

_KEPT_MS = (1, 50, 1000)


class DistantStore(Store):
    """Passes everything on to `journal`. Once it has a `turn`, a read that would have had to wait ends the run.

    Compiled code reads a store's fields directly, so they are copied after each call. Call `refresh` when the journal
    has worked by itself.
    """

    def __init__(self, journal: Store, world: World, later: Callable[[int, Callable[[], object]], None]) -> None:
        self.turn: Turn | None = None
        self._journal = journal
        self._world = world
        self._later = later
        self._kept_until_ms: dict[int, int] = {}
        self._ready_in_turn: dict[int, int] = {}
        self.refresh()

    def refresh(self) -> None:
        journal = self._journal
        self.identity, self.last_number = journal.identity, journal.last_number
        self.open_batch, self.durable_batch = journal.open_batch, journal.durable_batch
        self.full, self.room_bytes, self.reserved_bytes = journal.full, journal.room_bytes, journal.reserved_bytes

    def is_ready(self, number: i64) -> bool:
        if self.turn is None:
            return True
        if self._world.now_ms <= self._kept_until_ms.get(number, 0):
            self._keep_for_this_turn(number)
        return self._ready_in_turn.get(number) == self.turn.number

    def fetch(self, numbers: list[int], on_ready: Callable[[], None]) -> None:
        chance = self._world.chance
        fetched = numbers[: chance.randint(1, len(numbers))]

        def arrive() -> None:
            self._kept_until_ms.update(dict.fromkeys(fetched, self._world.now_ms + chance.choice(_KEPT_MS)))
            self._keep_for_this_turn(fetched[0])
            on_ready()

        self._later(chance.randint(1, 20), arrive)

    def read(self, number: i64) -> bytes:
        self._check_ready(number)
        return self._journal.read(number)

    def base_of(self, number: i64) -> i64:
        self._check_ready(number)
        return self._journal.base_of(number)

    def add(self, number: i64, queue: i64, priority: i64, expiration: i64, data: bytes) -> None:
        self._journal.add(number, queue, priority, expiration, data)
        self.refresh()
        if self.turn is not None:
            self._keep_for_this_turn(number)

    def share(self, number: i64, queue: i64, priority: i64, expiration: i64, base: i64, patch: bytes) -> None:
        self._journal.share(number, queue, priority, expiration, base, patch)
        self.refresh()
        if self.turn is not None and self.is_ready(base):
            self._keep_for_this_turn(number)

    def remove(self, number: i64) -> None:
        self._journal.remove(number)
        self.refresh()

    def put(self, key: bytes, value: bytes) -> None:
        self._journal.put(key, value)
        self.refresh()

    def delete(self, key: bytes) -> None:
        self._journal.delete(key)
        self.refresh()

    def reserve(self, cost: i64) -> None:
        self._journal.reserve(cost)
        self.refresh()

    def release(self, cost: i64) -> None:
        self._journal.release(cost)
        self.refresh()

    def flush(self, sync: bool, on_durable: Callable[[], None]) -> None:
        def on_synced() -> None:
            self.refresh()
            on_durable()

        self._journal.flush(sync, on_synced)
        self.refresh()

    def cost(self, writes: i64, data_bytes: i64) -> i64:
        return self._journal.cost(writes, data_bytes)

    def fits(self, cost: i64) -> bool:
        return self._journal.fits(cost)

    def outage(self) -> str:
        return self._journal.outage()

    def records(self) -> dict[bytes, bytes]:
        return self._journal.records()

    def usage(self) -> tuple[int, int]:
        return self._journal.usage()

    def replay(self, backlog: StoredBacklog) -> None:
        self._journal.replay(backlog)

    def _keep_for_this_turn(self, number: int) -> None:
        assert self.turn is not None
        self._ready_in_turn[number] = self.turn.number
        with contextlib.suppress(StoreError):  # it was removed while it was being fetched
            self._ready_in_turn[self._journal.base_of(number)] = self.turn.number

    def _check_ready(self, number: int) -> None:
        if not self.is_ready(number):
            callers = [each.name for each in traceback.extract_stack(limit=7)[:-2]]
            raise AssertionError(f"the loop waits for a read in {' > '.join(callers)}")
