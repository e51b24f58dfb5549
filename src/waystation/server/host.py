"""Runs the pure layers on an event loop: it tells them the time, fires their timers and ends their turns."""

import asyncio
import logging
from collections.abc import Callable
from time import monotonic_ns, time_ns
from typing import Final, TypeVar

from waystation.model.clock import Clock
from waystation.model.errors import StoreError
from waystation.model.store import Store
from waystation.model.turn import Outlet, Turn

log: Final = logging.getLogger("waystation.server")

T = TypeVar("T")


class Host:
    def __init__(self, store: Store, on_failure: Callable[[StoreError], None]) -> None:
        self.loop = asyncio.get_running_loop()
        self.clock = Clock(time_ns() // 1_000_000, monotonic_ns() // 1_000_000)
        self.turn = Turn(self.clock, store, self._wake)
        self.halted = False
        """Once set, nothing more reaches the broker, and so nothing more is confirmed."""
        self._on_failure = on_failure
        self._finishing = False
        # Bound once: looking these up is a noticeable part of a turn that has one message.
        self._call_soon = self.loop.call_soon
        self._finish_turn = self._finish
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due_ms: int | None = None

    def call(self, action: Callable[[], T]) -> T:
        """Runs an action on the broker as part of a turn. Its exceptions are the caller's."""
        if self.halted:
            raise StoreError("This broker is no longer active")
        self._wake()
        try:
            return action()
        except StoreError as error:
            self.fail(error)
            raise

    def tell(self, event: Callable[[], object]) -> None:
        """Like `call`, for an event whose outcome nobody waits for."""
        if not self.halted:
            self._wake()
            self._guard(event)

    def receive(self, outlet: Outlet, data: bytes) -> None:
        if self.halted:
            return
        self._wake()
        try:
            outlet.receive(data)
        except StoreError as error:
            self.fail(error)
        except Exception:
            log.exception("a fault of Waystation's own ends the connection with %s", outlet.transport.peer)
            self._guard(lambda: outlet.close("of a fault in the broker"))

    async def durable(self) -> None:
        """Returns when all that has been written so far is synced. Raises StoreError if it never will be."""
        batch = self.turn.written_batch
        while self.turn.store.durable_batch < batch:
            self.call(lambda: self.turn.want(batch))
            await asyncio.sleep(0.001)

    def fail(self, error: StoreError) -> None:
        if not self.halted:
            self.halt()
            self._on_failure(error)

    def halt(self) -> None:
        self.halted = True
        if self._timer is not None:
            self._timer.cancel()

    def _wake(self) -> None:
        """The turn ends after every socket that is ready now has been read, so they share one commit."""
        if not self._finishing:
            self._finishing = True
            self.clock.advance(time_ns() // 1_000_000, monotonic_ns() // 1_000_000)
            self._call_soon(self._finish_turn)

    def _finish(self) -> None:
        self._finishing = False
        if self.halted:
            return
        self._guard(self.turn.finish)
        due_ms = self.clock.next_due_ms()
        if due_ms is not None and (self._timer_due_ms is None or due_ms < self._timer_due_ms) and not self.halted:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_due_ms = due_ms
            self._timer = self.loop.call_later(max(due_ms - monotonic_ns() // 1_000_000, 0) / 1000, self._fire)

    def _fire(self) -> None:
        self._timer = self._timer_due_ms = None
        self.tell(self.clock.run_due)

    def _guard(self, event: Callable[[], object]) -> None:
        try:
            event()
        except StoreError as error:
            self.fail(error)
        except Exception:
            log.exception("a fault of Waystation's own")
            self._wake()
