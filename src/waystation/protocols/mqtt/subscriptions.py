"""One MQTT connection's subscriptions: each is a topic consumer, and a durable one where the session needs it."""

import logging
from typing import Final

from waystation.core.client import Client
from waystation.core.consumer import Consumer, Sink
from waystation.model.destination import NOWHERE
from waystation.model.errors import PeerError, RefusedError
from waystation.model.ids import ConsumerId, MessageId
from waystation.model.infos import DELIVERY_UNKNOWN, ConsumerInfo
from waystation.model.message import Message
from waystation.model.turn import Chore
from waystation.protocols.mqtt.mapping import selector_for, subscribed_topic, terms_of, to_payload, topic_name
from waystation.protocols.mqtt.retained import Retained
from waystation.protocols.mqtt.session import Filter, Session
from waystation.wire.mqtt.packets import MAX_LENGTH, encode_text, publish_head

log: Final = logging.getLogger("waystation.mqtt")

_QOS_NAMES: Final = ("AT_MOST_ONCE", "AT_LEAST_ONCE", "EXACTLY_ONCE")  # as in ActiveMQ's durable subscriptions
_PREFETCH: Final = 32767
_DURABLE_PREFETCH: Final = 100


class _Deliverer(Sink):
    def __init__(self, client: Client, session: Session, terms: Filter) -> None:
        self._outlet = client.outlet
        self._session = session
        self._terms = terms
        self._source = NOWHERE
        self._topic = b""
        self._finished: list[tuple[Consumer, MessageId, str]] = []
        """Sent with QoS 0, or with a cause not sent at all. Neither may be settled in the middle of a dispatch."""
        self._settling = Chore(self.settle)

    def deliver(self, consumer: Consumer, message: Message) -> None:
        shared_id = message.message_id
        number = int(shared_id.broker_sequence)
        message_id = MessageId(shared_id.producer, shared_id.sequence, number)
        if message.destination.raw != self._source.raw:
            self._source = message.destination
            self._topic = encode_text(topic_name(self._source))
        try:
            payload = to_payload(message)
        except PeerError as error:
            self._finish(consumer, message_id, str(error))
            return
        if len(self._topic) + 2 + len(payload) > MAX_LENGTH:
            self._finish(consumer, message_id, f"its {len(payload)} bytes do not fit in an MQTT packet")
            return
        qos, retain = terms_of(message)
        flight = self._session.resume_flight(number)
        again = flight is not None
        if flight is None and qos and self._terms.qos:
            subscription = consumer.topic_subscription
            # The number of a message that is not stored may be another's after a restart.
            store_id = int(subscription.queue.store_id) if subscription is not None and message.persistent else 0
            flight = self._session.begin_flight(min(int(qos), self._terms.qos), store_id, number)
        if flight is None:
            self._finish(consumer, message_id, "")
            head = publish_head(self._topic, len(payload), 0, 0, retain, False)
        else:
            flight.held = (consumer, message_id)
            head = publish_head(self._topic, len(payload), flight.state, flight.packet_id, retain, again)
        self._outlet.writer.raw(head)
        self._outlet.writer.raw(payload)
        self._outlet.touch()

    def _finish(self, consumer: Consumer, message_id: MessageId, cause: str) -> None:
        self._finished.append((consumer, message_id, cause))
        self._outlet.turn.soon(self._settling)

    def settle(self) -> None:
        finished, self._finished = self._finished, []
        for consumer, message_id, cause in finished:
            if cause:
                consumer.poison(message_id, message_id, cause)
            else:
                consumer.acknowledge(message_id, message_id)


class Subscriptions:
    def __init__(self, client: Client, session: Session, retained: Retained) -> None:
        self._client = client
        self._session = session
        self._retained = retained
        self._consumers: dict[str, Consumer] = {}
        self._offered_before: dict[str, int] = {}
        """By filter, a number above those of its last copies of retained messages."""
        self._made = 0

    def restore(self) -> None:
        """One that the user may no longer read keeps its messages, and delivers none."""
        for text, terms in self._session.filters.items():
            try:
                self._consume(text, terms, False)
            except RefusedError as error:
                log.warning("%r cannot resume %r: %r", self._client.info.client_id, text, str(error))

    def add(self, text: str, qos: int) -> None:
        session = self._session
        durable = session.persistent and qos > 0
        terms = session.filters.get(text)
        if terms is not None and durable and terms.durable_name is None:
            self.remove(text)
            terms = None
        if terms is None:
            terms = Filter(qos, f"{_QOS_NAMES[qos]}:{text}" if durable else None)
        if text not in self._consumers:
            self._consume(text, terms, True)
        elif not self._has_copies_waiting(text):
            self._retained.offer(self._consumers[text])
        self._offered_before[text] = int(self._client.broker.storage.next_number())
        terms.qos = qos
        session.filters[text] = terms
        session.note_filters()

    def remove(self, text: str) -> None:
        client, session = self._client, self._session
        consumer = self._consumers.pop(text, None)
        self._offered_before.pop(text, None)
        if consumer is not None and not consumer.closed:
            client.remove_consumers([consumer], DELIVERY_UNKNOWN)
        terms = session.filters.pop(text, None)
        if terms is not None:
            session.note_filters()
            if (client.info.client_id, terms.durable_name) in client.broker.subscriptions.durable:
                session.run()  # first, or the session would be taken for one that an operator has ended
                client.unsubscribe(terms.durable_name or "")

    def settle(self) -> None:
        for consumer in self._consumers.values():
            if isinstance(consumer.sink, _Deliverer):
                consumer.sink.settle()

    def _has_copies_waiting(self, text: str) -> bool:
        """Or else each few bytes of a repeated filter would cost a copy of every retained message."""
        subscription = self._consumers[text].topic_subscription
        oldest = None if subscription is None else subscription.queue.backlog.oldest_ready()
        return oldest is not None and int(oldest.number) < self._offered_before.get(text, 0)

    def _consume(self, text: str, terms: Filter, retroactive: bool) -> None:
        client = self._client
        self._made += 1
        info = ConsumerInfo(ConsumerId(client.info.connection_id.value, -1, self._made), subscribed_topic(text))
        info.prefetch = _PREFETCH if terms.durable_name is None else _DURABLE_PREFETCH
        info.subscription_name = terms.durable_name
        info.selector = selector_for(text)
        info.retroactive = retroactive
        consumer = self._consumers[text] = client.add_consumer(info, _Deliverer(client, self._session, terms))
        if consumer.prefetch == 0:
            consumer.set_prefetch(1)  # MQTT cannot pull
