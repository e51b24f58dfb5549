"""A broker's drain, in three stages.

1. HANDING_OVER: the clients are sent away, and the target gets the queues, the subscriptions and then the jobs.
2. CLOSING, once no client, transaction or subscription is left: the peers send what they have kept for this broker, and
   then stop. What they have sent is passed on or handed over too.
3. LEAVING, once every peer has stopped, the store is empty and the durable routes lead round this broker: each peer
   forgets it, and is then forgotten.

The store has the target, and whether the last stage has begun. All else is found again by the pass that runs five times
a second, so a restart or a takeover simply goes on.
"""

import logging
from collections.abc import Callable
from typing import Final

from waystation.core.features.retained_table import RetainedTable
from waystation.core.features.scheduler import Scheduler
from waystation.core.queues.storage import Storage
from waystation.model.errors import PeerError, RefusedError
from waystation.model.message import Message
from waystation.model.properties import decode_map, encode_map
from waystation.model.structure import Structure
from waystation.network.bridges.bridge import Bridge
from waystation.network.bridges.links import LinkWatcher
from waystation.network.drain.clients import Clients
from waystation.network.drain.drained_peers import DrainedPeers
from waystation.network.drain.handover import Handover
from waystation.network.drain.holdings import Holdings
from waystation.network.drain.peers import Peers
from waystation.network.drain.progress import Progress
from waystation.network.drain.target import Target
from waystation.network.drain.ways_round import WaysRound
from waystation.network.forwarding.link import Link
from waystation.network.moves.service import MoveService
from waystation.network.native.drain_commands import (
    CLOSING,
    HANDING_OVER,
    LEAVING,
    SERVING,
    Definition,
    DefinitionAnswer,
    DrainAnswer,
    DrainNotice,
)
from waystation.runtime.clock import Timer
from waystation.runtime.log_fields import about
from waystation.runtime.long_work import LongWork, Steps

log: Final = logging.getLogger("waystation.network")

PATIENCE_MS: Final = 10_000
"""A target that the operator did not name is replaced when it has been away, or has taken nothing, for this long."""

_KEY: Final = b"drain"
_PASS_MS: Final = 200


class Drain(LinkWatcher):
    def __init__(
        self,
        storage: Storage,
        work: LongWork,
        scheduler: Scheduler,
        retained: RetainedTable,
        clients: Clients,
        holdings: Holdings,
        peers: Peers,
        drained_peers: DrainedPeers,
        target: Target,
        moves: MoveService,
        ways_round: WaysRound,
    ) -> None:
        self._storage = storage
        self._clock = storage.turn.clock
        self._work = work
        self._scheduler = scheduler
        self._retained = retained
        self._clients = clients
        self._holdings = holdings
        self.peers = peers
        self._drained_peers = drained_peers
        self._as_target = target
        self._moves = moves
        self._ways_round = ways_round
        self._stage = SERVING
        self._target = ""
        self.target_name = ""
        self._is_named = False
        self._handovers: dict[Link, Handover] = {}
        """Each lasts as long as its link, since answers may still come after a change of target."""
        self._handover: Handover | None = None
        self._changes = 0
        """Rises whenever what a pass has seen so far may no longer hold."""
        self._in_pass = False
        self._well_ms = 0
        """When the target last took something, or had nothing to take."""
        self._timer = Timer(self._clock, self._begin_pass)
        self.moved = 0
        """The messages that the target has confirmed since this broker started."""
        self.progress = Progress()
        self.is_done = False
        """The store is empty, and every peer has forgotten this broker."""

    def is_draining(self) -> bool:
        """True from the start of a drain until it is cancelled, also when it is done."""
        return self._stage != SERVING

    def restore(self) -> None:
        value = self._storage.store.records().get(_KEY)
        if value is None:
            return
        record = decode_map(value)
        self._target, self.target_name = str(record["target"]), str(record["name"])
        self._is_named = record["named"] is True
        self.peers.dismissed = dict.fromkeys(str(record["dismissed"]).splitlines())
        log.warning(
            "this broker is drained to %r, and takes no clients until `drain --cancel`",
            self.target_name,
            extra=about(peer=self.target_name),
        )
        self._enter(LEAVING if record["leaving"] else HANDING_OVER)

    def check(self, name: str, done: Callable[[str], None]) -> None:
        """Calls `done` with why `start` would split the network, or with an empty text. Raises as `start` does."""
        if self._stage == SERVING:
            self._ways_round.check((self._named(name) if name else self._any_target()).peer, done)
        else:
            done("")

    def start(self, name: str) -> None:
        """Begins or goes on. An empty name keeps the target, or picks one. Raises RefusedError for an unfit one."""
        if self._stage == LEAVING:
            return
        if name:
            self._aim_at(self._named(name), True)
        elif self._stage == SERVING:
            self._aim_at(self._any_target(), False)
        if self._stage == SERVING:
            self._enter(HANDING_OVER)

    def cancel(self) -> None:
        """Serves again. What has been handed over stays where it is."""
        if self._stage == SERVING:
            return
        log.info("the drain is cancelled")
        self._use(None)
        self._moves.stop_handing_over()
        self._storage.delete(_KEY)
        self._target = self.target_name = ""
        self.progress, self.moved, self.is_done = Progress(), 0, False
        self._enter(SERVING)

    # What the links tell.

    def refusal(self, peer: str) -> str:
        return self.peers.refusal(peer, self._stage) if self._stage >= CLOSING else ""

    def on_link(self, link: Link, is_up: bool) -> None:
        if not is_up:
            self._drained_peers.on_closed(link)
            handover = self._handovers.pop(link, None)
            if handover is not None and handover is self._handover:
                self._use(None)
        if self._stage != SERVING:
            self._changes += 1
            self.peers.on_link(link, is_up, self._stage)

    def on_command(self, link: Link, command: Structure) -> None:
        if isinstance(command, DrainNotice):
            self._drained_peers.on_notice(link, command)
        elif isinstance(command, DrainAnswer):
            self.peers.on_answer(link, command)
        elif isinstance(command, Definition) and link.receives:
            refusal = self._define(link, command)
            link.channel.hold(self._storage.turn.written_batch)
            link.channel.write(DefinitionAnswer(refusal[:1000]))
        elif isinstance(command, DefinitionAnswer) and link in self._handovers:
            self._handovers[link].on_answer(command)
        else:
            raise PeerError(f"a {type(command).__name__} is out of place on this link")

    def take(self, link: Link, message: Message, is_job: bool) -> str | None:
        return self._as_target.take_job(link, message) if is_job else self._as_target.take(link, message)

    def _define(self, link: Link, definition: Definition) -> str:
        if self._stage != SERVING:
            return "it is being drained itself"
        try:
            self._as_target.define(link, definition)
        except RefusedError as error:
            return str(error)
        return ""

    # The target.

    def _named(self, name: str) -> Bridge:
        bridge = self.peers.named(name)
        reason = "" if bridge.peer == self._target else self.peers.why_unfit(bridge.peer)
        if reason:
            raise RefusedError(f"{bridge.peer_name} cannot take over: {reason}")
        return bridge

    def _any_target(self) -> Bridge:
        candidates = self.peers.candidates()
        if candidates:
            return candidates[0]
        reasons = [f"{each[0].peer_name}: {self.peers.why_unfit(peer)}" for peer, each in self.peers.by_id().items()]
        raise RefusedError(f"No peer can take over ({'; '.join(reasons[:10]) or 'this broker has none'})")

    def _aim_at(self, bridge: Bridge, is_named: bool) -> None:
        if bridge.peer != self._target:
            log.info("draining this broker to %r", bridge.peer_name, extra=about(peer=bridge.peer_name))
            self._use(None)
        self._target, self.target_name, self._is_named = bridge.peer, bridge.peer_name, is_named
        self._well_ms = int(self._clock.ticks_ms)
        self._save()

    def _review_target(self) -> None:
        """Finds the link to the target. One that was picked gives way to the next if it cannot take over."""
        candidates = [] if self._is_named else self.peers.candidates()
        peers = [each.peer for each in candidates]
        is_going = any(each.peer_is_draining for each in self.peers.by_id().get(self._target, []))
        if candidates and (is_going or self._clock.ticks_ms - self._well_ms >= PATIENCE_MS):
            at = peers.index(self._target) + 1 if self._target in peers else 0
            self._aim_at(candidates[at % len(candidates)], False)
        self._use(self.peers.link_to(self._target))

    def _use(self, link: Link | None) -> None:
        if link is not None and link not in self._handovers:
            self._handovers[link] = Handover(link, self._scheduler.jobs, self._retained, self._count, self._work.wake)
        handover = None if link is None else self._handovers[link]
        if handover is not self._handover:
            self._changes += 1
            before, self._handover = self._handover, handover
            if before is not None:
                before.set_open(False)
            if handover is not None:
                handover.set_open(True)
            self._work.wake()

    def _count(self) -> None:
        self.moved += 1
        self._well_ms = int(self._clock.ticks_ms)

    # The stages.

    def _save(self) -> None:
        record: dict[str, object] = {
            "target": self._target,
            "name": self.target_name,
            "named": self._is_named,
            "leaving": self._stage == LEAVING,
            "dismissed": "\n".join(self.peers.dismissed),
        }
        self._storage.put(_KEY, encode_map(record))

    def _enter(self, stage: int) -> None:
        self._stage = stage
        self._changes += 1
        self._well_ms = int(self._clock.ticks_ms)
        self._scheduler.keeps_redeliveries = stage != SERVING
        if stage == SERVING:
            self._clients.welcome()
        else:
            self._clients.refuse_logins()
            self._timer.set(0)
        if stage >= CLOSING:
            self._clients.refuse_sends()
        if stage != LEAVING:
            self.peers.tell_all(stage)

    def _begin_pass(self) -> None:
        if self._stage == SERVING or self.is_done:
            return
        self._timer.set(_PASS_MS)
        if self._in_pass:
            self._work.wake()
        else:
            self._in_pass = True
            self._work.add(self._pass())

    def _pass(self) -> Steps:
        stage = self._stage
        try:
            for _ in self._leave() if stage == LEAVING else self._hand_over():
                yield
                if self._stage != stage:
                    break
        finally:
            self._in_pass = False

    def _hand_over(self) -> Steps:
        progress = Progress()
        self._review_target()
        yield from self._clients.send_away()
        progress.left["clients"] = self._clients.count()
        for branch in self._clients.prepared():
            progress.hold_up(
                f"the XA branch {branch} is prepared. Its transaction manager must commit it or roll it back"
            )
        handover = self._handover
        if handover is not None:
            self._moves.hand_over(self._target, self._scheduler.count() > 0)
        subscriptions = self._moves.remaining()
        progress.left["subscriptions"] = len(subscriptions)
        if handover is None:
            progress.hold_up(f"{self.target_name} cannot take over: {self.peers.why_unfit(self._target)}")
        changes, number, had_stopped = self._changes, self._storage.next_number(), self.peers.have_stopped()
        # A job may be for a subscription, so the target must have those first.
        yield from self._holdings.hand_over(handover, self._moves.is_ready_for_jobs(self._target), progress)
        for reason in subscriptions:
            progress.hold_up(reason)
        self.peers.report(progress)
        self.progress = progress
        if handover is not None and not progress.is_refused:
            self._well_ms = int(self._clock.ticks_ms)
        if subscriptions or not self._clients.are_gone() or changes != self._changes:
            return
        if self._stage == HANDING_OVER:
            self._enter(CLOSING)
        elif had_stopped:
            has_nothing_come = self._storage.next_number() == number + 1
            if obstacle := self._ways_round.obstacle(self._target, changes):
                progress.hold_up(obstacle)
            elif progress.is_empty and has_nothing_come:
                self._begin_leaving()

    def _begin_leaving(self) -> None:
        if self.peers.dismiss_others():
            self._use(None)
            self._enter(LEAVING)
            self._save()

    def _leave(self) -> Steps:
        self.peers.ask_to_forget()
        progress = Progress()
        self.peers.report(progress)
        self.progress = progress
        if not progress.left["peers"]:
            yield from self._holdings.clear()
            self.is_done = True
            log.info(
                "this broker has been drained to %r, and can be stopped",
                self.target_name,
                extra=about(peer=self.target_name),
            )
