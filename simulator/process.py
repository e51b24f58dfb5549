"""One broker process from its start to its end: the shipped driver, core, network and journal, wired together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from simulator.disk import AMPLE_BYTES, SimulatedStoreLock, Volume
from simulator.distant_store import DistantStore
from simulator.loop import SimulatedMachine
from simulator.world import End, World
from waystation.core.broker import Broker
from waystation.model.errors import DeposedError, StoreError
from waystation.model.settings.broker import BrokerSettings
from waystation.model.settings.transport import Endpoint, TransportConnector
from waystation.network.connectors.connector import Dialer
from waystation.network.network import Network
from waystation.protocols.listener import Listener
from waystation.runtime.connection import Connection, Transport
from waystation.server.loop_driver import LoopDriver
from waystation.server.protocols import acceptor
from waystation.store.journal.journal import TICK_MS, Journal
from waystation.store.memory import MemorySpool, MemoryStore

_RARE_TICK_MS = 1000
"""The journal's ticks would be most of a run's events, so they have their real pace only while the disk is short."""
_CONNECT_TIMEOUT_MS = 5000
_FAREWELL_MS = 2000


@dataclass
class Tuning:
    """What a broker's configuration cannot set."""

    segment_bytes: int = 32768
    turn_steps: int = 0
    """The budget of a turn, or 0 for the usual one."""
    turn_ms: int = 0
    max_busy_turns: int = 0
    page_messages: int = 0
    """How many entries of an index fill a page, and stay in memory. 0 is the usual numbers."""
    distant_store: bool = False


class _Dialer(Dialer):
    def __init__(self, process: "Process") -> None:
        self._process = process

    def dial(
        self, endpoint: Endpoint, on_connected: Callable[[Transport], Connection], on_failed: Callable[[str], None]
    ) -> None:
        process, world = self._process, self._process.world

        def connect() -> None:
            if frozenset((process.host, endpoint.host)) in world.partitions:
                process.later(_CONNECT_TIMEOUT_MS, lambda: on_failed("no answer"))
            elif endpoint.host not in world.listeners:
                on_failed("refused")
            else:
                end = world.connect(process.host, endpoint.host, world.latency_ms, world.link_bytes_per_ms)
                world.connections[end] = None
                process.adopt(end, on_connected)

        process.later(world.latency_ms[0], connect)

    def chance(self, choices: int) -> int:
        return self._process.world.chance.randrange(choices)


class Process:
    """A process with no volume keeps its messages in memory."""

    def __init__(
        self, world: World, host: str, settings: BrokerSettings, volume: Volume | None, slow: bool, tuning: Tuning
    ) -> None:
        self.world = world
        self.host = host
        self.alive = True
        self._volume = volume
        self._ends: list[End] = []
        self._store_lock = None if volume is None else SimulatedStoreLock(volume, self._wake_disk, tuning.segment_bytes)
        self._tick_round = 0
        self.store = (
            MemoryStore(f"{world.chance.getrandbits(64):016x}")
            if self._store_lock is None
            else self._store_lock.take_over()
        )
        self._distant = DistantStore(self.store, world, self.later) if tuning.distant_store else None
        self.machine = SimulatedMachine(world)
        self._driver = LoopDriver(self._distant or self.store, self._on_store_failure, self.machine)
        self._loop = self.machine.simulated_loop
        self._loop.turn_ms, self._loop.max_busy_passes = tuning.turn_ms, tuning.max_busy_turns
        if tuning.turn_steps:
            self._driver.turn.set_budget(tuning.turn_steps)
        if self._store_lock is not None:
            self._store_lock.runner.slow_syncs = slow
            self.schedule_tick()
        self.spool = MemorySpool()
        if tuning.page_messages:
            self.spool.pages.page_messages = self.spool.pages.resident_messages = tuning.page_messages
        self.broker = Broker(settings, self._driver.turn, self.spool)
        self.broker.url = f"tcp://{host}:61616"
        self.network = Network(self.broker, _Dialer(self))
        listener = Listener(self.broker, TransportConnector("openwire", "openwire", host, 61616), self.broker.url)
        accept = acceptor("openwire", listener, self.network)
        world.listeners[host] = lambda end: self.adopt(end, accept)
        self.tell(self.network.start)
        self.tell(self.broker.start)
        if self._distant is not None:
            self._distant.turn = self._driver.turn

    def adopt(self, end: End, start: Callable[[Transport], Connection]) -> None:
        connections: list[Connection] = []
        self._ends = [each for each in self._ends if not each.closed] + [end]
        self.tell(lambda: connections.append(start(end)))
        end.on_data = lambda data: self._receive(connections, data)
        end.on_lost = lambda: self.tell(lambda: connections[0].end_input("it hung up"))
        end.on_blocked = lambda blocked: self._on_blocked(connections[0], blocked)

    def tell(self, event: Callable[[], object]) -> None:
        """Runs an event as part of a turn."""
        if self._loop.is_frozen:
            self._loop.at_thaw(partial(self.tell, event))
        else:
            self._driver.tell(event)

    def configure(self, settings: BrokerSettings) -> None:
        """Applies new settings, as a reload does."""
        self.tell(lambda: self.broker.configure(settings))
        self.tell(lambda: self.network.configure(settings.network_connectors))

    def is_linked(self) -> bool:
        """Whether each of its connectors has a link."""
        return all(each.link is not None for each in self.network.connectors.all.values())

    def later(self, delay_ms: int, event: Callable[[], object]) -> None:
        self.world.after(delay_ms, self.tell, event)

    def kill(self, silently: bool = False) -> None:
        if self.alive:
            self.alive = False
            self._driver.halt()
            self._stop_listening()
            for end in self._ends:
                end.silent = end.silent or silently
                end.close()
            if self._store_lock is not None:
                self._store_lock.kill()

    def stop(self, then: Callable[[], object]) -> None:
        """Stops cleanly, as on SIGTERM: the links settle first, and then the clients are closed."""
        deadline_ms = self.world.now_ms + _FAREWELL_MS

        def await_links() -> None:
            if self.alive and self.network.links and self.world.now_ms < deadline_ms:
                self.world.after(10, await_links)
            else:
                self.tell(self.broker.stop)
                self.tell(lambda: self._driver.turn.want(self._driver.turn.written_batch))
                self.world.after(50, finish)

        def finish() -> None:
            if self.alive and self._store_lock is not None:
                self._store_lock.stop()
            self.kill()
            then()

        self._stop_listening()
        self.tell(self.network.stop)
        await_links()

    def freeze(self) -> None:
        self._loop.freeze()

    def thaw(self) -> None:
        self._loop.thaw()

    def schedule_tick(self, within_ms: int = 0) -> None:
        """Sets the time of the journal's next tick, in place of any that was set before."""
        self._tick_round += 1
        assert self._volume is not None
        assert isinstance(self.store, Journal)
        is_short = self._volume.capacity_bytes < AMPLE_BYTES or self.store.housekeeping._space.disk_full
        usual_ms = TICK_MS if is_short else _RARE_TICK_MS
        self.later(within_ms or usual_ms, partial(self._tick, self._tick_round))

    def _receive(self, connections: list[Connection], data: bytes) -> None:
        if self._loop.is_frozen:
            self._loop.at_thaw(partial(self._receive, connections, data))
        elif self.alive:
            self._driver.receive(connections[0], data)

    def _on_blocked(self, connection: Connection, blocked: bool) -> None:
        if blocked:
            connection.set_blocked(True)
        else:
            self.tell(lambda: connection.set_blocked(False))

    def _stop_listening(self) -> None:
        self.world.listeners.pop(self.host, None)

    def _wake_disk(self) -> None:
        self.later(self.world.draw_ms(0, 8), self._step_disk)

    def _step_disk(self) -> None:
        assert self._store_lock is not None
        self._store_lock.runner.step()
        self._after_disk_work()

    def _tick(self, tick_round: int) -> None:
        if tick_round == self._tick_round and self._store_lock is not None:
            self._store_lock.tick()
            self._after_disk_work()
            self.schedule_tick()

    def _after_disk_work(self) -> None:
        if self._distant is not None:
            self._distant.refresh()

    def _on_store_failure(self, error: StoreError) -> None:
        """A deposed master exits. Any other halt is a fault, and ends the run."""
        if not isinstance(error, DeposedError):
            raise error
        self.kill()
