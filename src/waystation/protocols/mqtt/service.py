"""What all the MQTT connections of one broker share, whichever listener they came in on."""

from waystation.core.broker import Broker
from waystation.core.client import Client
from waystation.core.consumer import Consumer
from waystation.core.observer import Observer
from waystation.core.topic import TopicSubscription
from waystation.protocols.mqtt.retained import Retained
from waystation.protocols.mqtt.session import Absences, note_durable_removed


class MqttService(Observer):
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.retained = Retained(broker)
        self._absences = Absences(broker)

    def on_client(self, client: Client, added: bool) -> None:
        self._absences.note(client.info.client_id, not added)

    def on_consumer(self, consumer: Consumer, added: bool) -> None:
        if added and consumer.info.retroactive:
            self.retained.offer(consumer)

    def on_durable(self, subscription: TopicSubscription, added: bool) -> None:
        if not added:
            label = subscription.queue.label
            note_durable_removed(self._broker, label.text("client_id"), label.text("subscription"))


def service_of(broker: Broker) -> MqttService:
    """The first call puts it in place."""
    for observer in broker.observers:
        if isinstance(observer, MqttService):
            return observer
    service = MqttService(broker)
    broker.observers.append(service)
    broker.interceptors.append(service.retained)
    return service
