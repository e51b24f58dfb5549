"""An event loop and a clock on simulated time, for the broker's own `LoopDriver`."""

import asyncio
from collections.abc import Callable
from typing import cast

from mypy_extensions import i64

from simulator.world import Event, World
from waystation.server.loop_driver import Machine


class _Pass(Event):
    def __init__(self, loop: "SimulatedLoop", callback: Callable[[], object]) -> None:
        self._loop = loop
        self._callback = callback

    def run(self) -> None:
        if self._loop.is_frozen:
            self._loop.at_thaw(self.run)
        else:
            self._loop.run_pass(self._callback)


class _Handle(Event):
    def __init__(self, loop: "SimulatedLoop", callback: Callable[[], object]) -> None:
        self._loop = loop
        self._callback: Callable[[], object] | None = callback

    def cancel(self) -> None:
        self._callback = None

    def run(self) -> None:
        callback = self._callback
        if callback is None:
            return
        if self._loop.is_frozen:
            self._loop.at_thaw(self.run)
        else:
            callback()


class SimulatedLoop:
    """The part of asyncio's loop that the driver uses. While the process is frozen, its callbacks wait in order."""

    def __init__(self, world: World) -> None:
        self.turn_ms = 0
        """The longest that a pass through the loop takes."""
        self.max_busy_passes = 0
        """If each of so many passes in a row asks for another, the broker is spinning. 0 is no limit."""
        self.is_frozen = False
        self._passes_asked = 0
        self._busy_passes = 0
        self._world = world
        self._waiting: list[Callable[[], object]] = []

    def call_soon(self, callback: Callable[[], object]) -> None:
        self._passes_asked += 1
        self._world.schedule(self.turn_ms and self._world.draw_ms(0, self.turn_ms), _Pass(self, callback))

    def call_later(self, delay: float, callback: Callable[[], object]) -> _Handle:
        handle = _Handle(self, callback)
        self._world.schedule(round(delay * 1000), handle)
        return handle

    def freeze(self) -> None:
        self.is_frozen, self._waiting = True, []

    def at_thaw(self, callback: Callable[[], object]) -> None:
        self._waiting.append(callback)

    def thaw(self) -> None:
        callbacks, self._waiting, self.is_frozen = self._waiting, [], False
        for callback in callbacks:
            callback()

    def run_pass(self, callback: Callable[[], object]) -> None:
        asked = self._passes_asked
        callback()
        self._busy_passes = self._busy_passes + 1 if self._passes_asked > asked else 0
        assert not 0 < self.max_busy_passes < self._busy_passes, "the broker spins"


class SimulatedMachine(Machine):
    def __init__(self, world: World) -> None:
        self.simulated_loop = SimulatedLoop(world)
        super().__init__(cast(asyncio.AbstractEventLoop, self.simulated_loop))
        self.pauses = 0
        self._world = world

    def now_ms(self) -> i64:
        return self._world.now_ms

    def ticks_ms(self) -> i64:
        return self._world.now_ms

    def pause(self) -> None:
        """Only counts the pause, which is shorter than the millisecond that simulated time counts in."""
        self.pauses += 1

    def report_fault(self, what: str, error: Exception) -> None:
        """A real broker logs its own bug and carries on. Here the bug ends the run, with its traceback."""
        raise error
