"""Finds out whether the other brokers can do without this one. A drain adds no link.

Before a drain, the connectors must offer a way round. Before its last stage, the brokers must have heard of the durable
subscribers along that way, since a broker keeps nothing for those to which it has no route.
"""

from collections import deque
from collections.abc import Callable
from typing import Final

from waystation.model.ids import BrokerId
from waystation.network.bridges.bridge import Bridge
from waystation.network.bridges.registry import Bridges
from waystation.network.diagnostics.moved_subscribers import SUBJECT as KNOWN_SUBJECT
from waystation.network.diagnostics.queries import MAX_ANSWERS, Answers, NetworkQueries
from waystation.network.moves import fields
from waystation.network.moves.flush import BEYOND_REACH_MS
from waystation.network.routing.link_filter import MAX_HOPS
from waystation.network.routing.route import DURABLE, Route
from waystation.network.routing.route_table import RouteTable
from waystation.runtime.long_work import LongWork, Steps
from waystation.runtime.turn import Turn

_SUBJECT: Final = "ways"
_MAX_DEPENDENT: Final = 100
_PAUSE_MS: Final = 1000
_UNANSWERED: Final = "not every broker has said whether it can do without this one"


def _peers(ways: list[dict[str, object]], having: str = "peer") -> set[str]:
    return {fields.text(way, "peer") for way in ways if way.get(having)}


class _Map:
    """The links of the network, also those that are down. One end's word for a link is enough."""

    def __init__(self) -> None:
        self.ttls: dict[str, dict[str, int]] = {}
        """By sender and receiver."""
        self.names: dict[str, str] = {}
        self.leaving: set[str] = set()
        self.down: list[tuple[str, str]] = []
        """Each broker with a peer that is away, or that it should be able to send to and cannot."""

    def add(self, broker: str, answer: dict[str, object]) -> None:
        ways = fields.parts(answer, _SUBJECT)
        linked = [way for way in ways if not way.get("down")]
        missing = _peers(ways) - _peers(linked) | _peers(ways, "out") - _peers(linked, "out")
        self.down += [(broker, peer) for peer in sorted(missing)]
        for way in ways:
            peer = fields.text(way, "peer")
            self.names[peer] = fields.text(way, "name")
            if way.get("leaving"):
                self.leaving.add(peer)
            for key, sender, receiver in (("out", broker, peer), ("in", peer, broker)):
                if way.get(key):
                    known = self.ttls.setdefault(sender, {})
                    known[receiver] = max(known.get(receiver, 0), fields.number(way, "ttl"))

    def name(self, broker: str) -> str:
        return self.names.get(broker, broker)

    def unreached(self, start: str, wanted: set[str]) -> set[str]:
        """Those of `wanted` that a message cannot reach within its TTLs, if it avoids the brokers that are leaving."""
        limits, todo, left = {start: MAX_HOPS}, deque([(start, 0, MAX_HOPS)]), wanted - {start}
        while todo and left:
            broker, hops, limit = todo.popleft()
            for peer, ttl in self.ttls.get(broker, {}).items():
                onward = min(limit, ttl)
                if hops < onward and limits.get(peer, 0) < onward and peer not in self.leaving:
                    limits[peer] = onward
                    left.discard(peer)
                    todo.append((peer, hops + 1, onward))
        return left


class WaysRound:
    def __init__(self, own_id: str, turn: Turn, bridges: Bridges, table: RouteTable, queries: NetworkQueries) -> None:
        self._own_id = own_id
        self._turn = turn
        self._bridges = bridges
        self._queries = queries
        self._table = table
        self._work = LongWork(turn)
        self._changes = -1
        self._obstacle = _UNANSWERED
        self._next_ms: int | None = 0
        """When the brokers may be asked again. None while they are being asked."""
        self._all_up_since_ms: int | None = None
        queries.specialists[_SUBJECT] = lambda question, done: self._work.add(self._answer(question, done))

    def check(self, target: str, done: Callable[[str], None]) -> None:
        """Calls `done` with why a drain to this peer would split the network, or with an empty text."""
        question: dict[str, object] = {_SUBJECT: [], KNOWN_SUBJECT: []}
        self._queries.ask(question, lambda answers: self._work.add(self._judge(answers, target, done)))

    def obstacle(self, target: str, changes: int) -> str:
        """Why the peers, which have stopped sending, may not yet forget this broker. Empty if they may.

        It is called again and again. The answers that it goes by hold until `changes` is another number.
        """
        if changes != self._changes:
            self._changes, self._obstacle, self._all_up_since_ms = changes, _UNANSWERED, None
        if self._obstacle and self._next_ms is not None and self._turn.clock.ticks_ms >= self._next_ms:
            self._next_ms = None
            question: dict[str, object] = {_SUBJECT: [], KNOWN_SUBJECT: [], "without": self._own_id}
            self._queries.ask(question, lambda answers: self._work.add(self._review(answers, target, changes)))
        return self._obstacle

    def _answer(self, question: dict[str, object], done: Callable[[dict[str, object]], None]) -> Steps:
        dependent: set[str] = set()
        without = BrokerId(fields.text(question, "without"))
        for bridge in list(self._bridges.all.values()) if without.value else []:
            for route in list(bridge.routes.values()):
                if route.kind == DURABLE and self._depends(route, without):
                    dependent.add(route.origin)
                yield
        ways = [
            {
                "peer": each.peer,
                "name": each.peer_name,
                "out": each.opened_here or each.link_filter.connector.duplex,
                "in": not each.opened_here or each.link_filter.connector.duplex,
                "down": each.link is None,
                "leaving": each.link is not None and each.peer_is_draining,
                "ttl": min(each.link_filter.consumer_ttl, each.link_filter.message_ttl),
            }
            for each in self._bridges.all.values()
            if not (each.replaced or self._bridges.has_no_connector(each))
        ]
        self._turn.spend(len(ways) // 10, 0)
        done({_SUBJECT: ways, "dependent": sorted(dependent)[:_MAX_DEPENDENT]})

    def _depends(self, route: Route, broker: BrokerId) -> bool:
        """Whether the route leads to subscribers behind that broker, and no other way to them is known."""
        if route.origin == broker.value:
            return route.summary
        demand = self._table.demands.get((route.destination.raw, route.selector, route.kind))
        if demand is None or broker not in route.path:
            return False
        return not any(
            isinstance(hop, Bridge)
            and not (hop.peer_is_draining or broker in other.path or other.key() in hop.inherited)
            and (not other.filtered or other.has_filter_of(route))
            for hop, other in demand.origins.get(route.origin, {}).items()
        )

    def _draw(self, network: _Map, answers: Answers) -> Steps:
        network.leaving.add(self._own_id)
        for broker, answer in answers.answers.items():
            network.add(broker, answer)
            yield

    def _review(self, answers: Answers, target: str, changes: int) -> Steps:
        """A broker that depends on this one is given up only when all links are up, and bring it no other route."""
        network, own, ticks_ms = _Map(), self._own_id, int(self._turn.clock.ticks_ms)
        yield from self._draw(network, answers)
        down = [(one, other) for one, other in network.down if own not in (one, other)]
        is_complete = answers.complete or len(answers.answers) >= MAX_ANSWERS
        since_ms = (self._all_up_since_ms or ticks_ms) if is_complete and not down else None
        obstacle = "" if is_complete else _UNANSWERED
        is_beyond_reach = since_ms is not None and ticks_ms - since_ms >= BEYOND_REACH_MS
        for broker, answer in [] if is_beyond_reach else answers.answers.items():
            origins = {target if each == own else each for each in fields.texts(answer, "dependent")} - {broker}
            if origins and not down:
                self._turn.spend(len(network.names) // 10, 0)
                origins -= network.unreached(broker, origins)
            if origins:
                name, origin = network.name, min(origins)
                obstacle = f"{name(broker)} reaches durable subscribers on {name(origin)} only through this broker"
                obstacle += f", and the link from {name(down[0][0])} to {name(down[0][1])} is down" if down else ""
                break
            yield
        self._next_ms = ticks_ms + _PAUSE_MS
        if changes == self._changes:
            self._obstacle, self._all_up_since_ms = obstacle, since_ms

    def _judge(self, answers: Answers, target: str, done: Callable[[str], None]) -> Steps:
        """Each peer that sends here must reach the target, and the peers that it reaches through this broker."""
        network, own = _Map(), self._own_id
        yield from self._draw(network, answers)
        beyond = {peer for peer, ttl in network.ttls.get(own, {}).items() if ttl > 1} - network.leaving
        for sender, ttls in network.ttls.items():
            if own in ttls and sender not in network.leaving:
                self._turn.spend(len(network.names) // 10, 0)
                cut_off = network.unreached(sender, {target} | beyond if ttls[own] > 1 else {target})
                if cut_off:
                    one, other = network.name(sender), min([network.names[each] for each in cut_off])
                    done(
                        f"Without this broker, {one} has no way to {other} within the connectors' TTL, so its messages"
                        f" would wait, and durable subscribers would miss them. Link {one} to {other} first, or forget"
                        " a peer that is gone for good. To drain all the same, use `waystation drain --force`"
                    )
                    return
            yield
        done("")
