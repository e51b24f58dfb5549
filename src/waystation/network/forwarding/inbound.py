"""Takes a message that has come over a link into the broker's intake, less the copies that earlier brokers made."""

from typing import Final

from waystation.core.current_settings import CurrentSettings
from waystation.core.destinations.registry import Destinations, check_name, check_not_shared
from waystation.core.destinations.scope import Scope
from waystation.core.destinations.temporary import TemporaryDestinations
from waystation.core.destinations.topic import Relay
from waystation.core.destinations.virtual import VirtualDestinations
from waystation.core.intake.audit import Audit
from waystation.core.intake.intake import Intake
from waystation.core.intake.origin import LINK, Origin
from waystation.core.intake.plan import Plan
from waystation.model.destination import DestinationName, parse_destination
from waystation.model.errors import InvalidDestinationError, RefusedError
from waystation.model.ids import BrokerId
from waystation.model.java_text import encode_text
from waystation.model.message import Message
from waystation.network.forwarding.copies import noted_copies
from waystation.network.forwarding.durable_backlogs import note_wait
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.owners.network_ownership import NetworkOwnership
from waystation.network.forwarding.owners.notes import noted
from waystation.network.forwarding.owners.room import may_pass_limit
from waystation.network.forwarding.stream import DemandCredit
from waystation.network.forwarding.topic_forwarding import TopicForwarding
from waystation.network.routing.link_filter import MAX_HOPS
from waystation.network.routing.topic_targets import TopicTargets

_REPLY_TO_LIFETIME_MS: Final = 60_000
"""How long a temporary destination exists here when it is known only as the `JMSReplyTo` of a request."""


class _LinkOrigin(Origin):
    def __init__(self, destinations: Destinations, virtual: VirtualDestinations, audit: Audit, resender: str) -> None:
        super().__init__(LINK)
        self._destinations = destinations
        self._virtual = virtual
        self._audit = audit
        self._resender = resender

    def open_target(self, destination: DestinationName) -> None:
        # ActiveMQ keeps the backlog of a consumer of many virtual topics in a queue that is named by the pattern.
        if destination.is_composite or (destination.is_wildcard and not self._virtual.is_subscription(destination)):
            raise InvalidDestinationError(f"{destination} is not the name of one destination")
        if not destination.is_temporary:  # a message for one that is gone is accepted and dropped
            check_name(destination)
            check_not_shared(destination)
            self._destinations.check_room(destination)

    def is_new(self, message: Message) -> bool:
        """A resend keeps the number that ActiveMQ gave it. A message that has been here and gone back has a new one."""
        if not (self._resender and message.persistent and message.destination.is_queue):
            return True
        message_id = message.message_id
        offset = b"%d" % (message_id.broker_sequence - message_id.sequence)
        key = encode_text(self._resender) + message.destination.raw + message_id.producer.raw + offset
        return self._audit.admit(key, message_id.sequence, True)


class _QueueScope(Scope):
    def __init__(self, fed: set[str], composites: bool, keep: bool) -> None:
        super().__init__(composites=composites, keep=keep)
        self._fed = fed

    def has_fed(self, name: DestinationName) -> bool:
        return str(name) in self._fed


class _TopicScope(Scope):
    def __init__(
        self, link: Link, targets: TopicTargets, picks: bool, topics: TopicForwarding, virtual: VirtualDestinations
    ) -> None:
        copies = targets.non_durable  # of a message's two copies, the one that does not wait feeds the others
        super().__init__(copies, copies, copies, False, targets.durable, targets.non_durable)
        self._link_filter = link.link_filter
        self._shares_subscriptions = link.shares_subscriptions
        self._targets = targets
        self._picks = picks
        self._topics = topics
        self._virtual = virtual

    def has_fed(self, name: DestinationName) -> bool:
        """The sender has fed the queue of a virtual topic or a shared subscription if its demand crosses the link."""
        if name.shared_topic is not None:
            return self._shares_subscriptions and self._link_filter.follows_demand(name)
        if str(name) in self._targets.copied_to:
            return self._link_filter.permits(name)
        return self._virtual.is_subscription(name) and self._link_filter.follows_demand(name)

    def forward(self, relay: Relay, message: Message) -> None:
        if self._picks:
            self._topics.spread(message, self._targets)


class Inbound:
    """A link calls `check` once for each message, and then an `offer_` method until there is room.

    Each returns why the message is not taken, or None.
    """

    def __init__(
        self,
        own_id: BrokerId,
        current: CurrentSettings,
        intake: Intake,
        destinations: Destinations,
        virtual: VirtualDestinations,
        temporary: TemporaryDestinations,
        audit: Audit,
        topics: TopicForwarding,
        ownership: NetworkOwnership,
    ) -> None:
        self._ownership = ownership
        self._own_id = own_id.value
        self._current = current
        self._intake = intake
        self._destinations = destinations
        self._virtual = virtual
        self._temporary = temporary
        self._audit = audit
        self._topics = topics
        self._redirected: Message | None = None
        """The message that was checked last, if a plugin has changed its destination."""

    def new_origin(self, resender: str = "") -> Origin:
        """The origin of one link's messages. `resender` names a peer that may send a queue message twice."""
        return _LinkOrigin(self._destinations, self._virtual, self._audit, resender)

    def check(self, link: Link, message: Message) -> str | None:
        """Applies the rights of the link's user, and the plugins."""
        message.transaction_id = None
        note_wait(message)
        if len(message.broker_path) > MAX_HOPS:
            message.broker_path = message.broker_path[-MAX_HOPS:]
        addressed = message.destination
        try:
            self._intake.check(link.origin, message)
        except RefusedError as error:
            message.destination = addressed
            return str(error)
        is_redirected = self._intake.python_plugins is not None and message.destination != addressed
        self._redirected = message if is_redirected else None
        reply_to = message.reply_to
        if reply_to is not None and reply_to.is_temporary and not (reply_to.is_composite or reply_to.is_wildcard):
            self._temporary.keep_for(reply_to, _REPLY_TO_LIFETIME_MS)
        return None

    def offer_to_queue(self, link: Link, message: Message, credit: DemandCredit | None) -> str | None:
        """`credit` is None for a statically included queue, whose messages no consumer has drawn."""
        if credit is not None and message is self._redirected:  # in its new queue it must not fill the old one's window
            refusal = self.offer_to_queue(link, message, None)
            if refusal is None:
                credit.use()
                credit.redeem()
            return refusal
        plan = self._intake.plan(link.origin, message, self._queue_scope(link, message, credit is not None))
        reason = self._intake.no_space_reason(message, plan)
        if reason is not None and not (credit is not None and may_pass_limit(message, plan, credit, self._ownership)):
            return reason
        if credit is not None:
            credit.use()
        note = noted(message) if message.cluster and credit is not None else None
        ref = self._intake.apply(link.origin, message, plan, credit)
        if note is not None and ref is not None:
            self._ownership.on_arrival(note, ref, message)
        if credit is not None and ref is None:
            credit.redeem()
        elif credit is not None and ref is not None:
            credit.note_queue(ref.queue)
        return None

    def offer_to_topic(self, link: Link, message: Message, targets: TopicTargets, durable: bool) -> str | None:
        """Passes the message on toward the other targets, and publishes it if this broker is one.

        With `durable` it has come from a backlog, and goes on through one.
        """
        message.cluster = ()
        others = [broker for broker in targets.brokers if broker != self._own_id]
        reason = self._topics.no_space_to_pass_on(message, len(others) if durable else 0) if others else None
        picks = targets.brokers.get(self._own_id)
        plan: Plan | None = None
        if reason is None and picks is not None:
            plan = self._intake.plan(link.origin, message, self._topic_scope(link, message, targets, picks))
            reason = self._intake.no_space_reason(message, plan)
        if reason is not None:
            return reason
        if others:
            self._topics.pass_on(message, targets, others, durable)
            targets.served.update(others)
        if plan is not None and (not targets.audited or self._is_new(message, targets)):
            self._intake.apply(link.origin, message, plan)
        return None

    def _queue_scope(self, link: Link, message: Message, drawn: bool) -> Scope | None:
        """A queue keeps what its consumers drew, and what the sender kept, even if it is `forwardOnly` here."""
        if self._virtual.rules(message.destination) is None:
            return None
        notes = noted_copies(message)
        fed = {
            name
            for broker, name in notes
            if broker == self._own_id or link.link_filter.permits(parse_destination(name))
        }
        queue = self._destinations.find(message.destination)
        for_targets = self._current.settings.use_virtual_dest_subs and not (queue and queue.consumer_count(False))
        for_consumers = drawn and not for_targets
        return _QueueScope(fed, not (for_consumers and link.hides_copies), for_consumers or (drawn and len(fed) > 0))

    def _topic_scope(self, link: Link, message: Message, targets: TopicTargets, picks: bool) -> Scope:
        """A `forwardOnly` topic keeps what its own subscribers drew."""
        scope = _TopicScope(link, targets, picks, self._topics, self._virtual)
        if self._virtual.rules(message.destination) is not None:
            link_filter = link.link_filter
            is_static = picks and any(pattern.matches(message.destination) for pattern in link_filter.static)
            scope.keep = not (is_static or link_filter.connector.use_virtual_dest_subs)
            scope.composites = scope.composites and not (scope.keep and link.hides_copies)
        return scope

    def _is_new(self, message: Message, targets: TopicTargets) -> bool:
        message_id = message.message_id
        key = targets.audit_prefix() + message.destination.raw + message_id.producer.raw
        return self._audit.admit(key, message_id.sequence, message.persistent)
