"""MQTT's payloads as JMS messages, and back (ActiveMQ's MQTTProtocolConverter)."""

from typing import Final

from mypy_extensions import i64

from waystation.core.features.retained import RETAINED
from waystation.core.intake.retain_mark import RETAIN, is_set
from waystation.model.body import body_bytes, body_map, bytes_message
from waystation.model.java_text import to_utf8
from waystation.model.message import BLOB, MAP, STREAM, TEXT, Message
from waystation.model.properties import decode_values, encode_map
from waystation.protocols.payload import blob_url, java_string, utf8_body
from waystation.wire.mqtt.packets import Publish

QOS: Final = "ActiveMQ.MQTT.QoS"

_QOS_ALONE: Final = [encode_map({QOS: qos}) for qos in range(3)]


def to_message(packet: Publish) -> Message:
    message = bytes_message(packet.payload)
    # A client sends again what was not acknowledged, so flow control must not keep that once the client is gone.
    message.persistent = message.response_required = packet.qos > 0
    qos = int(packet.qos)
    message.encoded_properties = encode_map({QOS: qos, RETAIN: True}) if packet.retain else _QOS_ALONE[qos]
    return message


def terms_of(message: Message) -> tuple[i64, bool]:
    """A message's QoS and retain flag. One from another protocol has QoS 1, unless its properties say otherwise."""
    encoded = message.encoded_properties
    if encoded is None:
        return 1, False
    if encoded in _QOS_ALONE:
        return encoded[-1], False
    properties = message.properties()
    qos = str(properties.get(QOS))
    return int(qos) if qos in ("0", "2") else 1, is_set(message, RETAINED)


def to_payload(message: Message) -> bytes:
    """A message's body as an MQTT payload. Raises PeerError if the body is damaged."""
    if message.kind == TEXT:
        return utf8_body(message)
    if message.kind == MAP:
        return to_utf8(java_string(body_map(message)))
    if message.kind == STREAM:
        return to_utf8(java_string(decode_values(body_bytes(message))))
    return blob_url(message) if message.kind == BLOB else body_bytes(message)
