"""Retained messages: the last one so marked on each topic, which every new retroactive subscriber is given.

They lie in a stored queue of their own, so they survive a restart and their bodies need no memory.
"""

import logging
from typing import Final

from waystation.core.broker import Broker
from waystation.core.client import Client
from waystation.core.consumer import Consumer
from waystation.core.entry import Entry
from waystation.core.observer import Interceptor
from waystation.core.queue import Queue
from waystation.core.records import Label
from waystation.core.transactions import HOLDING_POLICY
from waystation.model.destination import NOWHERE, TOPIC, Destination
from waystation.model.destination_map import DestinationMap
from waystation.model.errors import NoSpaceError
from waystation.model.message import TEXT, Message
from waystation.protocols.mqtt.mapping import RETAIN, RETAINED, is_set

log: Final = logging.getLogger("waystation.mqtt")

_ROLE: Final = "retained"
_MARK: Final = RETAIN.encode()


class Retained(Interceptor):
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._entries: dict[Destination, Entry] = {}
        self._topics: DestinationMap[Destination] = DestinationMap()
        self._queue: Queue | None = None
        for queue in broker.queues_for(_ROLE):
            self._queue = queue
            for entry in queue.backlog.entries():
                self._file(broker.storage.load(entry).destination, entry)

    def vet(self, client: Client, message: Message) -> None:
        broker = self._broker
        unstorable = broker.storage.store.full and message.persistent and _is_marked(message) and _has_body(message)
        if unstorable and broker.shortage(message) is None:  # else flow control holds it
            raise NoSpaceError("There is no room for a retained message: the store is full")

    def divert(self, client: Client | None, message: Message) -> bool:
        if not _is_marked(message):
            return False
        message.set_properties({}, (RETAIN,))
        for topic in message.destination.parts():
            if topic.kind == TOPIC:
                self._forget(topic)
                if _has_body(message):
                    self._keep(topic, message.copy())
        return False

    def offer(self, consumer: Consumer) -> None:
        subscription = consumer.topic_subscription
        if subscription is None:
            return
        patterns = subscription.destination.parts()
        for topic in dict.fromkeys([topic for pattern in patterns for topic in self._topics.overlapping(pattern)]):
            entry = self._entries[topic]
            if 0 < entry.expiration <= self._broker.clock.now_ms:
                self._forget(topic)
                continue
            message = self._broker.storage.load(entry)
            message.persistent = message.persistent and not self._broker.storage.store.full
            reason = subscription.queue.shortage(message)
            if reason is not None:  # there is no publisher to hold back
                log.warning("%r does not get all its retained messages: %s", consumer.info.client_id, reason)
                return
            subscription.offer(message)

    def _keep(self, topic: Destination, message: Message) -> None:
        if self._queue is None:
            self._queue = self._broker.new_stored_queue(Label(_ROLE, NOWHERE), HOLDING_POLICY)
        message.destination = topic
        message.transaction_id = None
        message.persistent = not self._broker.storage.store.full
        message.set_properties({RETAINED: True})
        if self._queue.shortage(message) is None:  # MQTT lets a broker discard a retained message of QoS 0
            self._file(topic, self._queue.enqueue(message))

    def _file(self, topic: Destination, entry: Entry) -> None:
        self._entries[topic] = entry
        self._topics.add(topic, topic)

    def _forget(self, topic: Destination) -> None:
        entry = self._entries.pop(topic, None)
        if entry is not None:
            self._topics.remove(topic, topic)
            entry.queue.remove(entry)


def _is_marked(message: Message) -> bool:
    encoded = message.encoded_properties
    return encoded is not None and not message.destination.is_queue and _MARK in encoded and is_set(message, RETAIN)


def _has_body(message: Message) -> bool:
    return len(message.content or b"") > (4 if message.kind == TEXT else 0)
