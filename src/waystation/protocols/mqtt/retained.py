"""Retained messages: the last one so marked on each topic, which every new retroactive subscriber is given.

They lie in a stored queue of their own, so they survive a restart and their bodies need no memory.
"""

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
from waystation.model.message import TEXT, Message
from waystation.protocols.mqtt.mapping import RETAIN, RETAINED, is_set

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

    def divert(self, client: Client | None, message: Message) -> bool:
        encoded = message.encoded_properties
        if encoded is None or message.destination.is_queue or _MARK not in encoded or not is_set(message, RETAIN):
            return False
        message.set_properties({}, (RETAIN,))
        for topic in message.destination.parts():
            if topic.kind == TOPIC:
                self._forget(topic)
                if len(message.content or b"") > (4 if message.kind == TEXT else 0):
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
            else:
                message = self._broker.storage.load(entry)
                message.persistent = message.persistent and not self._broker.storage.store.full
                subscription.offer(message)

    def _keep(self, topic: Destination, message: Message) -> None:
        if self._queue is None:
            self._queue = self._broker.new_stored_queue(Label(_ROLE, NOWHERE), HOLDING_POLICY)
        message.destination = topic
        message.transaction_id = None
        message.persistent = not self._broker.storage.store.full
        message.set_properties({RETAINED: True})
        self._file(topic, self._queue.enqueue(message))

    def _file(self, topic: Destination, entry: Entry) -> None:
        self._entries[topic] = entry
        self._topics.add(topic, topic)

    def _forget(self, topic: Destination) -> None:
        entry = self._entries.pop(topic, None)
        if entry is not None:
            self._topics.remove(topic, topic)
            entry.queue.remove(entry)
