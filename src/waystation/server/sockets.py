"""Joins a socket to the state machine that speaks on it."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from typing import Final, cast

from waystation.model.addresses import address_text, plain_host
from waystation.model.errors import PeerError
from waystation.model.settings.transport import Revocations
from waystation.runtime.connection import Connection, Transport
from waystation.server.loop_driver import LoopDriver
from waystation.server.revoked_peers import authorities_of, revocation_of
from waystation.server.tls import names_address, subject_of

LINGER_S: Final = 5.0
"""How long a closed connection may take to read what it was last sent."""

_WRITE_BUFFER_BYTES: Final = 256 << 10


class SocketTransport(Transport):
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._linger: asyncio.TimerHandle | None = None
        self._is_closing = transport.is_closing
        self._write = transport.writelines
        address = transport.get_extra_info("peername")
        self.peer = "tcp://" + (address_text(plain_host(address[0]), address[1]) if address else "unknown")
        self.secure = transport.get_extra_info("ssl_object") is not None
        self.certificate_subject = subject_of(transport.get_extra_info("peercert"))

    def has_foreign_certificate(self) -> bool:
        """Whether the peer has shown a certificate that does not name its address."""
        certificate, address = (self._transport.get_extra_info(name) for name in ("peercert", "peername"))
        return bool(certificate) and not (address and names_address(certificate, plain_host(address[0])))

    def write(self, pieces: list[bytes]) -> None:
        if not self._is_closing():
            self._write(pieces)

    def close(self) -> None:
        if not self._transport.is_closing():
            self._transport.close()
            self._linger = asyncio.get_running_loop().call_later(LINGER_S, self._transport.abort)

    def on_lost(self) -> None:
        if self._linger is not None:
            self._linger.cancel()

    def set_reading(self, reading: bool) -> None:
        if self._transport.is_closing():
            return
        if reading:
            self._transport.resume_reading()
        else:
            self._transport.pause_reading()


class Socket(asyncio.Protocol):
    """Feeds one socket's events to a `Connection`.

    `start` makes the connection, or returns None to refuse it. The socket is in `group` while it is open.
    """

    def __init__(
        self,
        driver: LoopDriver,
        group: set["Socket"],
        start: Callable[[SocketTransport], Connection | None],
        write_timeout_ms: int,
    ) -> None:
        self._wrapped: SocketTransport | None = None
        self._write_timeout_ms = write_timeout_ms
        self._write_deadline: asyncio.TimerHandle | None = None
        self._driver = driver
        self._group = group
        self._start = start
        self._transport: asyncio.Transport | None = None
        self._connection: Connection | None = None
        self._authorities: tuple[bytes, ...] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        stream = self._transport = cast(asyncio.Transport, transport)
        stream.set_write_buffer_limits(_WRITE_BUFFER_BYTES)
        self._authorities = authorities_of(stream)
        self._driver.tell(lambda: self._open(SocketTransport(stream)))
        if self._connection is None:
            stream.abort()
        else:
            self._group.add(self)

    def data_received(self, data: bytes) -> None:
        if self._connection is not None:
            self._driver.receive(self._connection, data)

    def pause_writing(self) -> None:
        if self._connection is not None:
            self._connection.set_blocked(True)
        if self._write_timeout_ms:
            self._write_deadline = self._driver.loop.call_later(self._write_timeout_ms / 1000, self._give_up_writing)

    def resume_writing(self) -> None:
        if self._write_deadline is not None:
            self._write_deadline.cancel()
        connection = self._connection
        if connection is not None:
            self._driver.tell(lambda: connection.set_blocked(False))

    def connection_lost(self, exc: Exception | None) -> None:
        self._group.discard(self)
        if self._write_deadline is not None:
            self._write_deadline.cancel()
        if exc is not None:
            self._read_the_rest()
        if self._wrapped is not None:
            self._wrapped.on_lost()
        connection, self._connection = self._connection, None
        self._transport = self._wrapped = None
        if connection is not None:
            reason = "it hung up" if exc is None else getattr(exc, "strerror", None) or str(exc)
            self._driver.tell(lambda: connection.end_input(reason))

    def abort(self) -> None:
        if self._transport is not None:
            self._transport.abort()

    def close_if_revoked(self, revocations: Revocations) -> None:
        if self._transport is not None and (reason := revocation_of(self._transport, self._authorities, revocations)):
            self._fail(PeerError(f"{reason} (crlPath)"))

    def _give_up_writing(self) -> None:
        self._fail(PeerError(f"a write has waited for {self._write_timeout_ms} ms (soWriteTimeout)"))

    def _fail(self, error: PeerError) -> None:
        connection = self._connection
        if connection is not None and not connection.closed:
            self._driver.tell(lambda: connection.fail(error))
        self.abort()

    def _open(self, transport: SocketTransport) -> None:
        self._wrapped = transport
        self._connection = self._start(transport)

    def _read_the_rest(self) -> None:
        """Reads what is left on a socket that has failed.

        A peer that sends and exits without reading makes our reply fail while its last frames are still unread.
        """
        transport, connection = self._transport, self._connection
        if transport is None or connection is None or transport.get_extra_info("ssl_object") is not None:
            return
        with contextlib.suppress(OSError):
            descriptor = transport.get_extra_info("socket").fileno()
            while not (connection.closed or connection.stalled) and (data := os.read(descriptor, 1 << 18)):
                self._driver.receive(connection, data)
