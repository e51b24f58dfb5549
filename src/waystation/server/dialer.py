"""Opens the connections of network connectors."""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable
from typing import Final

from waystation.model.settings.transport import Endpoint, SslContext
from waystation.network.connectors.connector import Dialer
from waystation.runtime.connection import Connection, Transport
from waystation.server.errors import StartError
from waystation.server.loop_driver import LoopDriver
from waystation.server.sockets import Socket
from waystation.server.tcp_options import set_tcp_options
from waystation.server.tls import dialling_context, explain

_LONGEST_WAIT_MS: Final = 5000
"""The longest wait for a TCP connection.

A new attempt succeeds sooner than the kernel's ever slower retries, and lets `failover:` try its next address.
"""

_THIS_MACHINE: Final = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class SocketDialer(Dialer):
    def __init__(self, driver: LoopDriver, stores: SslContext | None) -> None:
        self.sockets: set[Socket] = set()
        self._driver = driver
        self._stores = stores
        self._contexts: dict[tuple[object, ...], ssl.SSLContext] = {}
        self._attempts: set[asyncio.Task[None]] = set()

    def dial(
        self, endpoint: Endpoint, on_connected: Callable[[Transport], Connection], on_failed: Callable[[str], None]
    ) -> None:
        attempt = self._driver.loop.create_task(self._connect(endpoint, on_connected, on_failed))
        self._attempts.add(attempt)
        attempt.add_done_callback(self._attempts.discard)

    def chance(self, choices: int) -> int:
        return int.from_bytes(os.urandom(12)) % choices

    def renew(self, stores: SslContext | None) -> None:
        """Uses new key and trust stores for the links that are dialled from now on."""
        self._stores = stores
        self._contexts.clear()

    def close(self) -> None:
        for attempt in self._attempts:
            attempt.cancel()
        for each in list(self.sockets):
            each.abort()

    async def _connect(
        self, endpoint: Endpoint, on_connected: Callable[[Transport], Connection], on_failed: Callable[[str], None]
    ) -> None:
        wait_ms = min(endpoint.connect_timeout_ms or _LONGEST_WAIT_MS, _LONGEST_WAIT_MS)
        try:
            async with asyncio.timeout(wait_ms / 1000):
                transport, _ = await self._driver.loop.create_connection(
                    lambda: Socket(self._driver, self.sockets, on_connected, endpoint.write_timeout_ms),
                    _THIS_MACHINE.get(endpoint.host, endpoint.host),
                    endpoint.port,
                    ssl=self._context(endpoint),
                    server_hostname=(endpoint.server_name or None) if endpoint.tls else None,
                )
            if not transport.is_closing():
                set_tcp_options(transport.get_extra_info("socket"))
            return
        except TimeoutError:
            reason = f"there was no answer within {wait_ms} ms"
        except (ssl.SSLError, socket.gaierror) as error:
            reason = explain(error)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else explain(error)
        except (StartError, ValueError) as error:  # a key store, or a host name that cannot be encoded
            reason = str(error)
        self._driver.tell(lambda: on_failed(reason))

    def _context(self, endpoint: Endpoint) -> ssl.SSLContext | None:
        options = (endpoint.verify_host_name, endpoint.tls_protocols, endpoint.cipher_suites)
        if endpoint.tls and options not in self._contexts:
            self._contexts[options] = dialling_context(self._stores, endpoint)
        return self._contexts[options] if endpoint.tls else None
