"""Simulated time, and connections that can be slow, cut or silent."""

import random
from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush

from waystation.runtime.connection import Transport

START_MS = 1_800_000_000_000
_PACKET_BYTES = 1400
_SOCKET_BUFFER_BYTES = 8000


class Event:
    def run(self) -> None:
        raise NotImplementedError


class _Call(Event):
    def __init__(self, callback: Callable[..., object], arguments: tuple[object, ...]) -> None:
        self._callback = callback
        self._arguments = arguments

    def run(self) -> None:
        if self._arguments:
            self._callback(*self._arguments)
        else:
            self._callback()


class World:
    def __init__(self, seed: int | str = 0) -> None:
        self.chance = random.Random(seed)
        self.now_ms = START_MS
        self.listeners: dict[str, Callable[[End], None]] = {}
        """Who accepts connections, by host."""
        self.partitions: set[frozenset[str]] = set()
        self.latency_ms = (1, 1)
        self.link_bytes_per_ms = 0
        """What a connection between brokers carries in each direction. 0 is no limit."""
        self.connections: dict[End, None] = {}
        """The open connections between brokers, each by the end that dialled."""
        self._random = self.chance.random
        self._events: dict[int, list[Event]] = {}
        """What happens in each millisecond, in order."""
        self._times_ms: list[int] = []
        self._current: list[Event] | None = None
        """The events of the millisecond that is running."""
        self._done = 0

    def after(self, delay_ms: int, callback: Callable[..., object], *arguments: object) -> None:
        self.schedule(delay_ms, _Call(callback, arguments))

    def schedule(self, delay_ms: int, event: Event) -> None:
        events = None if delay_ms else self._current
        if events is None:
            due_ms = self.now_ms + delay_ms
            events = self._events.get(due_ms)
            if events is None:
                events = self._events[due_ms] = []
                heappush(self._times_ms, due_ms)
        events.append(event)

    def draw_ms(self, least_ms: int, most_ms: int) -> int:
        """As `randint`, which takes five times as long and is drawn for most events."""
        share: float = self._random()
        return least_ms + int(share * (most_ms - least_ms + 1))

    def run(self, duration_ms: int) -> None:
        end_ms, times_ms = self.now_ms + duration_ms, self._times_ms
        while times_ms and times_ms[0] <= end_ms:
            self.now_ms = times_ms[0]
            events = self._current = self._events[self.now_ms]
            while self._done < len(events):  # by index, so that an exception loses no later event
                self._done += 1
                events[self._done - 1].run()
            self._current, self._done = None, 0
            del self._events[heappop(times_ms)]
        self.now_ms = end_ms

    def connect(self, caller: str, callee: str, latency_ms: tuple[int, int], bytes_per_ms: int = 0) -> "End":
        near, far = End(self, caller, callee, latency_ms), End(self, callee, caller, latency_ms)
        near.other, far.other = far, near
        near.bytes_per_ms = far.bytes_per_ms = bytes_per_ms
        self.listeners[callee](far)
        return near

    def overhear(self, end: "End", data: bytes) -> None:
        """Is called with all data that arrives on any connection. A subclass may count it."""

    def between(self, one: str, other: str) -> list["End"]:
        """The ends that `one` has of its connections with `other`."""
        ends = [end for dialled in self.connections for end in (dialled, dialled.other)]
        return [end for end in ends if (end.host, end.far_host) == (one, other)]

    def partition(self, one: str, other: str) -> None:
        self.partitions.add(frozenset((one, other)))
        for end in self.between(one, other):
            end.silent = end.other.silent = True

    def heal(self) -> None:
        """Ends all partitions. A connection that went silent stays so, as behind a firewall that has forgotten it."""
        self.partitions.clear()


class End(Transport):
    """One end of a connection. Its owner sets `on_data`, `on_lost` and `on_blocked`."""

    other: "End"

    def __init__(self, world: World, host: str, far_host: str, latency_ms: tuple[int, int]) -> None:
        self.peer = f"tcp://{far_host}"
        self.host = host
        self.far_host = far_host
        self.silent = False
        """Nothing that it writes arrives any more, not even its closing."""
        self.closed = False
        self.on_data: Callable[[bytes], object] = lambda data: None
        self.on_lost: Callable[[], object] = lambda: None
        self.on_blocked: Callable[[bool], object] = lambda blocked: None
        self.bytes_per_ms = 0
        self._world = world
        self._busy_until_ms = 0.0
        self._blocked = False
        self._latency_ms = latency_ms
        self._last_arrival_ms = 0
        self._reading = True
        self._unread: deque[bytes | None] = deque()

    def write(self, pieces: list[bytes]) -> None:
        if self.closed:
            return
        if self.bytes_per_ms:
            self._trickle(b"".join(pieces))
        else:
            self._carry(b"".join(pieces))

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._world.connections.pop(self, None)
            self._carry(None)

    def reset(self) -> None:
        """Cuts the connection: what is on its way is lost, and both ends are told."""
        for end in (self, self.other):
            end.silent = True
            self._world.after(0, end.arrive, None)

    def set_reading(self, reading: bool) -> None:
        self._reading = reading
        if reading:
            self._world.after(0, self._read)

    def _trickle(self, data: bytes) -> None:
        for start in range(0, len(data), _PACKET_BYTES):
            packet = data[start : start + _PACKET_BYTES]
            self._busy_until_ms = max(self._busy_until_ms, self._world.now_ms) + len(packet) / self.bytes_per_ms
            self._carry(packet)
        if not self._blocked:
            self._watch_buffer()

    def _watch_buffer(self) -> None:
        """Tells the owner when the socket's buffer fills, and when it has room again."""
        full_ms = int(self._busy_until_ms - self._world.now_ms - _SOCKET_BUFFER_BYTES / self.bytes_per_ms)
        if self._blocked != (full_ms > 0) and not self.closed:
            self._blocked = full_ms > 0
            self.on_blocked(self._blocked)
        if full_ms > 0:
            self._world.after(full_ms, self._watch_buffer)

    def _carry(self, data: bytes | None) -> None:
        world = self._world
        leaves_ms = world.now_ms if self._busy_until_ms < world.now_ms else int(self._busy_until_ms)
        arrival_ms = leaves_ms + world.draw_ms(self._latency_ms[0], self._latency_ms[1])
        if arrival_ms > self._last_arrival_ms:
            self._last_arrival_ms = arrival_ms
        world.schedule(self._last_arrival_ms - world.now_ms, _Packet(self, data))

    def arrive(self, data: bytes | None) -> None:
        """None is the end of the input."""
        if self._unread or not self._reading or self.closed:
            self._unread.append(data)
            self._read()
        else:
            self._hand_over(data)

    def _read(self) -> None:
        while self._unread and self._reading and not self.closed:
            self._hand_over(self._unread.popleft())

    def _hand_over(self, data: bytes | None) -> None:
        if data is None:
            self.close()
            self.on_lost()
        else:
            self._world.overhear(self, data)
            self.on_data(data)


class _Packet(Event):
    def __init__(self, sender: End, data: bytes | None) -> None:
        self._sender = sender
        self._data = data

    def run(self) -> None:
        if not self._sender.silent:
            self._sender.other.arrive(self._data)
