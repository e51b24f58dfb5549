"""Random commands of every kind, against the codec itself and against Java's."""

import struct
from random import Random

import pytest

from tests.support.jms import java
from waystation.model import ids, infos
from waystation.model.destination import QUEUE, TEMP_TOPIC, Destination
from waystation.model.errors import PeerError
from waystation.model.message import BLOB, TEXT, Message
from waystation.model.properties import encode_map
from waystation.model.reader import MAX_DEPTH
from waystation.model.structure import NEWEST_VERSION, Failure, Name, Structure
from waystation.model.writer import Writer
from waystation.wire.openwire.commands import COMMANDS, ExceptionResponse, KeepAliveInfo, WireFormatInfo
from waystation.wire.openwire.framing import FrameReader
from waystation.wire.openwire.negotiation import WireFormat

VERSIONS = range(1, NEWEST_VERSION + 1)
BYTES = {"operation", "ack_type"}
LONGS = {"expiration", "timestamp", "arrival", "broker_in_time", "broker_out_time", "timeout_ms", "last_delivered"}
UNSENT = {"kind", "size_as_sent", "excess_bytes"}
NEW_IN = {20: 2, 19: 3, BLOB: 3, 92: 12}
JAVA_NAMES = {
    "url": "brokerURL", "name": "brokerName", "slave": "slaveBroker", "master": "masterBroker", "user": "userName",
    "fault_tolerant": "faultTolerant faultTolerantConfiguration", "duplex": "duplexConnection", "jms_type": "type",
    "connection_number": "connectionId", "upload_url": "brokerUploadUrl", "prefetch": "prefetch prefetchSize",
    "pending_limit": "maximumPendingMessageLimit", "window_bytes": "windowSize", "timeout_ms": "timeout",
    "operation": "type operationType", "last_delivered": "lastDeliveredSequenceId", "count": "messageCount",
    "received_by_bridge": "recievedByDFBridge", "first_for_consumer": "jmsXGroupFirstForConsumer",
    "rebalance": "rebalanceConnection", "blob_url": "remoteBlobUrl", "blob_mime_type": "mimeType",
    "blob_deleted_by_broker": "deletedByBroker",
}  # fmt: skip


def fields(structure):
    values = {
        name: getattr(structure, name) for name in dir(structure) if not name.startswith("_") and name not in UNSENT
    }
    return {name: value for name, value in values.items() if not callable(value)}


def plain(value):
    if isinstance(value, Structure) and not isinstance(value, Name):
        return value.type_code(), {name: plain(field) for name, field in fields(value).items()}
    return [plain(member) for member in value] if isinstance(value, tuple) else value


class Maker:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.by_name = {
            "broker_id": lambda: ids.BrokerId(self.text()),
            "connection_id": lambda: ids.ConnectionId(self.text()),
            "session_id": lambda: ids.SessionId(self.text(), self.number(64)),
            "consumer_id object_id target_consumer_id": self.consumer,
            "producer_id": self.producer,
            "message_id first last": lambda: ids.MessageId(self.producer(), self.number(64), self.number(64)),
            "transaction_id original_transaction_id": self.transaction,
            "destination original_destination reply_to": lambda: Destination(
                random.randint(QUEUE, TEMP_TOPIC), f"{self.text()}q:7"
            ),
            "broker_path cluster": lambda: self.some(lambda: ids.BrokerId(self.text())),
            "network_consumer_path": lambda: self.some(self.consumer),
            "data": lambda: self.some(self.transaction),
            "peers": lambda: self.some(lambda: infos.BrokerInfo(name=self.text())),
            "subscriptions": lambda: self.some(lambda: self.command(5)),
            "predicate": lambda: self.command(91),
            "data_structure": lambda: self.command(random.choice([3, 5, 6, 8, 12])),
            "priority": lambda: random.randrange(10),  # Java clamps a message's
            "message": lambda: self.command(TEXT),
            "content token": lambda: random.randbytes(random.choice([1, 30, 30, 20_000])),
            "encoded_properties": lambda: encode_map({self.text(): self.number(64)}),
            "failure poison_cause": lambda: Failure("javax.jms.JMSException", self.text()),
        }
        self.by_name = {name: make for names, make in self.by_name.items() for name in names.split()}

    def command(self, code):
        command = COMMANDS.make(code)
        if code == BLOB:
            command.blob_mime_type = "text/plain"  # Java fills in a missing one
        for name, default in fields(command).items():
            if (name.startswith("blob_") and code != BLOB) or self.random.random() < 0.15:
                continue
            if name in self.by_name:
                value = self.by_name[name]()
            elif isinstance(default, bool):
                value = self.random.random() < 0.5
            elif isinstance(default, int):
                value = self.number(8 if name in BYTES else 64 if name in LONGS else 32)
            else:
                value = self.text()
            setattr(command, name, value)
        return command

    def commands(self, version, rounds):
        codes = [code for code in COMMANDS.makers if version >= NEW_IN.get(code, 1)]
        return [self.command(code) for code in codes * rounds]

    def text(self):
        return "x" + "".join(self.random.choices("abcé€😀", k=self.random.randrange(6)))

    def number(self, bits):
        return self.random.getrandbits(bits) - (1 << (bits - 1))

    def some(self, make):
        return tuple(make() for _ in range(self.random.randrange(3)))

    def consumer(self):
        return ids.ConsumerId(self.text(), self.number(64), self.number(64))

    def producer(self):
        return ids.ProducerId(self.text(), self.number(64), self.number(64))

    def transaction(self):
        xa = ids.XaTransactionId(self.number(32), self.random.randbytes(5), self.random.randbytes(3))
        return self.random.choice([xa, ids.LocalTransactionId(self.text(), self.number(64))])


def framed(command, version=NEWEST_VERSION):
    writer = Writer()
    writer.version = version
    writer.frame(command)
    return b"".join(writer.take())


def unframed(*pieces, version=NEWEST_VERSION):
    frames, commands = FrameReader(), []
    frames.reader.version, frames.max_frame_bytes = version, 1 << 20
    for piece in pieces:
        frames.feed(piece)
        commands.extend(iter(frames.next, None))
    return commands


@pytest.mark.parametrize("version", VERSIONS)
def test_every_command_comes_back(version):
    for command in Maker(version).commands(version, 5):
        frame = framed(command, version)
        (decoded,) = unframed(frame, version=version)
        assert framed(decoded, version) == frame
        if version == NEWEST_VERSION:
            assert plain(decoded) == plain(command)


@pytest.mark.parametrize("version", VERSIONS)
def test_java_reads_the_same_values_and_writes_the_same_bytes(version):
    theirs = java("org.apache.activemq.openwire.OpenWireFormat")(version)
    theirs.setTightEncodingEnabled(False)
    theirs.setCacheEnabled(False)
    theirs.setStackTraceEnabled(False)
    for command in Maker(version).commands(version, 4):
        frame = framed(command, version)
        read = theirs.unmarshal(java("org.apache.activemq.util.ByteSequence")(frame))
        written = theirs.marshal(read)
        assert bytes(written.getData())[: written.getLength()] == frame, type(command)
        held, blank = java_fields(read), fields(COMMANDS.make(command.type_code()))
        for name, value in fields(unframed(frame, version=version)[0]).items():
            if isinstance(value, int | str) and value != blank[name] and not (version < 10 and name.endswith("_ttl")):
                aliases = set(f"{name.replace('_', '')} {JAVA_NAMES.get(name, '')}".lower().split())
                assert [held[alias] for alias in aliases if alias in held] == [value], (type(command), name)


def java_fields(instance):
    values, kind = {}, instance.getClass()
    while kind.getName().startsWith("org.apache"):
        for field in kind.getDeclaredFields():
            field.setAccessible(True)
            if field.getType().isPrimitive() or field.getType().getSimpleName() == "String":
                values[str(field.getName()).lower()] = field.get(instance)
        kind = kind.getSuperclass()
    return values


def test_reading_resumes_at_any_byte():
    frames = [framed(command) for command in Maker(0).commands(NEWEST_VERSION, 1)]
    stream = b"".join(frames)
    for size in (1, 2, 3, 5, 64, 1000):
        pieces = [stream[start : start + size] for start in range(0, len(stream), size)]
        assert [framed(command) for command in unframed(*pieces)] == frames
    stream = b"".join(sorted(frames, key=len)[:12])
    for cut in range(len(stream)):
        assert b"".join(framed(command) for command in unframed(stream[:cut], stream[cut:])) == stream


@pytest.mark.parametrize("version", [1, 6, NEWEST_VERSION])
def test_mangled_frame_is_the_peer_s_fault_or_can_be_passed_on(version):
    maker, outcomes = Maker(version), set()
    for command in maker.commands(version, 3):
        frame = framed(command, version)[4:]
        for _ in range(25):
            mangled, at = bytearray(frame), maker.random.randrange(min(len(frame), 600))
            mangled[at : at + maker.random.choice([0, 1, 1, 1, 9])] = [maker.random.choice([0, 1, 255, at % 128])]
            try:
                (decoded,) = unframed(struct.pack(">i", len(mangled)) + mangled, version=version)
            except PeerError:
                outcomes.add("refused")
            else:
                outcomes.add("decoded")
                assert framed(unframed(framed(decoded))[0]) == framed(decoded)
    assert outcomes == {"refused", "decoded"}


@pytest.mark.parametrize("raw", [bytes(40_000), "😀".encode() * 16_000], ids=["nul", "astral"])
def test_text_that_would_outgrow_its_field_when_passed_on_is_refused(raw):
    stand_in = "s" * len(raw)
    for name, value in (("correlation_id", stand_in), ("transaction_id", ids.LocalTransactionId(stand_in, 1))):
        message = Message()
        setattr(message, name, value)
        with pytest.raises(PeerError, match="65535"):
            unframed(framed(message).replace(stand_in.encode(), raw))


def test_failure_of_any_length_can_be_sent():
    (response,) = unframed(framed(ExceptionResponse(1, Failure("java.io.IOException", "😀" * 70_000))))
    assert response.failure.text.startswith("😀" * 10_000)


def test_nesting_is_limited():
    info = infos.BrokerInfo()
    for _ in range(MAX_DEPTH - 1):
        info = infos.BrokerInfo(peers=(info,))
    assert unframed(framed(info)) == [info]
    with pytest.raises(PeerError, match="nested"):
        unframed(framed(infos.BrokerInfo(peers=(info,))))


@pytest.mark.parametrize("size", [0, -1, (1 << 20) + 1])
def test_frame_of_an_impossible_size_is_refused_before_it_comes(size):
    with pytest.raises(PeerError, match="maxFrameSize"):
        unframed(framed(KeepAliveInfo()), struct.pack(">i", size))


def test_another_protocol_is_named_as_such():
    frames = FrameReader()
    frames.feed(b"GET / HTTP/1.1")
    with pytest.raises(PeerError, match=r"does not speak OpenWire.*GET"):
        frames.next()


def test_both_ends_agree_on_the_lesser_offer():
    ours, theirs = WireFormat(12, 1000, 30_000), WireFormat(9, 2000, 0, extras={"Extra": 1})
    agreed = ours.agree(unframed(framed(theirs.offer()))[0])
    assert (agreed.version, agreed.max_frame_bytes, agreed.max_inactivity_ms, agreed.extras["Extra"]) == (9, 1000, 0, 1)
    with pytest.raises(PeerError, match="version 0 is not served"):
        ours.agree(WireFormatInfo(0))
