"""The options of the broker's TCP connections."""

import contextlib
import socket
from asyncio.trsock import TransportSocket
from typing import Final

_TCP_OPTIONS: Final = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4, "TCP_NOTSENT_LOWAT": 256 << 10}


def set_tcp_options(raw: socket.socket | TransportSocket) -> None:
    """Turns on TCP keep-alive, which finds vanished peers even if they asked for no heartbeats.

    It also limits what the kernel keeps unsent. The broker holds memory for each message in there until it is settled.
    A listening socket passes all this on to those that it accepts, which saves each of them the calls.
    """
    with contextlib.suppress(OSError):  # the peer may be gone already
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _TCP_OPTIONS.items():
            if hasattr(socket, name):
                raw.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
