"""A SEND frame into a JMS message, and a JMS message into a MESSAGE frame (ActiveMQ's LegacyFrameTranslator)."""

from typing import Final

from mypy_extensions import i64

from waystation.model.body import body_bytes, bytes_message
from waystation.model.errors import RefusedError
from waystation.model.ids import MAX_TEXT_BYTES, encode_header
from waystation.model.message import BYTES, TEXT, Message
from waystation.model.properties import LONG, Typed, encode_map
from waystation.protocols.payload import java_string, utf8_body, utf8_message
from waystation.protocols.stomp.destinations import Destinations, has_prefix
from waystation.protocols.stomp.transformation import read_transformed, write_transformed
from waystation.wire.stomp.frames import Frame

INT_LIMIT: Final = 1 << 31
LONG_LIMIT: Final = 1 << 63

_NOT_PROPERTIES: Final = frozenset(
    ["destination", "receipt", "transaction", "content-length", "message-id", "redelivered", "subscription"]
) | frozenset(["JMSXUserID", "JMSRedelivered", "JMSXDeliveryCount"])
_FIELDS: Final = frozenset(
    ["persistent", "correlation-id", "expires", "timestamp", "priority", "type", "reply-to", "JMSXGroupID"]
) | frozenset(["JMSXGroupSeq", "JMSCorrelationID", "JMSExpiration", "JMSTimestamp", "JMSPriority", "JMSType"])
_BROKERS_OWN: Final = frozenset(
    ["destination", "message-id", "expires", "priority", "timestamp", "subscription", "ack", "content-length"]
)


def number(name: str, text: str, limit: int) -> int:
    digits = text.strip().removeprefix("-")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20 and int(digits) < limit):
        raise RefusedError(f"The header {name} must be a whole number below {limit}, not {text[:40]!r}")
    return int(text)


def to_message(frame: Frame, destinations: Destinations, now_ms: i64, text_by_content_type: bool) -> Message:
    headers = frame.headers
    target = headers.get("destination")
    if target is None:
        raise RefusedError("SEND received without a Destination specified!")
    message = read_transformed(frame) if "transformation" in headers else None
    if message is None:
        message = utf8_message(frame.body) if _is_text(headers, text_by_content_type) else bytes_message(frame.body)
    message.destination = destinations.read(target)
    message.timestamp = now_ms
    properties: dict[str, object] = {}
    for name, value in headers.items():
        if name in _NOT_PROPERTIES:
            continue
        if name == "reply-to" and not has_prefix(value):
            properties[name] = value
        elif name in _FIELDS:
            _set_field(message, name, value, destinations)
        elif name.startswith("AMQ_SCHEDULED_"):
            properties[name] = _schedule(name, value)
        elif name:
            properties[name] = value
    if properties:
        message.encoded_properties = encode_map(properties)
    return message


def _is_text(headers: dict[str, str], by_content_type: bool) -> bool:
    wanted = headers.get("amq-msg-type")
    if wanted is None:
        return "content-length" not in headers or (
            by_content_type and headers.get("content-type", "").lstrip().lower().startswith("text/")
        )
    if wanted.lower() not in ("text", "bytes"):
        raise RefusedError(f"Unsupported message type {wanted[:40]!r}: amq-msg-type is text or bytes")
    return wanted.lower() == "text"


def _set_field(message: Message, name: str, value: str, destinations: Destinations) -> None:
    if name == "persistent":
        message.persistent = value == "true"
    elif name in ("correlation-id", "JMSCorrelationID"):
        message.correlation_id = checked_text(value)
    elif name in ("expires", "JMSExpiration"):
        message.expiration = number(name, value, LONG_LIMIT)
    elif name in ("timestamp", "JMSTimestamp"):
        message.timestamp = number(name, value, LONG_LIMIT)
    elif name in ("priority", "JMSPriority"):
        message.priority = min(max(number(name, value, INT_LIMIT), 0), 9)
    elif name in ("type", "JMSType"):
        message.jms_type = checked_text(value)
    elif name == "reply-to":
        message.reply_to = destinations.read(value)
    elif name == "JMSXGroupID":
        message.group_id = checked_text(value)
    else:
        message.group_sequence = number(name, value, INT_LIMIT)


def checked_text(value: str) -> str:
    """Refuses now what a store or an OpenWire consumer could not be given later."""
    if len(value) > MAX_TEXT_BYTES // 6:
        encode_header(value)
    return value


def _schedule(name: str, value: str) -> object:
    if name in ("AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_PERIOD"):
        return Typed(LONG, number(name, value, LONG_LIMIT))
    return number(name, value, INT_LIMIT) if name == "AMQ_SCHEDULED_REPEAT" else value


def optional_headers(message: Message, destinations: Destinations) -> dict[str, str]:
    """All but those that every MESSAGE has. No property can pose as one of those."""
    headers: dict[str, str] = {}
    if message.encoded_properties is not None:
        for name, value in message.properties().items():
            if name not in _BROKERS_OWN:
                headers[name] = value if isinstance(value, str) else java_string(value)
    if message.persistent:
        headers["persistent"] = "true"
    if message.redelivery_counter > 0:
        headers["redelivered"] = "true"
    if message.correlation_id is not None:
        headers["correlation-id"] = message.correlation_id
    if message.reply_to is not None:
        headers["reply-to"] = destinations.spell(message.reply_to)
    if message.jms_type is not None:
        headers["type"] = message.jms_type
    if message.user_id is not None:
        headers["JMSXUserID"] = message.user_id
    if message.original_destination is not None:
        headers["original-destination"] = destinations.spell(message.original_destination)
    if message.group_id is not None:
        headers["JMSXGroupID"] = message.group_id
        headers["JMSXGroupSeq"] = str(message.group_sequence)
    return headers


def to_body(message: Message, transformation: str, headers: dict[str, str]) -> bytes:
    """It may add to `headers`. Raises PeerError if the body is damaged."""
    if message.kind == TEXT:
        return utf8_body(message)
    return body_bytes(message) if message.kind == BYTES else write_transformed(message, transformation, headers)
