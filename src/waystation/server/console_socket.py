"""A connection to the console, until it has shown that it speaks HTTP and the web framework is there to answer."""

import asyncio
from collections.abc import Callable
from typing import Final, cast

MAX_CONNECTIONS: Final = 1000
HEAD_TIMEOUT_S: Final = 30.0

_MAX_HEAD_BYTES: Final = 64 << 10
_RMI_GREETING: Final = b"JRMI"

Handlers = asyncio.Future[Callable[[], asyncio.Protocol]]


class ConsoleSocket(asyncio.Protocol):
    """With no `load`, the port is there only to notice JMX consoles. `group` has the sockets that are open."""

    def __init__(
        self, group: set["ConsoleSocket"], load: Callable[[], Handlers] | None, on_jmx: Callable[[str], None]
    ) -> None:
        self._group = group
        self._load = load
        self._on_jmx = on_jmx
        self._head = bytearray()
        self._waiting = False
        self._handler: asyncio.Protocol | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._deadline = asyncio.get_running_loop().call_later(HEAD_TIMEOUT_S, self.abort)
        self._group.add(self)
        if len(self._group) > MAX_CONNECTIONS:
            self.abort()

    def data_received(self, data: bytes) -> None:
        if self._handler is not None:
            self._handler.data_received(data)
            return
        self._head += data
        if self._head.startswith(_RMI_GREETING):
            self._on_jmx((self._transport.get_extra_info("peername") or ["an unknown address"])[0])
            self._transport.close()
        elif not self._waiting and self._head_is_over():
            if self._load is None:
                self._transport.close()
                return
            self._waiting = True
            self._transport.pause_reading()
            self._load().add_done_callback(self._hand_over)

    def pause_writing(self) -> None:
        if self._handler is not None:
            self._handler.pause_writing()

    def resume_writing(self) -> None:
        if self._handler is not None:
            self._handler.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._group.discard(self)
        self._deadline.cancel()
        if self._handler is not None:
            self._handler.connection_lost(exc)

    def abort(self) -> None:
        self._transport.abort()

    def _head_is_over(self) -> bool:
        """Or it cannot be the head of a request, which the framework then says."""
        head = self._head
        return b"\n\r\n" in head or b"\n\n" in head or len(head) > _MAX_HEAD_BYTES or not head[:1].isalpha()

    def _hand_over(self, handlers: Handlers) -> None:
        if handlers.cancelled() or self._transport.is_closing():
            self.abort()
            return
        self._deadline.cancel()
        self._handler = handlers.result()()
        self._handler.connection_made(self._transport)
        self._transport.resume_reading()
        self._handler.data_received(bytes(self._head))
        self._head.clear()
