"""Answers a hub's leaves from what the hub knows, so that not every leaf has every broker with consumers asked.

Such an answer only says where to send. A leaf that owns a group, or is about to, still has everybody asked.
"""

from collections.abc import Callable
from typing import Final

from waystation.network.forwarding.link import Link
from waystation.network.forwarding.owners.placement import Placement
from waystation.network.forwarding.owners.queries import is_passed_on, reply_to
from waystation.network.forwarding.owners.ways import Ways
from waystation.network.routing.bids import CHOSEN, FITS, Bid, OwnerQuery

FEW_BROKERS: Final = 8
"""With no more brokers than this to ask, a leaf's query is passed on, which spares it a round trip."""

_MAX_WAITING: Final = 4000


class _Waiting:
    def __init__(self, link: Link, query: OwnerQuery, places: list[Placement], pass_on: Callable[[], None]) -> None:
        self.link = link
        self.query = query
        self.places = places
        self.pass_on = pass_on


class LeafQueries:
    def __init__(self, own_id: str) -> None:
        self._own_id = own_id
        self._waiting: list[_Waiting] = []

    def stop(self) -> None:
        self._waiting = []

    def takes(self, query: OwnerQuery, ways: Ways) -> bool:
        if not query.open or query.flood or len(self._waiting) >= _MAX_WAITING:
            return False
        return ways.broker_count() > FEW_BROKERS and all(each.grade >= FITS for each in query.bids)

    def add(
        self, link: Link, query: OwnerQuery, places: list[Placement], pass_on: Callable[[], None], ways: Ways
    ) -> None:
        """Answers once the hub has its own answer for these places, or calls `pass_on` if that will not do."""
        self._try(_Waiting(link, query, places, pass_on), ways)

    def answer_settled(self, ways: Ways) -> None:
        waiting, self._waiting = self._waiting, []
        for each in waiting:
            self._try(each, ways)

    def _try(self, waiting: _Waiting, ways: Ways) -> None:
        link, places = waiting.link, waiting.places
        if any(each.selectors is not None for each in places):
            self._waiting.append(waiting)
        elif all(self._leads_to(each.broker, link, ways) for each in places):
            bids = [Bid(each.group, CHOSEN, 0, each.broker, each.selector) for each in places]
            reply_to(link, waiting.query, bids, True)
        else:
            waiting.pass_on()

    def _leads_to(self, broker: str, link: Link, ways: Ways) -> bool:
        """Whether the leaf reaches that broker through this one."""
        routes = [route for each in ways.toward(broker).values() for route in each if not route.summary]
        return broker == self._own_id or any(is_passed_on(route, link) for route in routes)
