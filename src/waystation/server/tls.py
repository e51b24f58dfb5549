"""TLS for listeners, the console and links."""

import asyncio
import logging
import re
import socket
import ssl
from collections.abc import Callable
from typing import Any, Final, cast

from waystation.model.settings.transport import Endpoint, SslContext, TransportConnector
from waystation.server.errors import StartError

log: Final = logging.getLogger("waystation.server")

HANDSHAKE_S: Final = 10.0
MAX_HANDSHAKES: Final = 1000
"""Under way on one listener. The oldest makes room for a new one, so idle sockets lock no client out."""

_WARNING_INTERVAL_S: Final = 1.0
_VERSIONS: Final = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_JAVA_NAMES: Final = {
    "commonName": "CN",
    "countryName": "C",
    "domainComponent": "DC",
    "localityName": "L",
    "organizationName": "O",
    "organizationalUnitName": "OU",
    "stateOrProvinceName": "ST",
    "streetAddress": "STREET",
    "title": "T",
    "userId": "UID",
}


def listening_context(stores: SslContext | None, connector: TransportConnector | None = None) -> ssl.SSLContext:
    """For a listener, or without one for the console. With no trust store, no client's certificate is trusted."""
    assert stores is not None, "the reader refuses TLS without a key"
    context = _context(ssl.PROTOCOL_TLS_SERVER, stores)
    context.options |= ssl.OP_NO_RENEGOTIATION
    if connector is None:
        return context
    if connector.need_client_auth or connector.want_client_auth:
        context.verify_mode = ssl.CERT_REQUIRED if connector.need_client_auth else ssl.CERT_OPTIONAL
    if versions := [_VERSIONS[name] for name in connector.tls_protocols]:
        context.minimum_version, context.maximum_version = min(versions), max(versions)
    return context


def dialling_context(stores: SslContext | None, endpoint: Endpoint) -> ssl.SSLContext:
    """For a link. With no trust store, the system's authorities are trusted."""
    context = _context(ssl.PROTOCOL_TLS_CLIENT, stores or SslContext())
    context.check_hostname = endpoint.verify_host_name
    if stores is None or not stores.trusted:
        context.load_default_certs()
    return context


def _context(protocol: ssl._SSLMethod, stores: SslContext) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Java, any certificate in the store is an anchor
    try:
        if stores.trusted:
            context.load_verify_locations(cadata=stores.trusted.decode())
        if stores.key:
            _load_key(context, stores)
    except OSError as error:
        raise StartError(f"The sslContext cannot be used: {explain(error)}") from error
    return context


def _load_key(context: ssl.SSLContext, stores: SslContext) -> None:
    """`ssl` takes a key only from a file, so it is there for a moment, under a password that is never stored."""
    import secrets
    import tempfile
    from pathlib import Path

    from cryptography.hazmat.primitives import serialization as formats

    password = secrets.token_hex().encode()
    key = formats.load_pem_private_key(stores.key, None, unsafe_skip_rsa_key_validation=True)  # the reader did that
    locked = key.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.BestAvailableEncryption(password)
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "key.pem")
        file.write_bytes(locked + stores.chain)
        context.load_cert_chain(file, password=password)


def explain(error: OSError) -> str:
    """Why a handshake failed, without OpenSSL's codes and source lines."""
    return re.sub(r"^\[[^\]]*\] | \(_ssl\.c:\d+\)$", "", error.strerror or str(error)) or "it hung up"


def subject_of(certificate: dict[str, Any] | None) -> str:
    """As Java prints it, since that is how the users files have it: `CN=orders, O="Acme, Inc."`."""
    names = certificate["subject"] if certificate else ()
    return ", ".join(
        " + ".join(f"{_JAVA_NAMES.get(key, key.upper())}={_quoted(value)}" for key, value in name)
        for name in reversed(names)
    )


def _quoted(value: str) -> str:
    if not re.search(r'[,+=\n<>#;\\"]|^ | $|  ', value):
        return value
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


class Handshakes:
    """Secures one listener's new sockets. asyncio's own TLS server neither limits them nor says why one failed."""

    def __init__(self, context: ssl.SSLContext, secured: Callable[[], asyncio.Protocol], listener: str) -> None:
        self.context = context
        self._secured = secured
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._under_way: dict[asyncio.Task[None], None] = {}
        self._quiet_until_s = 0.0

    def new_protocol(self) -> asyncio.Protocol:
        return _Arrival(self._begin)

    def cancel(self) -> None:
        for task in list(self._under_way):
            self._give_up(task)

    def _begin(self, plain: socket.socket, peer: str) -> None:
        if len(self._under_way) >= MAX_HANDSHAKES:
            self._give_up(next(iter(self._under_way)))
        task = self._loop.create_task(self._shake(plain, peer))
        self._under_way[task] = None
        task.add_done_callback(lambda _: self._under_way.pop(task, None))

    def _give_up(self, task: asyncio.Task[None]) -> None:
        del self._under_way[task]
        task.cancel()

    async def _shake(self, plain: socket.socket, peer: str) -> None:
        try:
            await self._loop.connect_accepted_socket(
                self._secured, plain, ssl=self.context, ssl_handshake_timeout=HANDSHAKE_S
            )
        except ConnectionResetError:
            pass  # a health check, which only looks whether the port is open
        except OSError as error:
            if self._loop.time() >= self._quiet_until_s:
                self._quiet_until_s = self._loop.time() + _WARNING_INTERVAL_S
                log.warning("the TLS handshake of %s on %r failed: %s", peer, self._listener, explain(error))


class _Arrival(asyncio.Protocol):
    """Takes an accepted socket away from its transport before anything is read."""

    def __init__(self, begin: Callable[[socket.socket, str], None]) -> None:
        self._begin = begin

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        try:
            plain = transport.get_extra_info("socket").dup()
            self._begin(plain, (transport.get_extra_info("peername") or ("a peer",))[0])
        except OSError as error:
            log.debug("cannot take a TLS connection: %s", error)
        cast(asyncio.Transport, transport).abort()
