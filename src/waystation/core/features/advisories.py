"""Advisory messages. One is made only if somebody subscribes to it, or a composite topic or a link takes it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from waystation.core.clients.client import Client
from waystation.core.clients.consumer import Consumer
from waystation.core.clients.observer import Observer
from waystation.core.clients.state import ConnectionState
from waystation.core.current_settings import CurrentSettings
from waystation.core.destinations.client_subscriber import ClientSubscriber
from waystation.core.destinations.policies import Policies
from waystation.core.destinations.registry import Destinations
from waystation.core.destinations.topic import CatchUp, Topic, TopicSubscription
from waystation.core.destinations.virtual import VirtualDestinations
from waystation.core.features.replies import may_read
from waystation.core.identity import Identity
from waystation.core.intake.access import Access
from waystation.core.intake.intake import Intake
from waystation.core.intake.origin import ADVISORY, Origin
from waystation.core.intake.plan import Expansion
from waystation.core.queues.destination import Destination
from waystation.core.queues.queue import Queue
from waystation.model.destination import ADVISORY_PREFIX, QUEUE, TEMP_QUEUE, TEMP_TOPIC, TOPIC, DestinationName
from waystation.model.ids import ConnectionId, MessageId
from waystation.model.infos import (
    ADD_DESTINATION,
    REMOVE_DESTINATION,
    BrokerInfo,
    ConnectionInfo,
    ConsumerInfo,
    DestinationInfo,
    ProducerInfo,
    RemoveInfo,
    RemoveSubscriptionInfo,
)
from waystation.model.message import Message
from waystation.model.structure import Structure
from waystation.runtime.long_work import Steps
from waystation.runtime.turn import Turn

_ORIGIN: Final = Origin(ADVISORY)
_KINDS: Final = {QUEUE: "Queue", TOPIC: "Topic", TEMP_QUEUE: "TempQueue", TEMP_TOPIC: "TempTopic"}
_CONNECTIONS: Final = DestinationName(TOPIC, ADVISORY_PREFIX + "Connection")
_BRIDGES: Final = DestinationName(TOPIC, ADVISORY_PREFIX + "NetworkBridge")
_ANONYMOUS_PRODUCERS: Final = DestinationName(TOPIC, ADVISORY_PREFIX + "Producer.Anonymous")
_ALL_PRODUCERS: Final = DestinationName(TOPIC, ADVISORY_PREFIX + "Producer.>")
_ALL_CONSUMERS: Final = DestinationName(TOPIC, ADVISORY_PREFIX + "Consumer.>")
_EVERY: Final = {kind: DestinationName(kind, ">") for kind in _KINDS}
_DESTINATIONS: Final = {kind: DestinationName(TOPIC, ADVISORY_PREFIX + word) for kind, word in _KINDS.items()}


def advisory_topic(event: str, subject: DestinationName) -> DestinationName:
    """Such as `ActiveMQ.Advisory.Consumer.Queue.orders`."""
    kind = "Queue" if subject.is_queue else "Topic"
    return DestinationName(TOPIC, f"{ADVISORY_PREFIX}{event}.{kind}.{subject.name.replace(',', '&sbquo;')}")


def destination_topic(subject: DestinationName) -> DestinationName:
    """Such as `ActiveMQ.Advisory.TempQueue`."""
    return _DESTINATIONS[subject.kind]


class _Replay(CatchUp):
    """Notes what a new subscriber hears of as it happens, so that the replay does not tell it again."""

    def __init__(self, subscription: TopicSubscription) -> None:
        self.subscription = subscription
        self.told: set[object] = set()

    def wants(self, topic: DestinationName) -> bool:
        return any(part.overlaps(topic) for part in self.subscription.destination.parts())

    def before_live(self, message: Message) -> None:
        data = message.data_structure
        if isinstance(data, DestinationInfo):
            self.told.add(data.destination)
        elif isinstance(data, ConnectionInfo):
            self.told.add(data.connection_id)
        elif isinstance(data, ProducerInfo):
            self.told.add(data.producer_id)
        elif isinstance(data, ConsumerInfo):
            self.told.add(data.consumer_id)


class Advisories(Observer):
    def __init__(
        self,
        turn: Turn,
        identity: Identity,
        current: CurrentSettings,
        access: Access,
        policies: Policies,
        destinations: Destinations,
        virtual: VirtualDestinations,
        intake: Intake,
        clients: dict[ConnectionId, Client],
        observers: list[Observer],
    ) -> None:
        self._observers = observers
        self._turn = turn
        self._identity = identity
        self._current = current
        self._access = access
        self._policies = policies
        self._destinations = destinations
        self._virtual = virtual
        self._intake = intake
        self._clients = clients
        self._replaying_to: TopicSubscription | None = None
        self._forwarding = False

    def make(self, topic: DestinationName, data: Structure | None, properties: dict[str, object]) -> Message:
        identity = self._identity
        message = identity.new_message(Message(), topic)
        message.jms_type = "Advisory"
        message.priority = 0
        message.data_structure = data
        origin = {
            "originBrokerName": identity.name,
            "originBrokerId": identity.id.value,
            "originBrokerURL": identity.url,
        }
        message.set_properties({**origin, **properties})
        return message

    # Things that come and go.

    def on_client(self, client: ConnectionState, added: bool) -> None:
        if self._is_wanted(_CONNECTIONS):
            info: ConnectionInfo = replace(client.info, user="", password="")
            self._fire(_CONNECTIONS, info if added else RemoveInfo(info.connection_id), {})

    def on_producer(self, client: ConnectionState, info: ProducerInfo, added: bool) -> None:
        returned = None if added else self._clients.get(client.info.connection_id)
        if returned is not None and info.producer_id in returned.producers:
            return  # a `failover:` client has made it again while its old connection was being cleared away
        if info.destination is None and self._current.settings.anonymous_producer_advisories:
            self._fire(_ANONYMOUS_PRODUCERS, info if added else RemoveInfo(info.producer_id), {"producerCount": 0})
        for part in () if info.destination is None else info.destination.parts():
            if not part.is_advisory:
                target = self._destinations.find(part)
                count: dict[str, object] = {"producerCount": 0 if target is None else target.producer_count}
                self._fire(advisory_topic("Producer", part), info if added else RemoveInfo(info.producer_id), count)

    def on_consumer(self, consumer: Consumer, added: bool) -> None:
        returned = None if added else self._clients.get(consumer.client.info.connection_id)
        if returned is not None and consumer.info.consumer_id in returned.consumers:
            return  # as for a producer
        if not consumer.info.destination.is_advisory:
            self.consumer_changed(consumer.info, added)
        elif added and consumer.topic_subscription is not None and self._current.settings.advisory_support:
            replay = _Replay(consumer.topic_subscription)
            replay.subscription.catch_ups.append(replay)
            consumer.client.work.add(self._replay(replay))

    def consumer_changed(self, info: ConsumerInfo, added: bool) -> None:
        self._about_consumers(info.destination, info if added else RemoveInfo(info.consumer_id))

    def _about_consumers(self, destination: DestinationName, data: Structure) -> None:
        topic = advisory_topic("Consumer", destination)
        if self._is_wanted(topic):
            target = self._destinations.find(destination)
            self._fire(topic, data, {"consumerCount": 0 if target is None else target.consumer_count()})

    def on_durable(self, subscription: TopicSubscription, added: bool) -> None:
        record = subscription.queue.record
        if not added:
            removal = RemoveSubscriptionInfo(None, record.text("subscription"), record.text("client_id"))
            self._about_consumers(subscription.destination, removal)

    def on_destination(self, target: Destination, added: bool) -> None:
        if not target.destination.is_advisory:
            info = DestinationInfo(None, target.destination, ADD_DESTINATION if added else REMOVE_DESTINATION)
            self._fire(destination_topic(target.destination), info, {})

    def bridge_changed(self, peer: BrokerInfo, started: bool) -> None:
        self._fire(_BRIDGES, peer, {"started": started})
        for observer in self._observers:
            observer.on_link(peer.name or "", started)

    def _replay(self, replay: _Replay) -> Steps:
        """Tells a new subscriber of the destinations, connections, producers and consumers that already exist."""
        subscription, steps = replay.subscription, self._announce_existing(replay)
        while not subscription.queue.deleted:
            self._replaying_to = subscription
            try:
                more = next(steps, False)
            finally:
                self._replaying_to = None
            if not more:
                subscription.catch_ups.remove(replay)
                return
            yield

    def _announce_existing(self, replay: _Replay) -> Iterator[bool]:
        told = replay.told
        for kind, topic in _DESTINATIONS.items():
            if replay.wants(topic):
                for target in self._destinations.each_matching(_EVERY[kind]):
                    if target is not None and target.destination not in told:
                        self.on_destination(target, True)
                    yield True
        connections = replay.wants(_CONNECTIONS)
        producers, consumers = replay.wants(_ALL_PRODUCERS), replay.wants(_ALL_CONSUMERS)
        for client in list(self._clients.values()) if connections or producers or consumers else []:
            if not (client.closed or client.info.connection_id in told):
                self.on_client(client, True)
            yield True
            for info in list(client.producers.values()) if producers else []:
                if info.producer_id in client.producers and not (client.closed or info.producer_id in told):
                    self.on_producer(client, info, True)
                yield True
            for consumer in list(client.consumers.values()) if consumers else []:
                if not (consumer.closed or consumer.info.destination.is_advisory or consumer.info.consumer_id in told):
                    self.consumer_changed(consumer.info, True)
                yield True

    # What happens to messages. Most of these are switched on by a policy.

    def expired(self, message: Message) -> None:
        self._about("Expired", message, None)

    def dead_lettered(self, consumer: ClientSubscriber | None, message: Message) -> None:
        self._about("MessageDLQd", message, consumer)

    def discarded(self, consumer: ClientSubscriber, message: Message, count: int) -> None:
        if self._policies.find(message.destination).advisory_for_discarding_messages:
            self._about("MessageDiscarded", message, consumer, {"discardedCount": min(count, (1 << 31) - 1)})

    def on_delivery(self, consumer: Consumer, queue: Queue, message: Message) -> None:
        if queue.policy.advisory_for_dispatched:
            self._about("MessageDispatched", message, consumer)

    def on_consumption(self, consumer: Consumer, queue: Queue, message: Message) -> None:
        if queue.policy.advisory_for_consumed:
            self._about("MessageConsumed", message, consumer)

    def slow_consumer(self, consumer: ClientSubscriber, destination: DestinationName) -> None:
        if not destination.is_advisory and self._policies.find(destination).advisory_for_slow_consumers:
            self._fire(
                advisory_topic("SlowConsumer", destination),
                consumer.info,
                {"consumerId": str(consumer.info.consumer_id)},
            )

    def full(self, client: ConnectionState, message: Message) -> None:
        policy = self._policies.find(message.destination)
        if policy.advisory_when_full:
            self._fire(advisory_topic("FULL", message.destination), None, {"usageName": str(message.destination)})
        info = None if message.producer_id is None else client.producers.get(message.producer_id)
        if policy.advisory_for_fast_producers and info is not None:
            self._fire(advisory_topic("FastProducer", message.destination), info, {"producerId": str(info.producer_id)})

    def arrived(self, target: Destination, message: Message) -> None:
        if target.policy.advisory_for_delivery:  # to the broker, that is
            self._about("MessageDelivered", message, None)
        wanted = target.policy.send_advisory_if_no_consumers and not (message.persistent or _is_advisory(message))
        if wanted and not target.consumer_count():  # unlike the others, this advisory is the message itself
            copy = message.copy()
            copy.original_destination = message.destination
            copy.destination = advisory_topic("NoConsumer", message.destination)
            blank = _blank(message)
            blank.original_destination, blank.destination = message.destination, copy.destination
            self._publish(copy, blank, message.destination)

    def _about(
        self, event: str, message: Message, consumer: ClientSubscriber | None, more: dict[str, object] | None = None
    ) -> None:
        topic = advisory_topic(event, message.destination)
        if _is_advisory(message) or not self._is_wanted(topic):
            return
        payload = message.copy()
        payload.data_structure = None  # it could nest without end
        if not self._policies.find(message.destination).include_body_for_advisory:
            payload.content = payload.body = None
        # The first two are misspelt as in AdvisorySupport.
        properties: dict[str, object] = {
            "orignalMessageId": str(message.message_id),
            "orignalDestination": str(message.destination),
        }
        if consumer is not None:
            properties["consumerId"] = str(consumer.info.consumer_id)
        properties |= more or {}
        advisory = self.make(topic, payload, properties)
        blank = self.make(topic, _blank(message), properties) if self._access.restricts else advisory
        self._publish(advisory, blank, message.destination)

    def _is_wanted(self, topic: DestinationName) -> bool:
        return bool(self._audience(topic)) or self._is_forwarded(topic) or self._is_relayed(topic)

    def _is_forwarded(self, topic: DestinationName) -> bool:
        return self._may_spread() and self._virtual.forwards_advisory(topic)

    def _is_relayed(self, topic: DestinationName) -> bool:
        return self._may_spread() and self._destinations.relay.wants_advisory(topic)

    def _may_spread(self) -> bool:
        """False during a replay, which is for one subscriber, and for the advisories that forwarding itself causes."""
        return self._replaying_to is None and not self._forwarding and self._current.settings.advisory_support

    def _audience(self, topic: DestinationName) -> list[TopicSubscription]:
        if not self._current.settings.advisory_support:
            return []
        newcomer = self._replaying_to
        if newcomer is not None:
            return [newcomer] if any(part.overlaps(topic) for part in newcomer.destination.parts()) else []
        target = self._destinations.find(topic)
        return (
            target.subscriptions()
            if isinstance(target, Topic)
            else self._destinations.audience.subscriptions.overlapping(topic)
        )

    def _fire(self, topic: DestinationName, data: Structure | None, properties: dict[str, object]) -> None:
        if self._is_wanted(topic):
            advisory = self.make(topic, data, properties)
            self._publish(advisory, advisory, topic)

    def _publish(self, advisory: Message, blank: Message, subject: DestinationName) -> None:
        """Sends an advisory. Subscribers that may not read the subject, and links, get `blank` under access rules."""
        if self._is_forwarded(advisory.destination) and not self._forward(advisory):
            return
        guarded = blank is not advisory and self._access.restricts
        if self._is_relayed(advisory.destination):
            self._destinations.relay.forward(blank if guarded else advisory)
        audience = self._audience(advisory.destination)
        self._turn.spend(len(audience), 0)
        for subscription in audience:
            shown = blank if guarded and not self._may_see(subscription, subject) else advisory
            if subscription.wants(shown):
                if subscription.catch_ups and self._replaying_to is None:
                    subscription.catch_up_with(shown)
                self._intake.offer_to(_ORIGIN, shown, subscription)

    def _forward(self, advisory: Message) -> bool:
        """Gives a copy to each target of a composite topic that has room. Returns whether the topic keeps it too."""
        self._forwarding = True
        try:
            plan = self._intake.plan(_ORIGIN, advisory)
            assert isinstance(plan, Expansion)
            kept = plan.leave_out(advisory)
            self._intake.apply(_ORIGIN, advisory, plan)
        finally:
            self._forwarding = False
        return kept

    def _may_see(self, subscription: TopicSubscription, subject: DestinationName) -> bool:
        """False for a durable subscription, whose backlog goes to whichever user claims its client id next."""
        consumer = subscription.consumer
        if not isinstance(consumer, Consumer) or subscription.queue.store_id:
            return False
        return may_read(self._access, consumer.client, subject)


def _blank(message: Message) -> Message:
    """A stand-in with a message's id and destination, and nothing that its sender wrote."""
    blank = Message(message.kind)
    blank.producer_id, blank.destination = message.producer_id, message.destination
    blank.message_id = MessageId(message.message_id.producer, message.message_id.sequence)
    return blank


def _is_advisory(message: Message) -> bool:
    """Whether a message is an advisory or a forwarded copy of one. Advisories about those could go round for ever."""
    original = message.original_destination
    return message.destination.is_advisory or (original is not None and original.is_advisory)
