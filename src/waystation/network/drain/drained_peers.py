"""What this broker does for a peer that is being drained: it stops sending to it, and in the end forgets it."""

import logging
from typing import Final

from waystation.core.queues.queue import Queue
from waystation.model.errors import PeerError
from waystation.network.bridges.bridge import Bridge
from waystation.network.bridges.links import Links
from waystation.network.bridges.registry import Bridges
from waystation.network.forwarding.durable_backlogs import DurableBacklogs
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.stream import TO_DURABLE
from waystation.network.native.drain_commands import CLOSING, LEAVING, SERVING, DrainAnswer, DrainNotice
from waystation.runtime.clock import Clock, Timer
from waystation.runtime.log_fields import about
from waystation.runtime.long_work import LongWork, Steps

log: Final = logging.getLogger("waystation.network")

_POLL_MS: Final = 100


class _Closing:
    """One link on which the peer has asked this broker to stop sending."""

    def __init__(self) -> None:
        self.number = 0
        """That of the notice to answer, or 0 once that is done."""
        self.obstacle = ""
        self.was_sending = False
        """It was sending at the last look, so its backlogs have found their streams."""
        self.has_stopped = False
        self.goals: dict[Queue, int] = {}
        """How many messages must have left each backlog, for all to be gone that it had when it was first seen."""


class DrainedPeers:
    def __init__(self, clock: Clock, links: Links, bridges: Bridges, backlogs: DurableBacklogs) -> None:
        self._links = links
        self._bridges = bridges
        self._backlogs = backlogs
        self._closing: dict[Link, _Closing] = {}
        self._leaving: set[Link] = set()
        """The links on which the peer waits to be forgotten."""
        self._timer = Timer(clock, self._look)

    def on_notice(self, link: Link, notice: DrainNotice) -> None:
        if not SERVING <= notice.stage <= LEAVING:
            raise PeerError(f"its drain has the unknown stage {notice.stage}")
        if notice.stage == LEAVING:
            self._leaving.add(link)
            LongWork(link.channel.turn).add(self._let_go(link, notice.number))
            return
        self._leaving.discard(link)
        bridge = self._links.up[link]
        if bridge.peer_is_draining != (notice.stage != SERVING):
            bridge.peer_is_draining = notice.stage != SERVING
            bridge.review_routes()
        if notice.stage == CLOSING:
            closing = self._closing.setdefault(link, _Closing())
            closing.number, closing.obstacle = notice.number, ""
            self._timer.set(_POLL_MS)
        elif link in self._closing and self._closing.pop(link).has_stopped:
            link.leave("the peer's drain was cancelled")  # the next link sends again, and hears all its routes

    def on_closed(self, link: Link) -> None:
        self._closing.pop(link, None)
        self._leaving.discard(link)

    def _look(self) -> None:
        for link, closing in list(self._closing.items()):
            if not closing.number:
                continue
            obstacle = self._obstacle(link.peer)
            if not obstacle and self._stop(link, closing):
                link.channel.hold(link.channel.turn.written_batch)
                link.channel.write(DrainAnswer(closing.number))
                closing.number = 0
                continue
            obstacle = obstacle or "it is still sending messages here"
            if obstacle != closing.obstacle:
                closing.obstacle = obstacle
                link.channel.write(DrainAnswer(closing.number, obstacle))
            self._timer.set(_POLL_MS)

    def _stop(self, link: Link, closing: _Closing) -> bool:
        """Stops sending once the backlogs have left, and returns whether all that was sent is settled."""
        if link.sends and not closing.has_stopped:
            was_sending, closing.was_sending = closing.was_sending, link.sending
            backlogs = [each.queue for each in link.streams.values() if each.mode == TO_DURABLE and each.queue.size]
            for queue in backlogs:
                closing.goals.setdefault(queue, int(queue.counters.dequeued + queue.size))
            if not was_sending or any(queue.counters.dequeued < closing.goals[queue] for queue in backlogs):
                return False
            closing.has_stopped = True
            self._links.stop_sending(link)
        is_idle = not any(stream.unconfirmed for stream in link.streams.values())
        return is_idle and not self._links.up[link].in_doubt_log.in_doubt()

    def _obstacle(self, peer: str) -> str:
        for bridge in self._bridges.to(peer):
            if bridge.link is None and (bridge.in_doubt_log.in_doubt() or self._waits_for(bridge)):
                return f"it has messages for this broker, and the link of {bridge.link_filter.name!r} is down"
        return ""

    def _waits_for(self, bridge: Bridge) -> bool:
        unsent = [each for each in self._backlogs.all if each.queue.size and each.stream is None]
        waiting = {each.target() for each in unsent if each.unwanted_since_ms is None}
        return len(waiting) > 0 and any(each.is_durable() and each.origin in waiting for each in bridge.routes.values())

    def _let_go(self, link: Link, number: int) -> Steps:
        """Empties the peer's backlogs before it is forgotten, so that after a crash it asks again."""
        while link in self._leaving:
            leftovers = self._leftovers(link.peer)
            if not leftovers:
                self._forget(link, number)
                return
            for queue in leftovers:
                while link in self._leaving and (ref := queue.backlog.oldest_ready()) is not None:
                    queue.remove(ref)
                    yield

    def _leftovers(self, peer: str) -> list[Queue]:
        """The backlogs for the peer's own subscriptions, each of which has ended, or is fed where it has moved to.

        What is still wanted behind a peer that picks the targets itself is kept, in case the drain is cancelled.
        """
        routes = [route for bridge in self._bridges.to(peer) for route in bridge.routes.values()]
        picks = any(route.open and route.origin == peer and route.is_durable() for route in routes)
        backlogs = [each for each in self._backlogs.all if each.queue.ready and each.target() == peer]
        return [each.queue for each in backlogs if not picks or each.unwanted_since_ms is not None]

    def _forget(self, link: Link, number: int) -> None:
        """The answer leaves with the batch that erases the peer."""
        link.channel.hold(link.channel.turn.store.open_batch)
        link.channel.write(DrainAnswer(number))
        self._links.forget(link.peer, "the peer has been drained")
        log.info("%r has been drained, and is forgotten", link.peer_name, extra=about(peer=link.peer_name))
