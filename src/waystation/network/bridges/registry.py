"""The bridges that this broker knows: restoring them, and recognising the peer of a new link."""

import logging
from collections.abc import Callable
from typing import Final

from waystation.core.current_settings import CurrentSettings
from waystation.core.destinations.queue_registry import QueueRegistry
from waystation.core.queues.storage import Storage
from waystation.model.ids import BrokerId
from waystation.model.infos import BrokerInfo
from waystation.model.properties import decode_map
from waystation.model.reader import Reader
from waystation.network.bridges.bridge import ACTIVEMQ_PREFIX, BRIDGE_KEY, ROUTE_KEY, SUBSCRIBER_KEY, Bridge, bridge_key
from waystation.network.bridges.lineage import Lineage
from waystation.network.forwarding.handover import IN_DOUBT_KEY
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.topic_forwarding import TopicForwarding
from waystation.network.routing.connector_text import read_connector
from waystation.network.routing.link_filter import LinkFilter
from waystation.network.routing.route import FORCED, ROUTES, Route
from waystation.network.routing.route_table import RouteTable
from waystation.runtime.log_fields import about
from waystation.runtime.turn import Turn

log: Final = logging.getLogger("waystation.network")

MAX_BRIDGES: Final = 20_000
"""Past this, the peer that has been away longest and is owed nothing is forgotten."""


class Bridges:
    def __init__(
        self,
        own_id: BrokerId,
        turn: Turn,
        storage: Storage,
        current: CurrentSettings,
        table: RouteTable,
        topics: TopicForwarding,
    ) -> None:
        self._own_id = own_id
        self._turn = turn
        self._storage = storage
        self._current = current
        self._table = table
        self._topics = topics
        self.admitted_peers: set[str] = set()
        """The peers that have a native link which has passed its admission, whether or not it is up yet."""
        self.all: dict[bytes, Bridge] = {}
        self.on_given_up: Callable[[str], None] = lambda peer: None
        """Called with a peer that an operator has forgotten. Unlike a drained one, it may come back."""
        self._connectors: list[str] | None = None

    def restore(self, queues: QueueRegistry) -> None:
        storage = self._storage
        for value in storage.records(BRIDGE_KEY).values():
            record = decode_map(value)
            link_filter = LinkFilter(read_connector(str(record["connector"])))
            bridge = self._add(str(record["peer"]), bool(record["opened_here"]), link_filter)
            bridge.peer_name, bridge.peer_url = str(record["name"]), str(record["url"])
            bridge.address = str(record["address"])
            bridge.unsettled, bridge.replaced = bool(record["unsettled"]), bool(record["replaced"])
            bridge.since_ms = int(str(record["away_since_ms"])) or bridge.since_ms
        entries: dict[bytes, list[tuple[int, bytes]]] = {}
        for name, value in storage.records(IN_DOUBT_KEY).items():
            key, _, first = name.partition(b"/")
            entries.setdefault(key, []).append((int(first), value))
        reader = Reader(ROUTES)
        for name, value in storage.records(ROUTE_KEY).items():
            owner, route = self.all.get(name.partition(b"/")[0]), reader.read(value, 1, len(value))
            assert isinstance(route, Route)
            if owner is not None and value.startswith(b"i"):
                owner.inherit(route)
            elif owner is not None:
                self._table.put(owner, route)
        for key, bridge in self.all.items():
            bridge.in_doubt_log.restore(entries.get(key, []), queues)
            bridge.await_peer()

    def start_afresh(self) -> None:
        """Resets every handover, because this broker has a new identity that no peer has received from."""
        for bridge in self.all.values():
            bridge.reset_handover()

    def find(self, peer: str, opened_here: bool, connector: str) -> Bridge | None:
        return self.all.get(bridge_key(peer, opened_here, connector))

    def identify_activemq(self, info: BrokerInfo, opened_here: bool, connector: str) -> str:
        """Identifies an ActiveMQ by its name, which a standby shares, and by its URL if a namesake is linked."""
        identity = ACTIVEMQ_PREFIX + info.name
        bridge = self.find(identity, opened_here, connector)
        apart = f"{identity}@{info.url}"
        clashes = bridge is not None and bridge.link is not None and bridge.peer_url != info.url
        return apart if clashes or self.find(apart, opened_here, connector) is not None else identity

    def of(self, connector: str) -> list[Bridge]:
        return [each for each in self.all.values() if each.opened_here and each.link_filter.name == connector]

    def to(self, peer: str) -> list[Bridge]:
        return [each for each in self.all.values() if each.peer == peer]

    def note_connectors(self, names: list[str]) -> None:
        """Warns of connectors that have left the file. They may come back, so their durable routes are kept."""
        before, self._connectors = self._connectors, names
        for bridge in self.all.values():
            newly = before is None or bridge.link_filter.name in before
            if newly and self.has_no_connector(bridge) and any(each.is_durable() for each in bridge.routes.values()):
                log.warning(
                    "the connector %r is gone, and messages are kept for the durable subscribers behind %r."
                    " If they will not be linked again, forget that peer in the console",
                    bridge.link_filter.name,
                    bridge.peer_name,
                    extra=about(peer=bridge.peer_name),
                )

    def has_no_connector(self, bridge: Bridge) -> bool:
        return bridge.opened_here and self._connectors is not None and bridge.link_filter.name not in self._connectors

    def supersede(self, new: Bridge) -> None:
        """Drops what a peer told under a connector's former name, once it has told all its demand under the new one."""
        for old in self.all.values():
            if old.peer == new.peer and old.link is None and (self.has_no_connector(old) or not old.opened_here):
                for key, route in list(old.routes.items()):
                    if key not in old.inherited and _speaks_for(new, old, route):
                        self._table.drop(old, route)

    def attach(self, link: Link) -> Bridge:
        bridge = self.find(link.peer, link.opened_here, link.link_filter.name)
        if bridge is None:
            self._make_room()
            bridge = self._add(link.peer, link.opened_here, link.link_filter)
        bridge.attach(link)
        for other in list(self.all.values()):
            if _is_from_activemq_store(other):
                if link.sends and _joined_names(other) == _joined_names(bridge):
                    self._adopt(other, bridge, link.peer_id)
            elif other.peer_name == bridge.peer_name and other.peer != bridge.peer:
                self._compare(other, bridge, link.peer_id)
        return bridge

    def forget(self, bridge: Bridge) -> None:
        bridge.erase()
        del self.all[bridge.key]
        if bridge.peer not in self.admitted_peers:
            Lineage(self._storage, bridge.peer).erase()

    def is_leaf(self) -> bool:
        """Whether all that this broker exchanges goes through one peer, so that summaries will do."""
        present = [bridge for bridge in self.all.values() if bridge.link is not None or bridge.routes]
        return len({bridge.peer for bridge in present}) <= 1 and not any(
            bridge.needs_origins(route) for bridge in present for route in bridge.routes.values()
        )

    def _add(self, peer: str, opened_here: bool, link_filter: LinkFilter) -> Bridge:
        bridge = Bridge(
            peer,
            opened_here,
            link_filter,
            self._own_id,
            self._turn,
            self._storage,
            self._current,
            self._table,
            self._topics,
        )
        self.all[bridge.key] = bridge
        return bridge

    def _compare(self, old: Bridge, new: Bridge, new_id: BrokerId) -> None:
        if old.link is not None:
            log.warning(
                "two brokers are named %r, at %r and at %r. They are told apart, but give each a brokerName of its own",
                new.peer_name,
                old.peer_url,
                new.peer_url,
                extra=about(peer=new.peer_name),
            )
        elif (old.opened_here, old.link_filter.name) == (new.opened_here, new.link_filter.name) and _same_place(
            old, new
        ):
            self._succeed(old, new, new_id)

    def _succeed(self, old: Bridge, new: Bridge, new_id: BrokerId) -> None:
        if old.replaced:
            return
        log.info(
            "%s has a new store, so it is taken for another broker in the old one's place",
            new,
            extra=about(peer=new.peer_name),
        )
        self._bequeath(old, new, new_id)
        old.replaced = True
        old.save()
        old.await_peer()  # its topic messages in doubt have outlasted any earlier timeout

    def _adopt(self, old: Bridge, new: Bridge, new_id: BrokerId) -> None:
        """Gives a link what the ActiveMQ that this broker has replaced was keeping for the same neighbour."""
        if new.is_activemq():
            for name, value in self._storage.records(SUBSCRIBER_KEY + old.key).items():
                self._storage.put(SUBSCRIBER_KEY + new.key + name, value)
        self._bequeath(old, new, new_id)
        self.forget(old)

    def _bequeath(self, old: Bridge, new: Bridge, new_id: BrokerId) -> None:
        for route in [each for each in old.routes.values() if each.is_durable()]:
            self._table.drop(old, route)
            heir = route.copy()
            heir.path, heir.offline = (*route.path[:-1], new_id), True
            if route.origin == old.peer:
                heir.origin, heir.version = new.peer, 0
            new.inherit(heir)
        if old.peer != new.peer:
            self._topics.backlogs.readdress(old.peer, new.peer)

    def _make_room(self) -> None:
        if len(self.all) >= MAX_BRIDGES:
            idle = [
                each for each in self.all.values() if each.link is None and not (each.routes or each.in_doubt_log.refs)
            ]
            if idle:
                self.forget(min(idle, key=lambda each: each.since_ms))


def _speaks_for(new: Bridge, old: Bridge, route: Route) -> bool:
    """Whether the new bridge would have heard of this demand, and would carry all that it asks for."""
    ours, theirs, destination = new.link_filter, old.link_filter, route.destination
    return (
        min(ours.consumer_ttl, ours.message_ttl) >= min(theirs.consumer_ttl, theirs.message_ttl)
        and ours.follows_demand(destination)
        and new.may_send(destination)
        and (route.kind != FORCED or (ours.forces_durable(destination) and ours.static == theirs.static))
        and not (destination.is_wildcard and (ours.excluded, ours.dynamic) != (theirs.excluded, theirs.dynamic))
    )


def _is_from_activemq_store(bridge: Bridge) -> bool:
    """Whether it stands for the subscriptions of an ActiveMQ's bridge, and has had no link since the switch."""
    return bridge.is_activemq() and bridge.link is None and not bridge.address


def _joined_names(bridge: Bridge) -> str:
    """The connector's name and the peer's, as ActiveMQ joins them in the client id of its bridge."""
    return f"{bridge.link_filter.name}_{bridge.peer_name}"


def _same_place(old: Bridge, new: Bridge) -> bool:
    """Whether two peers have one address. ActiveMQ spells its URL differently, which matters in a migration."""
    if old.peer_url == new.peer_url or old.is_activemq() == new.is_activemq():
        return old.peer_url == new.peer_url
    if old.opened_here:
        return old.address == new.address
    same_host = old.address.rpartition(":")[0] == new.address.rpartition(":")[0]
    return same_host and _port(old.peer_url) == _port(new.peer_url)


def _port(url: str) -> str:
    return url.partition("?")[0].rpartition(":")[2].rstrip("/")
