"""Which state machine serves a listener's connections. A protocol is imported only if a listener speaks it."""

from collections.abc import Callable

from waystation.model.turn import Outlet, Transport
from waystation.protocols.listener import Listener
from waystation.server.errors import StartError

Acceptor = Callable[[Transport], Outlet]


def acceptor(protocol: str, listener: Listener) -> Acceptor:
    if protocol == "openwire":
        return _openwire(listener)
    if protocol == "stomp":
        return _stomp(listener)
    raise StartError(f"The listener {listener.settings.name!r} speaks {protocol}, which this broker does not serve")


def _openwire(listener: Listener) -> Acceptor:
    from waystation.protocols.openwire.cluster import Cluster
    from waystation.protocols.openwire.connection import OpenWireConnection
    from waystation.wire.openwire.channel import Channel
    from waystation.wire.openwire.negotiation import offer_of

    cluster = Cluster(listener)
    offer = offer_of(listener.settings.wire_format, {})

    def accept(transport: Transport) -> Outlet:
        channel = Channel(listener.broker.turn, transport, offer)
        OpenWireConnection(listener, cluster, channel, lambda channel, command: False)
        return channel

    return accept


def _stomp(listener: Listener) -> Acceptor:
    from waystation.protocols.stomp.connection import StompConnection

    return lambda transport: StompConnection(listener, transport)
