"""MQTT's topics and payloads as JMS topics and messages (ActiveMQ's MQTTProtocolConverter)."""

from typing import Final

from mypy_extensions import i64

from waystation.model.body import body_bytes, body_map, bytes_message
from waystation.model.destination import ADVISORY_PREFIX, Destination, topic
from waystation.model.errors import PeerError
from waystation.model.message import MAP, TEXT, Message
from waystation.model.properties import encode_map
from waystation.protocols.payload import java_string, utf8_body
from waystation.wire.mqtt.packets import Publish

QOS: Final = "ActiveMQ.MQTT.QoS"
RETAIN: Final = "ActiveMQ.Retain"
"""On a message that is to be retained."""
RETAINED: Final = "ActiveMQ.Retained"
"""On the copy that a new subscriber gets."""

_TO_JMS: Final = str.maketrans("/.+*#>", "./*+>#")
_TO_MQTT: Final = str.maketrans("/.+#\0", "./*>\ufffd")  # a JMS `*` or `>` stays: a PUBLISH may have no wildcard
_QOS_ALONE: Final = [encode_map({QOS: qos}) for qos in range(3)]
_ORDINARY_TOPICS: Final = (
    f"JMSDestination NOT LIKE 'topic://$%' AND JMSDestination NOT LIKE 'topic://{ADVISORY_PREFIX}%'"
)


def published_topic(name: str) -> Destination:
    if not name or "+" in name or "#" in name:
        raise PeerError(f"cannot publish to {name[:200]!r}: a topic needs a name without wildcards")
    return topic(name.translate(_TO_JMS))


def subscribed_topic(text: str) -> Destination:
    levels = text.split("/")
    if not text or "#" in levels[:-1] or any(len(level) > 1 and ("+" in level or "#" in level) for level in levels):
        raise PeerError(f"{text[:200]!r} is not a topic filter: + stands for a whole level, and # for the last")
    return topic(text.translate(_TO_JMS))


def selector_for(text: str) -> str:
    """A filter that starts with a wildcard leaves out `$` topics, as MQTT says, and for the same reason advisories."""
    return _ORDINARY_TOPICS if text.startswith(("+", "#")) else ""


def topic_name(destination: Destination) -> str:
    return destination.name.translate(_TO_MQTT)


def to_message(packet: Publish) -> Message:
    message = bytes_message(packet.payload)
    # A client sends again what was not acknowledged, so flow control must not keep that once the client is gone.
    message.persistent = message.response_required = packet.qos > 0
    qos = int(packet.qos)
    message.encoded_properties = encode_map({QOS: qos, RETAIN: True}) if packet.retain else _QOS_ALONE[qos]
    return message


def terms_of(message: Message) -> tuple[i64, bool]:
    """Its QoS and its retain flag. A message from another protocol has QoS 1, unless its properties say otherwise."""
    encoded = message.encoded_properties
    if encoded is None:
        return 1, False
    if encoded in _QOS_ALONE:
        return encoded[-1], False
    properties = message.properties()
    qos = str(properties.get(QOS))
    return int(qos) if qos in ("0", "2") else 1, is_set(message, RETAINED)


def is_set(message: Message, name: str) -> bool:
    return str(message.properties().get(name)).lower() == "true"


def to_payload(message: Message) -> bytes:
    """Raises PeerError if the body is damaged."""
    if message.kind == TEXT:
        return utf8_body(message)
    if message.kind == MAP:
        return java_string(body_map(message)).encode("utf-8", "replace")
    return body_bytes(message)
