"""Which state machine serves a listener's connections. A protocol is imported only if a listener speaks it."""

from collections.abc import Callable

from waystation.model.structure import Structure
from waystation.model.turn import Outlet, Transport
from waystation.network.network import OFFER, Network
from waystation.protocols.listener import Listener
from waystation.server.errors import StartError

Acceptor = Callable[[Transport], Outlet]


def acceptor(protocol: str, listener: Listener, network: Network) -> Acceptor:
    if protocol == "amqp":
        return _amqp(listener)
    if protocol == "openwire":
        return _openwire(listener, network)
    if protocol == "stomp":
        return _stomp(listener)
    raise StartError(f"The listener {listener.settings.name!r} speaks {protocol}, which this broker does not serve")


def _amqp(listener: Listener) -> Acceptor:
    from waystation.protocols.amqp.connection import AmqpConnection

    return lambda transport: AmqpConnection(listener, transport)


def _openwire(listener: Listener, network: Network) -> Acceptor:
    from waystation.protocols.openwire.cluster import Cluster
    from waystation.protocols.openwire.connection import OpenWireConnection
    from waystation.wire.openwire.channel import Channel
    from waystation.wire.openwire.negotiation import offer_of

    cluster = Cluster(listener)
    offer = offer_of(listener.settings.wire_format, OFFER)
    network.on_peers.append(cluster.set_peers)

    def offer_to_bridges(channel: Channel, command: Structure) -> bool:
        return network.offer(channel, command, listener.url)

    def accept(transport: Transport) -> Outlet:
        channel = Channel(listener.broker.turn, transport, offer)
        network.prepare(channel)
        OpenWireConnection(listener, cluster, channel, offer_to_bridges)
        return channel

    return accept


def _stomp(listener: Listener) -> Acceptor:
    from waystation.protocols.stomp.connection import StompConnection

    return lambda transport: StompConnection(listener, transport)
