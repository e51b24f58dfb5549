"""Transport connectors: the ports that an active broker listens on."""

import asyncio
import errno
import functools
import logging
from collections.abc import Callable
from typing import Final

from waystation.model.addresses import address_text
from waystation.model.settings.transport import SslContext, TransportConnector
from waystation.network.network import Network
from waystation.protocols.listener import Listener
from waystation.runtime.connection import Connection
from waystation.runtime.log_fields import about
from waystation.runtime.log_limiter import LogLimiter
from waystation.server.binding import bind_failure, bind_server
from waystation.server.errors import PortInUseError, StartError
from waystation.server.handshakes import Handshakes
from waystation.server.loop_driver import LoopDriver
from waystation.server.protocols import Acceptor, port_acceptor
from waystation.server.published_address import published_address
from waystation.server.sockets import Socket, SocketTransport
from waystation.server.tcp_options import set_tcp_options
from waystation.server.tls import listening_context
from waystation.server.websocket import WebSockets

log: Final = logging.getLogger("waystation.server")

_WARNING_INTERVAL_MS: Final = 10_000
_SCHEMES: Final = {"openwire": ("tcp", "ssl"), "core": ("tcp", "ssl"), "ws": ("ws", "wss")}


class Port:
    def __init__(self, driver: LoopDriver, network: Network, settings: TransportConnector) -> None:
        self.listener = Listener(network.broker, settings, "")
        self.sockets: set[Socket] = set()
        self.number = settings.port
        self.closed = False
        self.exceeded = 0
        """How many connections `maximumConnections` has refused."""
        self._driver = driver
        self._network = network
        self._server: asyncio.Server | None = None
        self._accept: Acceptor | None = None
        self.handshakes: Handshakes | None = None
        self._refusal_log = LogLimiter(driver.clock, _WARNING_INTERVAL_MS)

    async def bind(self, stores: SslContext | None = None) -> None:
        """Takes the port, so that its number is known. Clients are refused until `open`.

        `stores` are those of a reload that the broker has not been given yet.
        """
        settings = self.listener.settings
        self._accept = port_acceptor(self.listener, self._network)
        new_protocol: Callable[[], asyncio.Protocol] = self._new_socket
        if settings.protocol == "ws":
            new_protocol = WebSockets(self._driver, self._new_socket, settings).new_protocol
        if settings.tls:
            context = listening_context(stores or self.listener.broker.settings.ssl_context, settings)
            self.handshakes = Handshakes(self._driver, context, new_protocol, settings.name)
            new_protocol = self.handshakes.new_protocol
        try:
            self._server = await bind_server(new_protocol, settings.host, settings.port)
        except OSError as error:
            raise self._unavailable(error) from error
        for each in self._server.sockets:
            set_tcp_options(each)
        self.number = self._server.sockets[0].getsockname()[1]
        if self.closed:  # `close` was called during the wait
            self._server.close()
        self.listener.url = await self._published_url()

    async def _published_url(self) -> str:
        settings = self.listener.settings
        policy = settings.published
        look_up = functools.partial(published_address, policy, settings.host, self.number)
        try:
            host, port = look_up() if policy.host_strategy == "DEFAULT" else await asyncio.to_thread(look_up)
        except OSError as error:
            raise StartError(f"The publishedHostStrategy of the listener {settings.name!r} failed: {error}") from error
        # Clients and bridges are told this address, and ActiveMQ's client has no `auto:` transport.
        url = self._url(host, port, "openwire" if settings.protocol == "auto" else "")
        return f"{url}?{policy.query}" if policy.query else url

    async def open(self) -> None:
        assert self._server is not None
        if self.closed:
            return
        try:
            await self._server.start_serving()
        except OSError as error:
            raise self._unavailable(error) from error
        log.info(
            "listening on %s (%s)", self._url(self.listener.settings.host, self.number), self.listener.settings.name
        )

    def close(self) -> None:
        """Stops accepting connections. Those that are open stay open."""
        self.closed = True
        if self._server is not None:
            self._server.close()
        if self.handshakes is not None:
            self.handshakes.cancel()
            self.handshakes = None

    def _new_socket(self) -> Socket:
        return Socket(self._driver, self.sockets, self._start, self.listener.settings.write_timeout_ms)

    def _start(self, transport: SocketTransport) -> Connection | None:
        assert self._accept is not None
        settings = self.listener.settings
        if settings.verify_host_name and transport.has_foreign_certificate():
            reason = "needs a certificate that names the client's address (verifyHostName)"
        elif settings.maximum_connections is not None and len(self.sockets) >= settings.maximum_connections:
            self.exceeded += 1
            reason = f"has its maximumConnections of {settings.maximum_connections}"
        else:
            return self._accept(transport)
        if self._refusal_log.allows():
            log.warning(
                "refused %s: the listener %r %s",
                transport.peer,
                settings.name,
                reason,
                extra=about(address=transport.peer),
            )
        return None

    def _url(self, host: str, port: int, protocol: str = "") -> str:
        settings = self.listener.settings
        protocol = protocol or settings.protocol
        plain, secure = _SCHEMES.get(protocol, (protocol, f"{protocol}+ssl"))
        return f"{secure if settings.tls else plain}://{address_text(host, port)}"

    def _unavailable(self, error: OSError) -> StartError:
        settings = self.listener.settings
        url = self._url(settings.host, self.number)
        kind = PortInUseError if error.errno == errno.EADDRINUSE else StartError
        return kind(f"Cannot listen on {url} ({settings.name}): {bind_failure(error)}")


async def rebind(
    driver: LoopDriver,
    network: Network,
    ports: list[Port],
    wanted: tuple[TransportConnector, ...],
    stores: SslContext | None,
) -> list[Port]:
    """Closes and binds ports until `ports` matches `wanted`, without dropping a client.

    Returns the new ports, which are not yet open.
    """
    for port in ports:
        if not port.closed and port.listener.settings not in wanted:
            port.close()
            log.info("not listening on %s (%s)", port.listener.url, port.listener.settings.name)
    bound = []
    for settings in wanted:
        if (
            network.stopping
            or driver.halted
            or any(not each.closed and each.listener.settings == settings for each in ports)
        ):
            continue
        new = Port(driver, network, settings)
        if old := next((each for each in ports if each.closed and each.listener.settings.name == settings.name), None):
            new.sockets = old.sockets  # they still count against maximumConnections
            ports.remove(old)
        ports.append(new)
        try:
            await new.bind(stores)
        except StartError:
            new.close()
            raise
        bound.append(new)
    # A closed port stays while it has clients, so that `ActiveBroker.stop` finds their sockets.
    ports[:] = [port for port in ports if port.sockets or not port.closed]
    urls = {port.listener.settings: port.listener.url for port in ports if not port.closed}
    network.broker.url = next((urls.get(each, "") for each in wanted if each.protocol in ("openwire", "auto")), "")
    peers = {link.peer_url: link.peer_name for link in network.links if link.peer_url}
    for tell in network.on_peers if bound else ():
        tell(peers)
    return bound
