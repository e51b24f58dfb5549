"""Takes an `OwnerQuery` along the routes to a queue's consumers, and brings back the best bids."""

from collections.abc import Callable
from functools import partial
from typing import Final

from waystation.model.errors import PeerError
from waystation.model.ids import BrokerId
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.owners.floods import NEWCOMER_MS, Floods
from waystation.network.routing.bids import Bid, OwnerQuery, OwnerReply
from waystation.network.routing.link_filter import MAX_HOPS
from waystation.network.routing.next_hop import NextHop
from waystation.network.routing.route import CONSUMERS, Route
from waystation.network.routing.route_table import RouteTable
from waystation.runtime.clock import Timer
from waystation.runtime.turn import Turn

MAX_OPEN_QUERIES: Final = 100_000
_TIMEOUT_MS: Final = 15_000
_CHECK_MS: Final = 250
_BIDS_PER_STEP: Final = 4


class _Round:
    """One query, and the links that have yet to answer it."""

    def __init__(self, bids: list[Bid], done: Callable[[list[Bid], bool], None], due_ms: int) -> None:
        self.bids = bids
        self.done = done
        self.due_ms = due_ms
        self.unanswered = 0
        self.complete = True


class _Asked:
    """One link's part of a round."""

    def __init__(self, link: Link, this: _Round, ticks_ms: int) -> None:
        self.link = link
        self.round = this
        self._behind_bytes = link.share.window.sent_bytes
        self._patient_until_ms = ticks_ms + _TIMEOUT_MS

    def is_held_up(self, ticks_ms: int) -> bool:
        """Whether the query is still behind earlier messages on a live link. So is the news of its consumer."""
        link = self.link
        is_live = ticks_ms < self._patient_until_ms and link.channel.silent_ms() < NEWCOMER_MS
        return is_live and not link.share.window.has_arrived(self._behind_bytes)


class OwnerQueries:
    def __init__(self, own_id: BrokerId, turn: Turn, table: RouteTable, sending: dict[NextHop, Link]) -> None:
        self._own_id = own_id
        self._turn = turn
        self._table = table
        self._sending = sending
        self._floods = Floods(turn.clock, sending)
        self._last_number = 0
        self._open: dict[int, _Asked] = {}
        self._check = Timer(turn.clock, self._give_up_on_lost)

    def ask(self, query: OwnerQuery, floods: bool, done: Callable[[list[Bid], bool], None]) -> None:
        """Calls `done` with the others' best bids, and whether all have answered."""
        targets: dict[Link, dict[str, None]] = {}
        opened: set[Link] = set()
        for link, route in self._routes(query):
            targets.setdefault(link, {})[route.origin] = None
            if route.summary:
                opened.add(link)
        if floods:
            query.flood = self._floods.new_number()
            for link in self._floods.onward(query, set(targets)):
                targets.setdefault(link, {})
        self._send(query, targets, opened, _Round([Bid() for _ in query.bids], done, self._due_ms(query)))

    def pass_on(self, source: Link, query: OwnerQuery, own_bids: list[Bid]) -> None:
        """Answers a peer for this broker, and for the query's targets behind it."""
        this = _Round(own_bids, partial(reply_to, source, query), self._due_ms(query))
        wanted = {each.value for each in query.targets if each != self._own_id}
        targets: dict[Link, dict[str, None]] = {}
        found: set[str] = set()
        if self._own_id not in query.path and len(query.path) < MAX_HOPS and len(self._open) < MAX_OPEN_QUERIES:
            routes = self._routes(query) if wanted or query.open or query.flood else []
            if self._floods.is_new(source, query):
                targets = {link: {} for link in self._floods.onward(query, {link for link, _ in routes})}
            for link, route in routes:
                if route.summary or link.peer == source.peer:
                    continue
                if route.origin in wanted or (query.open and is_passed_on(route, source)):
                    targets.setdefault(link, {})[route.origin] = None
                    found.add(route.origin)
        this.complete = wanted <= found
        self._send(query, targets, set(), this)

    def on_reply(self, link: Link, reply: OwnerReply) -> None:
        asked = self._open.get(reply.number)
        if asked is None or asked.link is not link:
            return
        this = asked.round
        if len(reply.bids) != len(this.bids):
            raise PeerError(f"it answered with {len(reply.bids)} bids for {len(this.bids)} groups")
        self._turn.spend(len(reply.bids) // _BIDS_PER_STEP, 0)
        this.bids = [new if new.beats(old) else old for new, old in zip(reply.bids, this.bids, strict=True)]
        self._close(reply.number, reply.complete)

    def _due_ms(self, query: OwnerQuery) -> int:
        """A flood ends once the routes must be there, so that a silent broker with no consumer holds up nobody."""
        return int(self._turn.clock.ticks_ms) + (NEWCOMER_MS if query.flood else _TIMEOUT_MS)

    def _routes(self, query: OwnerQuery) -> list[tuple[Link, Route]]:
        routes = self._table.best_routes(query.queue)
        self._turn.spend(1 + (len(routes) + len(query.bids)) // _BIDS_PER_STEP, 0)
        return [
            (self._sending[hop], route)
            for demand, hop, route in routes
            if demand.kind == CONSUMERS and hop in self._sending
        ]

    def _send(self, query: OwnerQuery, targets: dict[Link, dict[str, None]], opened: set[Link], this: _Round) -> None:
        path = (*query.path, self._own_id)
        for link, brokers in targets.items():
            if link.finds_owners:
                self._last_number += 1
                self._open[self._last_number] = _Asked(link, this, int(self._turn.clock.ticks_ms))
                this.unanswered += 1
                behind = tuple([BrokerId(each) for each in brokers])
                link.channel.write(
                    OwnerQuery(
                        self._last_number,
                        query.queue,
                        query.bids,
                        query.selectors,
                        behind,
                        link in opened,
                        path,
                        query.flood,
                    )
                )
        if this.unanswered:
            self._check.set(_CHECK_MS)
        else:
            this.done(this.bids, this.complete)

    def _close(self, number: int, complete: bool) -> None:
        this = self._open.pop(number).round
        this.unanswered -= 1
        this.complete = this.complete and complete
        if not this.unanswered:
            this.done(this.bids, this.complete)

    def _give_up_on_lost(self) -> None:
        ticks_ms = int(self._turn.clock.ticks_ms)
        for number, asked in list(self._open.items()):
            if ticks_ms > asked.round.due_ms and asked.is_held_up(ticks_ms):
                asked.round.due_ms = ticks_ms + NEWCOMER_MS
            if asked.link.channel.closed or ticks_ms > asked.round.due_ms:
                self._close(number, False)
        if self._open:
            self._check.set(_CHECK_MS)


def reply_to(link: Link, query: OwnerQuery, bids: list[Bid], complete: bool) -> None:
    if not link.channel.closed:
        link.channel.write(OwnerReply(query.number, tuple(bids), complete))


def is_passed_on(route: Route, link: Link) -> bool:
    """Whether the link's TTLs let its far end use the route."""
    return len(route.path) < link.link_filter.consumer_ttl and route.hops_left > 0 and link.peer_id not in route.path
