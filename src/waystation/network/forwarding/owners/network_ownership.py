"""Keeps a `QueueOwners` for each queue that has had a group or an exclusive consumer, and answers other brokers."""

from mypy_extensions import i64

from waystation.core.destinations.registry import Destinations
from waystation.core.identity import Identity
from waystation.core.intake.access import WRITE
from waystation.core.queues.dispatcher import Ownership
from waystation.core.queues.message_ref import MessageRef
from waystation.core.queues.queue import Queue
from waystation.core.queues.subscriber import QueueSubscription
from waystation.model.destination import DestinationName
from waystation.model.errors import PeerError
from waystation.model.message import Message
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.owners.lines import MAX_MARKS, Lines
from waystation.network.forwarding.owners.notes import Note
from waystation.network.forwarding.owners.queries import OwnerQueries
from waystation.network.forwarding.owners.queue_owners import PATIENCE_MS, QUERY_GROUPS, QueueOwners
from waystation.network.routing.bids import Bid, ConsumersChanged, LineProgress, OwnerCommand, OwnerQuery, OwnerReply
from waystation.network.routing.next_hop import NextHop
from waystation.network.routing.route_table import RouteTable
from waystation.runtime.turn import Turn


class NetworkOwnership(Ownership):
    def __init__(
        self,
        identity: Identity,
        turn: Turn,
        destinations: Destinations,
        table: RouteTable,
        sending: dict[NextHop, Link],
    ) -> None:
        self._own_id = identity.id.value
        self._entry = f"{identity.id.value}-{identity.epoch}"
        self._clock = turn.clock
        self._destinations = destinations
        self._table = table
        self._sending = sending
        self._queries = OwnerQueries(identity.id, turn, table, sending)
        self.by_queue: dict[Queue, QueueOwners] = {}
        self._linked_by_ms = 0

    def await_links(self) -> None:
        """Called at the start of a broker that has had links."""
        self._linked_by_ms = self._clock.ticks_ms + PATIENCE_MS

    def govern(self, queue: Queue) -> bool:
        """Takes part in the queue's dispatch from now on, unless its groups cannot be shared. Returns whether it does.

        A temporary queue has consumers on one broker only. Of a wildcard's topics, a link may carry only some.
        """
        name = queue.destination
        is_wildcard = name.shared_topic is not None and name.shared_topic.is_wildcard
        if name.is_queue and not (queue.deleted or name.is_temporary or is_wildcard or queue.policy.non_destructive):
            queue.dispatcher.ownership = self
        return queue.dispatcher.ownership is self

    def forget(self, queue: Queue) -> None:
        queue.dispatcher.ownership = None
        owners = self.by_queue.pop(queue, None)
        if owners is not None:
            owners.stop()

    def on_change(self, queue: Queue) -> None:
        owners = self.by_queue.get(queue)
        if owners is not None:
            owners.on_change()

    def knows_exclusive(self, queue: Queue) -> bool:
        return self._owners(queue).knows_exclusive()

    def rule(self, subscription: QueueSubscription, ref: MessageRef, message: Message) -> i64:
        return self._owners(subscription.queue).rule(subscription, ref, message)

    def keeps_back(self, ref: MessageRef, message: Message) -> bool:
        return self._owners(ref.queue).followers.keeps_back(ref, message)

    def wind_up(self, queue: Queue) -> bool:
        owners = self.by_queue.get(queue)
        return owners is None or owners.lines.wind_up()

    def awaits_earlier(self, queue: Queue) -> bool:
        """Whether the queue holds messages back for earlier ones of their group."""
        owners = self.by_queue.get(queue)
        return owners is not None and owners.lines.is_holding()

    def on_arrival(self, note: Note, ref: MessageRef, message: Message) -> None:
        """Called when a link has brought a message that is on its way to an owner."""
        if self.govern(ref.queue):
            self._owners(ref.queue).on_arrival(note, ref, message)

    def on_taken(self, subscription: QueueSubscription, ref: MessageRef, message: Message) -> None:
        self._owners(subscription.queue).on_taken(subscription, ref, message)

    def hear(self, link: Link, command: OwnerCommand) -> None:
        if isinstance(command, OwnerReply):
            self._queries.on_reply(link, command)
        elif isinstance(command, OwnerQuery):
            self._answer(link, command)
        elif isinstance(command, LineProgress):
            self._on_progress(link, command)
        elif isinstance(command, ConsumersChanged):
            queue = self._destinations.find(command.queue)
            if isinstance(queue, Queue) and queue in self.by_queue:
                self.by_queue[queue].on_consumers_changed(command)

    def _answer(self, link: Link, query: OwnerQuery) -> None:
        name = query.queue
        _check(name, len(query.bids), QUERY_GROUPS)
        bids = [Bid() for _ in query.bids]
        if not (_may_feed(link, name) and link.link_filter.follows_demand(name)):
            link.channel.write(OwnerReply(query.number, tuple(bids)))
            return
        queue = self._destinations.find(name)
        if isinstance(queue, Queue) and self.govern(queue):
            self._owners(queue).answer(link, query)
        else:
            self._queries.pass_on(link, query, bids)

    def _on_progress(self, link: Link, progress: LineProgress) -> None:
        name = progress.queue
        _check(name, len(progress.marks), MAX_MARKS)
        queue = self._destinations.find(name)
        if isinstance(queue, Queue) and (
            _may_feed(link, name) and self.govern(queue) if progress.asks else queue in self.by_queue
        ):
            self._owners(queue).lines.hear(link, progress)
        elif progress.asks:
            link.channel.write(LineProgress(name, progress.marks))

    def _owners(self, queue: Queue) -> QueueOwners:
        owners = self.by_queue.get(queue)
        if owners is None:
            lines = Lines(queue, self._entry, self._sending)
            owners = self.by_queue[queue] = QueueOwners(queue, self._own_id, self._table, self._queries, lines)
            if self._clock.ticks_ms < self._linked_by_ms:
                owners.be_patient(self._linked_by_ms - self._clock.ticks_ms)
        return owners


def _check(name: DestinationName, groups: int, most: int) -> None:
    if groups > most or name.is_composite or not name.is_queue:
        raise PeerError(f"its query about {groups} groups of {str(name)[:200]!r} is malformed")


def _may_feed(link: Link, name: DestinationName) -> bool:
    return link.receives and link.allows(WRITE, name)
