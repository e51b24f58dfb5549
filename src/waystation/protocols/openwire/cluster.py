"""Tells `failover:` clients of the other brokers in the network (`updateClusterClients` and its siblings)."""

import re

from waystation.protocols.listener import Listener
from waystation.wire.openwire.channel import Channel
from waystation.wire.openwire.commands import ConnectionControl


class Cluster:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._peers: dict[str, str] = {}
        self._rotation = 0
        self._followers: dict[Channel, None] = {}

    def greet(self, channel: Channel, fault_tolerant: bool, reconnecting: bool) -> None:
        if fault_tolerant:
            self._followers[channel] = None
        channel.write(self._control(fault_tolerant and not reconnecting))

    def forget(self, channel: Channel) -> None:
        self._followers.pop(channel, None)

    def set_peers(self, peers: dict[str, str]) -> None:
        """`peers` has the name of each bridged broker, by its URL."""
        settings = self._listener.settings
        filters = settings.update_cluster_filter
        before = self._peers
        self._peers = {
            url: name for url, name in peers.items() if not filters or any(re.fullmatch(each, name) for each in filters)
        }
        joined = any(url not in before for url in self._peers)
        left = any(url not in self._peers for url in before)
        if settings.update_cluster_clients and (joined or (left and settings.update_cluster_clients_on_remove)):
            for channel in self._followers:
                channel.write(self._control(True))

    def _control(self, may_rebalance: bool) -> ConnectionControl:
        settings = self._listener.settings
        if not settings.update_cluster_clients:
            return ConnectionControl()
        urls = list(dict.fromkeys([self._listener.url, *self._peers]))
        rebalance = may_rebalance and settings.rebalance_cluster_clients
        if rebalance:
            self._rotation += 1
            start = self._rotation % len(urls)
            urls = urls[start:] + urls[:start]
        return ConnectionControl(connected_brokers=",".join(urls), rebalance=rebalance)
