"""What an operator can see of the network, and the two things that an operator can do about it."""

from collections.abc import Iterator
from dataclasses import dataclass

from waystation.core.queues.message_ref import MessageRef
from waystation.core.queues.queue import Queue
from waystation.model.destination import DestinationName
from waystation.model.settings.network import NetworkConnector
from waystation.network.bridges.bridge import Bridge
from waystation.network.bridges.registry import Bridges
from waystation.network.connectors.connector import Connector
from waystation.network.connectors.registry import Connectors
from waystation.network.forwarding.durable_backlogs import DurableBacklogs
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.queue_stream import QueueStream
from waystation.network.routing.route import KIND_NAMES
from waystation.network.routing.route_table import RouteTable


@dataclass(frozen=True)
class LinkView:
    """A peer under one connector, or an address that a connector has not reached."""

    key: str
    """Its name for `release_in_doubt` and `forget_peer`. Empty for an address that has not been reached."""
    connector: NetworkConnector
    opened_here: bool
    peer: str
    """The peer's broker id, or `activemq:` and its name."""
    peer_name: str
    peer_url: str
    address: str
    up: bool
    native: bool
    sends: bool
    receives: bool
    since_ms: int
    last_error: str
    sent: int
    received: int
    in_doubt: int
    routes: int
    spare: bool
    """It is down, and that is no fault here: it is `away`, or its connector is gone or needs no link there."""
    error: str
    """What keeps it down now, such as a changed password. `last_error` is what ended it."""
    lost_links: int = 0
    away: bool = False
    """The peer opened it, and may no longer want it: it said goodbye, has other addresses to try, or has another link.

    Only the peer can tell, so the alarm is left to the peer.
    """


@dataclass(frozen=True)
class WaitingView:
    """The messages of one destination that this broker keeps for one other broker."""

    peer_name: str
    """The neighbour that they go to or through. With no way to the broker that they are for, that broker's id."""
    destination: DestinationName
    messages: int
    in_doubt: bool
    """They were on a link when it went down. Otherwise they are for durable subscribers."""
    is_linked: bool


@dataclass(frozen=True)
class ConnectorView:
    started_ms: int
    stopped_ms: int
    """0 while it runs."""
    failed_attempts: int
    lost_links: int


@dataclass(frozen=True)
class RouteView:
    destination: DestinationName
    selector: str
    kind: str
    origin: str
    """A broker id. A leaf sees only its peer's."""
    consumers: int
    capacity: int
    hops: int
    offline: bool
    link: str


@dataclass(frozen=True)
class StreamView:
    """A link in its role as a consumer of one queue."""

    link: str
    peer_name: str
    selector: str
    consumers: int
    window: int
    outstanding: int
    unconfirmed: int
    refusal: str


class NetworkViews:
    def __init__(
        self,
        started_ms: int,
        table: RouteTable,
        bridges: Bridges,
        links: dict[Link, Bridge],
        connectors: Connectors,
        backlogs: DurableBacklogs,
    ) -> None:
        self.standby_addresses: frozenset[str] = frozenset()
        """The addresses among the connectors' at which a standby of this broker would listen."""
        self._backlogs = backlogs
        self._started_ms = started_ms
        self._table = table
        self._bridges = bridges
        self._links = links
        self._connectors = connectors

    def links(self) -> list[LinkView]:
        bridges = [each for each in self._bridges.all.values() if not each.replaced or each.in_doubt_log.refs]
        waiting = [each for each in self._connectors.all.values() if each.link is None]
        peers = {bridge.peer for bridge in self._links.values()}
        views = [_bridge_view(bridge, self._dialling(bridge), bridge.peer in peers) for bridge in bridges]
        reached = {(bridge.link_filter.name, bridge.address) for bridge in bridges if bridge.opened_here}
        return views + [
            _connector_view(each, self._started_ms, self._is_needless(each))
            for each in waiting
            if not any((each.connector.name, str(endpoint)) in reached for endpoint in each.peer.endpoints)
        ]

    def unreached_addresses(self) -> list[str]:
        """The addresses of the connectors that have had no link since the start, less this broker's own."""
        return [
            str(endpoint)
            for each in self._connectors.all.values()
            if not each.is_own_address() and self._bridges.find(each.last_peer, True, each.connector.name) is None
            for endpoint in each.peer.endpoints
        ]

    def waiting(self) -> Iterator[WaitingView]:
        """What is kept for other brokers. One peer and destination may come several times. The broker may run between.

        A queue's messages are not among them unless they are in doubt, since any consumer may have them.
        """
        for bridge in list(self._bridges.all.values()):
            counts: dict[Queue, int] = {}
            for ref in self.in_doubt(bridge.key.decode()):
                counts[ref.queue] = counts.get(ref.queue, 0) + 1
            for queue, count in counts.items():
                if queue.is_named:  # the others are the backlogs below
                    yield WaitingView(bridge.peer_name, queue.destination, count, True, False)
        for backlog in list(self._backlogs.all):
            queue, stream = backlog.queue, backlog.stream
            if queue.size:
                is_linked = stream is not None and stream.subscription is not None
                yield WaitingView(self.next_hop_name(queue), queue.destination, int(queue.size), False, is_linked)

    def next_hop_name(self, backlog: Queue) -> str:
        """The name of the neighbour that a backlog for another broker's durable subscribers goes to or through."""
        target = backlog.record.text("target")
        for _, hop, route in self._table.best_routes(backlog.destination):
            if isinstance(hop, Bridge) and target in (route.origin, hop.peer):
                return hop.peer_name
        return next((each.peer_name for each in self._bridges.all.values() if each.peer == target), target)

    def connector(self, name: str) -> ConnectorView:
        connectors = self._connectors
        return ConnectorView(
            connectors.started_ms.get(name, 0),
            connectors.stopped_ms.get(name, 0),
            sum([each.failed_attempts for each in connectors.all.values() if each.connector.name == name]),
            sum([each.lost_links for each in self._bridges.of(name)]),
        )

    def routes(self, destination: DestinationName) -> list[RouteView]:
        """The best way to each demand on other brokers for this destination."""
        return [
            RouteView(
                route.destination,
                route.selector,
                KIND_NAMES[route.kind],
                route.origin,
                route.count,
                route.capacity,
                len(route.path),
                route.offline,
                bridge.key.decode(),
            )
            for _, bridge, route in self._table.best_routes(destination)
            if isinstance(bridge, Bridge)
        ]

    def streams(self, queue: DestinationName) -> list[StreamView]:
        found = [
            (bridge, each)
            for link, bridge in self._links.items()
            for each in link.streams.values()
            if each.queue.destination == queue
        ]
        return [
            StreamView(
                bridge.key.decode(),
                each.link.peer_name,
                each.key[1],
                int(each.weight),
                int(each.window.size()),
                int(each.window.outstanding),
                int(each.unconfirmed),
                each.throttle.refusal,
            )
            for bridge, each in found
            if isinstance(each, QueueStream) and each.subscription is not None
        ]

    def in_doubt(self, key: str) -> list[MessageRef]:
        """The messages that wait for an absent peer to say whether it has them."""
        bridge = self._bridges.all.get(key.encode())
        return [] if bridge is None or bridge.link is not None else bridge.in_doubt_log.in_doubt()

    def release_in_doubt(self, key: str) -> int:
        """Lets an absent peer's queue messages go to other consumers, flagged as redelivered. Returns how many."""
        bridge = self._bridges.all.get(key.encode())
        return 0 if bridge is None else bridge.release_in_doubt()

    def forget_peer(self, key: str) -> bool:
        """For a peer that is gone for good: releases all in doubt, and stops keeping messages for its subscribers."""
        bridge = self._bridges.all.get(key.encode())
        if bridge is None or bridge.link is not None:
            return False
        self._bridges.forget(bridge)
        self._bridges.on_given_up(bridge.peer)
        return True

    def _is_needless(self, dialling: Connector) -> bool:
        """Whether its addresses are those of this broker or its standby, or of a peer that is linked at another."""
        bridge = self._bridges.find(dialling.last_peer, True, dialling.connector.name)
        if dialling.is_own_address() or (bridge is not None and bridge.link is not None):
            return True
        return all(str(each) in self.standby_addresses for each in dialling.peer.endpoints)

    def _dialling(self, bridge: Bridge) -> Connector | None:
        """The connector that is trying to bring a bridge's link up again, if one is."""
        if bridge.opened_here and bridge.link is None:
            for each in self._connectors.all.values():
                is_dialling = each.connector.name == bridge.link_filter.name and each.link is None
                if is_dialling and bridge.address in [str(endpoint) for endpoint in each.peer.endpoints]:
                    return each
        return None


def _bridge_view(bridge: Bridge, dialling: Connector | None, is_peer_linked: bool) -> LinkView:
    link, connector = bridge.link, bridge.link_filter.connector
    may_be_unwanted = not bridge.unsettled or connector.fails_over or is_peer_linked
    away = link is None and not (bridge.opened_here or bridge.replaced) and may_be_unwanted
    return LinkView(
        bridge.key.decode(),
        connector,
        bridge.opened_here,
        bridge.peer,
        bridge.peer_name,
        bridge.peer_url,
        bridge.address,
        link is not None,
        not bridge.is_activemq(),
        bridge.opened_here or connector.duplex,
        not bridge.opened_here or connector.duplex,
        bridge.since_ms,
        bridge.last_error,
        bridge.sent,
        bridge.received,
        0 if link is not None else len(bridge.in_doubt_log.in_doubt()),
        len(bridge.routes),
        away or bridge.replaced or (bridge.opened_here and link is None and dialling is None),
        ("" if dialling is None else dialling.last_error) or bridge.last_error,
        bridge.lost_links,
        away,
    )


def _connector_view(dialling: Connector, since_ms: int, is_needless: bool) -> LinkView:
    connector, address = dialling.connector, ",".join([str(each) for each in dialling.peer.endpoints])
    error = dialling.last_error
    return LinkView(
        "",
        connector,
        True,
        "",
        "",
        "",
        address,
        False,
        False,
        True,
        connector.duplex,
        since_ms,
        error,
        0,
        0,
        0,
        0,
        is_needless,
        error,
    )
