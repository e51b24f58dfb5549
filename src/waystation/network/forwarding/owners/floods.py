"""Where a new consumer's query goes besides the routes, since news of another new consumer may still be on its way.

It goes to the asker's peers, and once to every broker in the middle of the network. Those pass it to the leaves that
have consumers, or have just sent such a query. So of two that start together, at least one's query reaches the other.
"""

from collections import OrderedDict
from typing import Final

from waystation.network.forwarding.link import Link
from waystation.network.routing.bids import OwnerQuery
from waystation.network.routing.next_hop import NextHop
from waystation.runtime.clock import Clock

NEWCOMER_MS: Final = 1000
"""How long news of a broker's first consumer may take to spread."""

_REMEMBERED: Final = 4096


class Floods:
    def __init__(self, clock: Clock, sending: dict[NextHop, Link]) -> None:
        self._clock = clock
        self._sending = sending
        self._last_number = 0
        self._seen: OrderedDict[tuple[str, int], int] = OrderedDict()
        """The fewest hops by which each flood has come."""
        self._heard_ms: OrderedDict[str, int] = OrderedDict()
        """When each peer last started one."""

    def new_number(self) -> int:
        """It follows the time, so that a broker which restarts repeats none."""
        self._last_number = max(self._last_number + 1, int(self._clock.now_ms) * 1000)
        return self._last_number

    def is_new(self, source: Link, query: OwnerQuery) -> bool:
        """Notes a peer's query. Returns whether it is a flood that has not come by so short a path before."""
        if not (query.flood and query.path):
            return False
        key, hops = (query.path[0].value, query.flood), len(query.path)
        if self._seen.get(key, hops + 1) <= hops:
            return False
        self._seen[key] = hops
        if hops == 1:
            self._heard_ms[source.peer] = self._clock.ticks_ms
            self._heard_ms.move_to_end(source.peer)
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        if len(self._heard_ms) > _REMEMBERED:
            self._heard_ms.popitem(last=False)
        return True

    def onward(self, query: OwnerQuery, routed: set[Link]) -> list[Link]:
        """The links that take the query on. `routed` are those with a route to a consumer."""
        return [
            link
            for link in self._sending.values()
            if (not query.path or link in routed or not self._is_quiet_leaf(link))
            and link.peer_id not in query.path
            and len(query.path) < link.link_filter.message_ttl
            and link.link_filter.follows_demand(query.queue)
        ]

    def _is_quiet_leaf(self, link: Link) -> bool:
        heard_ms = self._heard_ms.get(link.peer)
        is_quiet = heard_ms is None or self._clock.ticks_ms - heard_ms > NEWCOMER_MS
        return is_quiet and link.advertiser is not None and link.advertiser.is_for_leaf()
