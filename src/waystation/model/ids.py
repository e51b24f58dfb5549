"""The ids of connections, sessions, producers, consumers, brokers, transactions and messages."""

import struct
from typing import Final

from librt.strings import BytesWriter, write_u16_be
from mypy_extensions import i64, mypyc_attr, u8, u16

from waystation.model.errors import PeerError, RefusedError
from waystation.model.java_text import decode_text, encode_text
from waystation.model.structure import Coder, Name, Structure

MESSAGE_ID: Final = 110
LOCAL_TRANSACTION_ID: Final = 111
XA_TRANSACTION_ID: Final = 112
CONNECTION_ID: Final = 120
SESSION_ID: Final = 121
CONSUMER_ID: Final = 122
PRODUCER_ID: Final = 123
BROKER_ID: Final = 124

MAX_TEXT_BYTES: Final = 65535
"""What OpenWire's two-byte length allows for a name or a header."""


def encode_header(text: str) -> bytes:
    raw = encode_text(text)
    if len(raw) > MAX_TEXT_BYTES:
        raise RefusedError(f"{text[:40]!r}... takes {len(raw)} bytes; a name or header may take {MAX_TEXT_BYTES}")
    return raw


def decode_header(raw: bytes) -> str:
    """Decodes a header.

    Raises PeerError if it would be too long in Java's modified UTF-8, which can double its size.
    """
    text = decode_text(raw)
    if len(raw) > MAX_TEXT_BYTES // 2 and len(encode_text(text)) > MAX_TEXT_BYTES:
        raise PeerError(f"a name or header takes more than {MAX_TEXT_BYTES} bytes in Java's UTF-8")
    return text


def name_prefix(code: i64, text: str) -> bytes:
    """The type code and the text, with which the encoding of most names starts."""
    raw, writer = encode_header(text), BytesWriter()
    writer.append(u8(code))
    writer.append(u8(1))
    write_u16_be(writer, u16(len(raw)))
    writer.write(raw)
    return writer.getvalue()


class BrokerId(Name):
    def __init__(self, value: str) -> None:
        super().__init__(name_prefix(BROKER_ID, value))
        self.value = value

    def walk(self, coder: Coder) -> None:
        coder.text(self.value)

    def __str__(self) -> str:
        return self.value


class ConnectionId(Name):
    def __init__(self, value: str) -> None:
        super().__init__(name_prefix(CONNECTION_ID, value))
        self.value = value

    def walk(self, coder: Coder) -> None:
        coder.text(self.value)

    def __str__(self) -> str:
        return self.value


class SessionId(Name):
    def __init__(self, connection: str, value: int) -> None:
        super().__init__(name_prefix(SESSION_ID, connection) + struct.pack(">q", value))
        self.connection = connection
        self.value = value

    def walk(self, coder: Coder) -> None:
        coder.text(self.connection)
        coder.int64(self.value)

    def __str__(self) -> str:
        return f"{self.connection}:{self.value}"


class ConsumerId(Name):
    def __init__(self, connection: str, session: int, value: int) -> None:
        super().__init__(name_prefix(CONSUMER_ID, connection) + struct.pack(">qq", session, value))
        self.connection = connection
        self.session = session
        self.value = value

    def walk(self, coder: Coder) -> None:
        coder.text(self.connection)
        coder.int64(self.session)
        coder.int64(self.value)

    def __str__(self) -> str:
        return f"{self.connection}:{self.session}:{self.value}"


class ProducerId(Name):
    def __init__(self, connection: str, session: int, value: int) -> None:
        # Unlike a consumer's id, this one has its session last (ProducerIdMarshaller).
        super().__init__(name_prefix(PRODUCER_ID, connection) + struct.pack(">qq", value, session))
        self.connection = connection
        self.session = session
        self.value = value

    def walk(self, coder: Coder) -> None:
        coder.text(self.connection)
        coder.int64(self.value)
        coder.int64(self.session)

    def __str__(self) -> str:
        return f"{self.connection}:{self.session}:{self.value}"


class TransactionId(Name):
    pass


class LocalTransactionId(TransactionId):
    def __init__(self, connection: str, value: int) -> None:
        super().__init__(struct.pack(">BqB", LOCAL_TRANSACTION_ID, value, 1) + name_prefix(CONNECTION_ID, connection))
        self.connection = connection
        self.value = value

    def walk(self, coder: Coder) -> None:
        coder.int64(self.value)
        coder.cached(ConnectionId(self.connection), ConnectionId)

    def __str__(self) -> str:
        return f"TX:{self.connection}:{self.value}"


class XaTransactionId(TransactionId):
    def __init__(self, format_id: int, global_id: bytes, branch: bytes) -> None:
        start = struct.pack(">BiBi", XA_TRANSACTION_ID, format_id, 1, len(global_id))
        super().__init__(start + global_id + struct.pack(">Bi", 1, len(branch)) + branch)
        self.format_id = format_id
        self.global_id = global_id
        self.branch = branch

    def walk(self, coder: Coder) -> None:
        coder.int32(self.format_id)
        coder.blob(self.global_id)
        coder.blob(self.branch)

    def __str__(self) -> str:
        return f"XID:[{self.format_id},globalId={self.global_id.hex()},branchId={self.branch.hex()}]"


NO_BROKER: Final = BrokerId("")
NO_CONNECTION: Final = ConnectionId("")
NO_SESSION: Final = SessionId("", 0)
NO_CONSUMER: Final = ConsumerId("", 0, 0)
NO_PRODUCER: Final = ProducerId("", 0, 0)


@mypyc_attr(acyclic=True)
class MessageId(Structure):
    """A message's id. `broker_sequence` takes no part in equality: each broker stamps its own number there."""

    def __init__(self, producer: ProducerId = NO_PRODUCER, sequence: i64 = 0, broker_sequence: i64 = 0) -> None:
        self.text_view: str | None = None
        self.producer = producer
        self.sequence = sequence
        self.broker_sequence = broker_sequence

    def type_code(self) -> i64:
        return MESSAGE_ID

    def walk(self, coder: Coder) -> None:
        if coder.version >= 10:
            self.text_view = coder.text(self.text_view)
        self.producer = coder.cached_id(self.producer, ProducerId)
        self.sequence = coder.int64(self.sequence)
        self.broker_sequence = coder.int64(self.broker_sequence)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MessageId) and self.sequence == other.sequence and self.producer == other.producer

    def __hash__(self) -> int:
        return hash((self.producer.raw, self.sequence))

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        if self.text_view is None:
            return f"{self.producer}:{self.sequence}"
        return self.text_view if self.text_view.startswith("ID:") else f"ID:{self.text_view}"


NO_MESSAGE: Final = MessageId()
