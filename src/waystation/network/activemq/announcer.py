"""Presents the demand on this side to an ActiveMQ, as the advisories that its bridge subscribes to."""

from typing import Final

from waystation.core.advisories import advisory_topic, destination_topic
from waystation.model.destination import Destination
from waystation.model.ids import ConsumerId
from waystation.model.infos import (
    ADD_DESTINATION,
    REMOVE_DESTINATION,
    ConsumerInfo,
    DestinationInfo,
    RemoveInfo,
    RemoveSubscriptionInfo,
)
from waystation.model.java_text import encode_text
from waystation.model.structure import Structure
from waystation.network.bridge import digest
from waystation.network.link import Link
from waystation.network.route import TEMPORARY, Route, RouteKey
from waystation.wire.openwire.commands import BrokerSubscriptionInfo, MessageDispatch

_DURABLE_SYNC_VERSION: Final = 12


class Announcer:
    def __init__(self, link: Link, subscriber: ConsumerInfo) -> None:
        self._link = link
        self._broker = link.broker
        self._subscriber = subscriber
        self._topics = subscriber.destination.parts()
        self._connection = link.broker.unique_id()
        self._made = 0
        self._announced: dict[RouteKey, list[ConsumerInfo]] = {}

    def announce(self, routes: list[Route], afresh: bool) -> None:
        # A destination must come before its consumers, and a conduit is durable only if its first member is.
        for route in sorted(routes, key=lambda each: (each.withdrawn, each.kind != TEMPORARY, not each.is_durable())):
            if route.kind == TEMPORARY:
                operation = REMOVE_DESTINATION if route.withdrawn else ADD_DESTINATION
                info = DestinationInfo(None, route.destination, operation, 0, route.path[:-1])
                self._send(destination_topic(route.destination), info)
            else:
                self._announce_consumers(route)
        link = self._link
        if afresh and link.terms.connector.sync_durable_subs and link.channel.format.version >= _DURABLE_SYNC_VERSION:
            durables = [each[0] for each in self._announced.values() if each[0].subscription_name is not None]
            link.channel.write(BrokerSubscriptionInfo(self._broker.id, self._broker.name, tuple(durables[:32767])))

    def _announce_consumers(self, route: Route) -> None:
        topic = advisory_topic("Consumer", route.destination)
        if not (route.destination.is_temporary or any(each.overlaps(topic) for each in self._topics)):
            return
        # Without conduits ActiveMQ shares a queue by consumer, and would send a topic message once for each.
        one_by_one = route.destination.is_queue and not self._link.terms.connector.conduit_subscriptions
        wanted = 0 if route.withdrawn else route.count if one_by_one else 1
        infos = self._announced.setdefault(route.key(), [])
        while len(infos) < wanted:
            infos.append(self._describe(route))
            self._send(topic, infos[-1])
        while len(infos) > wanted:
            info = infos.pop()
            self._send(topic, RemoveInfo(info.consumer_id))
            if info.subscription_name is not None:
                self._send(topic, RemoveSubscriptionInfo(None, info.subscription_name, info.client_id))
        if not infos:
            del self._announced[route.key()]

    def _describe(self, route: Route) -> ConsumerInfo:
        self._made += 1
        info = ConsumerInfo(ConsumerId(self._connection, 1, self._made), route.destination, 1000)
        info.selector, info.exclusive, info.broker_path = route.selector, route.exclusive, route.path[:-1]
        info.network_subscription = len(route.path) > 1
        info.client_id = f"waystation-{self._broker.name}"
        if route.is_durable():
            name = digest(route.destination.raw + encode_text(f"{route.kind}{route.selector}"))
            info.subscription_name = name.decode()
            self._link.channel.hold(self._broker.turn.vital_batch)
        return info

    def _send(self, topic: Destination, data: Structure) -> None:
        message = self._broker.advisories.make(topic, data, {})
        if self._link.terms.connector.duplex:
            self._link.channel.write(message)
        else:
            self._link.channel.write(MessageDispatch(self._subscriber.consumer_id, topic, message))
