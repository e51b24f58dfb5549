"""Finds out when all that was published before a move has reached the old copy, wherever it was waiting.

The old copy asks every broker, round after round, for the oldest message that it keeps for the brokers concerned. A
*pass* is over when each has sent on what it had at the start of the pass. Every pass takes a message one hop, so as
many passes as the longest route has hops leave nothing behind. The brokers that answer remember nothing.
"""

from typing import Final

from waystation.core.queues.storage import Storage
from waystation.model.destination import DestinationName, parse_destination
from waystation.network.bridges.bridge import Bridge
from waystation.network.bridges.registry import Bridges
from waystation.network.diagnostics.queries import Answers
from waystation.network.forwarding.durable_backlogs import DurableBacklogs
from waystation.network.moves import fields
from waystation.network.moves.post import Post
from waystation.network.routing.route import DURABLE
from waystation.network.routing.route_table import RouteTable, best_routes_among

NEWS_MS: Final = 2000
"""How long the order of messages waits for a broker to hear of the new copy's demand."""
BEYOND_REACH_MS: Final = 15_000
"""A broker that has not heard of it after this long, with all links up, never will. A silent link ends sooner."""
_MAX_AWAY: Final = 500
_MAX_OUT_OF_REACH: Final = 16


class FlushAnswers:
    def __init__(
        self, own_id: str, storage: Storage, table: RouteTable, bridges: Bridges, backlogs: DurableBacklogs, post: Post
    ) -> None:
        self._own_id = own_id
        self._storage = storage
        self._table = table
        self._bridges = bridges
        self._backlogs = backlogs
        self._post = post

    def about_broker(self) -> dict[str, object]:
        bridges = [each for each in self._bridges.all.values() if not (each.is_activemq() or each.replaced)]
        self._storage.turn.spend(len(bridges) // 10, 0)
        linked = {each.peer for each in bridges if each.link is not None}
        away = sorted({each.peer for each in bridges} - linked)
        told: dict[str, object] = {"mark": int(self._storage.next_number()), "away": away[:_MAX_AWAY]}
        told["more_away"] = len(away) > _MAX_AWAY
        sending = [each for each in bridges if each.is_up()]
        outward = [each for each in bridges if each.opened_here or each.link_filter.connector.duplex]
        wanted = {each.peer for each in outward if not self._bridges.has_no_connector(each)}
        told["cut_off"] = not wanted <= {each.peer for each in sending}
        if sending and self._bridges.is_leaf():
            told.update(_about_hub(sending))
        return told

    def about(self, asker: str, question: dict[str, object]) -> dict[str, object]:
        """What this broker knows of the old copy's demand and the newer ones', and keeps for them."""
        newer = fields.texts(question, "newer")
        told: dict[str, object] = {}
        is_leaf = False
        for topic in parse_destination(fields.text(question, "topic")).parts():
            selector = self._selector(topic, fields.text(question, "selector"))
            ways = self._post.routes(topic, selector, [asker, *newer])
            routes = [route for _, route in ways]
            is_leaf = any(route.summary for route in routes)
            to_hub = [hop for hop, route in ways if route.summary and isinstance(hop, Bridge)]
            if to_hub:  # it keeps messages for its hub also while that link is down
                told.update(_about_hub(to_hub))
            old = [0] if asker == self._own_id else [len(each.path) for each in routes if each.origin == asker]
            new = [0] if self._own_id in newer else [len(each.path) for each in routes if each.origin in newer]
            if old and not is_leaf and (not new or min(new) > old[0]):
                told["old_hops"], told["new_hops"] = old[0], min(new, default=0)
            told["hops"] = max([fields.number(told, "hops"), *[len(each.path) for each in routes]])
            for backlog in self._backlogs.overlapping(topic):
                self._storage.turn.spend(1, 0)
                if backlog.queue.size and (is_leaf or backlog.target() == asker or backlog.target() in newer):
                    heads = [each.following(0, True) for each in backlog.queue.backlog.priority_lists]
                    oldest = min([int(ref.number) for ref in heads if ref is not None])
                    if backlog.stream is None:
                        told["stuck"] = True
                    else:
                        told["oldest"] = min(fields.number(told, "oldest") or oldest, oldest)
        return told

    def out_of_reach(self, question: dict[str, object]) -> list[str]:
        """The brokers that have this durable demand, and to which no route is up."""
        found: set[str] = set()
        for topic in parse_destination(fields.text(question, "topic")).parts():
            selector = self._selector(topic, fields.text(question, "selector"))
            demand = self._table.demands.get((topic.raw, selector, DURABLE))
            routes = [] if demand is None else best_routes_among([demand], topic)
            self._storage.turn.spend(1 + len(routes) // 10, 0)
            found.update([route.origin for _, hop, route in routes if route.offline or not hop.is_up()])
        return sorted(found)[:_MAX_OUT_OF_REACH]

    def _selector(self, topic: DestinationName, digest: str) -> str:
        known = [each.text for each in self._table.index.filed_under(topic) if each.kind == DURABLE]
        return next((each for each in known if fields.short(each) == digest), digest)


class Flush:
    """The passes of one old copy. They are counted in three ways, each stricter than the one before."""

    def __init__(self, ticks_ms: int) -> None:
        self._began_ms = ticks_ms
        self._all_up_since_ms: int | None = None
        """Since when no round has shown a broker that is away, or that cannot send to one of its peers."""
        self._is_long_up = False
        self._marks: dict[str, int] = {}
        self._needed = 1
        self._among_present = 0
        self._among_all = 0
        self._with_news = 0
        self.older_broker = ""
        """The name of one that speaks version 1 of the native dialect, and so cannot tell what it still has."""
        self.can_go_on = True
        """Whether another round at once could count for something."""

    def keeps_order(self) -> bool:
        """The brokers in reach have sent on what they had."""
        return self._among_present >= self._needed

    def is_done(self) -> bool:
        """No broker is away, and all have sent on what they had."""
        return self._among_all >= self._needed

    def is_replaced(self) -> bool:
        """And all that send to the old copy also send to a newer one."""
        return self._with_news >= self._needed

    def is_beyond_reach(self) -> bool:
        """Or those that do not are kept from it by their TTLs or connectors, and not by a link that is down."""
        return self.is_done() and self._is_long_up

    def note_round(self, answers: Answers, subject: str, newer: list[str], is_whole: bool, ticks_ms: int) -> None:
        told = {broker: fields.part(fields.part(each, "flushes"), subject) for broker, each in answers.answers.items()}
        older = [fields.text(each, "name") for each in answers.answers.values() if "more_away" not in each]
        self.older_broker = max(older, default="")
        self._needed = 1 + max([fields.number(each, "hops") for each in told.values()])
        lags = any(_lags(broker, each, told, newer) for broker, each in answers.answers.items())
        is_whole = is_whole and not any(each.get("stuck") for each in told.values())
        is_all_up = is_whole and not any(each.get("cut_off") for each in answers.answers.values())
        self._all_up_since_ms = (self._all_up_since_ms or ticks_ms) if is_all_up else None
        self._is_long_up = self._all_up_since_ms is not None and ticks_ms - self._all_up_since_ms >= BEYOND_REACH_MS
        if lags and ticks_ms - self._began_ms < NEWS_MS:
            self._marks, self._among_present, self._among_all, self._with_news = {}, 0, 0, 0
            return
        waiting = {broker: fields.number(each, "oldest") for broker, each in told.items() if "oldest" in each}
        if waiting and not self._marks:
            self._marks = {broker: fields.number(each, "mark") for broker, each in answers.answers.items()}
        passed = 0 if any(oldest <= self._marks.get(broker, 0) for broker, oldest in waiting.items()) else 1
        if passed:
            self._marks = {}
        self._among_present += passed
        if not self.is_done():
            self._among_all = self._among_all + passed if is_whole else 0
        if not self.is_replaced():
            self._with_news = self._with_news + passed if is_whole and not lags else 0
        self.can_go_on = not self.keeps_order() or (is_whole and not (self.is_done() if lags else self.is_replaced()))


def _about_hub(bridges: list[Bridge]) -> dict[str, object]:
    ttl = max([min(each.link_filter.consumer_ttl, each.link_filter.message_ttl) for each in bridges])
    return {"hub": bridges[0].peer, "ttl": ttl}


def _lags(broker: str, answer: dict[str, object], told: dict[str, dict[str, object]], newer: list[str]) -> bool:
    """Whether a broker sends to the old copy and to no newer one. A leaf has only summaries, so its hub tells."""
    if "old_hops" in told[broker] and not fields.number(told[broker], "new_hops"):
        return True
    leaf = answer if "hub" in answer else told[broker]
    hub = told.get(fields.text(leaf, "hub"), {})
    ttl = fields.number(leaf, "ttl")
    return broker not in newer and fields.number(hub, "old_hops") < ttl <= fields.number(hub, "new_hops")


def have_all_answered(answers: Answers) -> bool:
    """Whether every broker has answered that any of them has ever been linked to."""
    return answers.complete and all(
        not each.get("more_away") and all(peer in answers.answers for peer in fields.texts(each, "away"))
        for each in answers.answers.values()
    )


def is_whole(answers: Answers) -> bool:
    """Whether all have answered, and none is of an older version."""
    return have_all_answered(answers) and all("more_away" in each for each in answers.answers.values())
