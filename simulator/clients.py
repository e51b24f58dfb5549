"""A small OpenWire client on simulated connections. It knows of a broker only what the broker sends it."""

import itertools
from collections import deque
from collections.abc import Callable

from simulator.node import Node
from waystation.model.body import body_text, text_message
from waystation.model.destination import TEMP_QUEUE, DestinationName, parse_destination
from waystation.model.ids import ConnectionId, ConsumerId, MessageId, ProducerId, TransactionId
from waystation.model.infos import (
    NOTHING_DELIVERED,
    ConnectionInfo,
    ConsumerInfo,
    DestinationInfo,
    RemoveInfo,
    RemoveSubscriptionInfo,
)
from waystation.model.message import Message
from waystation.model.structure import Command, Structure
from waystation.model.writer import Writer
from waystation.wire.openwire.commands import (
    DELIVERED_ACK,
    INDIVIDUAL_ACK,
    POISON_ACK,
    DataArrayResponse,
    ExceptionResponse,
    MessageAck,
    MessageDispatch,
    MessagePull,
    Response,
    TransactionInfo,
)
from waystation.wire.openwire.framing import FrameReader
from waystation.wire.openwire.negotiation import WireFormat

Answer = Callable[[], object]


def _ignore() -> None:
    pass


def named(destination: DestinationName | str) -> DestinationName:
    return parse_destination(destination) if isinstance(destination, str) else destination


class Failover:
    """What a `failover:` client keeps from one socket to the next."""

    id = ""


class Connection:
    def __init__(
        self, node: Node, client_id: str = "", user: str = "", password: str = "", failover: Failover | None = None
    ) -> None:
        self.world = node.world
        self.id = f"ID:client-{node.world.chance.getrandbits(48):x}"
        info = ConnectionInfo(ConnectionId(self.id), client_id, password, user)
        if failover is not None:
            info.fault_tolerant, info.failover_reconnect = True, bool(failover.id)
            self.id = failover.id = failover.id or self.id
            info.connection_id = ConnectionId(self.id)
        self.refusals: list[str] = []
        self.in_doubt: tuple[Structure, ...] = ()
        """The prepared branches that the last RECOVER listed."""
        self._client_id = client_id
        self._numbers = itertools.count(1)
        self._answers: dict[int, tuple[Answer, Answer]] = {}
        self._consumers: dict[ConsumerId, Consumer] = {}
        self._frames = FrameReader()
        self._frames.max_frame_bytes = 1 << 30
        self._end = node.world.connect("client", node.host, (0, 1))
        self._end.on_data = self._on_data
        node.clients.append(self)
        self.write(WireFormat(max_inactivity_ms=0).offer())
        self.request(info)

    @property
    def lost(self) -> bool:
        return self._end.closed or self._end.other.closed

    def write(self, command) -> None:
        writer = Writer()
        writer.frame(command)
        self._end.write(writer.take())

    @property
    def is_waiting(self) -> bool:
        """Whether a broker that is still connected owes it an answer."""
        return bool(self._answers) and not self.lost

    def request(self, command: Command, on_success: Answer = _ignore, on_refusal: Answer = _ignore) -> None:
        command.command_id, command.response_required = next(self._numbers), True
        self._answers[command.command_id] = (on_success, on_refusal)
        self.write(command)

    def send(
        self, destination, text: str, on_confirmed: Answer = _ignore, on_refusal: Answer = _ignore, **fields
    ) -> None:
        """A keyword that is not a field of Message is a property."""
        message = text_message(text)
        message.producer_id = ProducerId(self.id, 1, 1)
        message.message_id = MessageId(message.producer_id, next(self._numbers))
        message.destination, message.persistent = named(destination), True
        for name in [name for name in fields if hasattr(message, name)]:
            setattr(message, name, fields.pop(name))
        message.set_properties(fields)
        self.request(message, on_confirmed, on_refusal)

    def transact(
        self, operation: int, transaction_id: TransactionId | None, on_success=_ignore, on_refusal=_ignore
    ) -> None:
        self.request(TransactionInfo(ConnectionId(self.id), transaction_id, operation), on_success, on_refusal)

    def consume(self, destination, selector: str = "", prefetch: int = 1000, **options) -> "Consumer":
        """The keywords are those of ConsumerInfo."""
        info = ConsumerInfo(ConsumerId(self.id, 1, next(self._numbers)), named(destination), prefetch, **options)
        info.selector = selector
        self._consumers[info.consumer_id] = Consumer(self, info)
        self.request(info)
        return self._consumers[info.consumer_id]

    def temporary(self, kind: int = TEMP_QUEUE) -> DestinationName:
        destination = DestinationName(kind, f"{self.id}:{next(self._numbers)}")
        self.request(DestinationInfo(ConnectionId(self.id), destination))
        return destination

    def unsubscribe(self, name: str) -> None:
        self.request(RemoveSubscriptionInfo(ConnectionId(self.id), name, self._client_id))

    def vanish(self) -> None:
        self._end.close()

    def _on_data(self, data: bytes) -> None:
        self._frames.feed(data)
        while (command := self._frames.next()) is not None:
            if isinstance(command, ExceptionResponse):
                self.refusals.append(str(command.failure))
                self._answers.pop(command.correlation_id)[1]()
            elif isinstance(command, Response):
                if isinstance(command, DataArrayResponse):
                    self.in_doubt = command.data
                self._answers.pop(command.correlation_id)[0]()
            elif isinstance(command, MessageDispatch):
                self._consumers[command.consumer_id].on_dispatch(command)


class Consumer:
    def __init__(self, connection: Connection, info: ConsumerInfo) -> None:
        self.connection = connection
        self.prefetched: deque[Message] = deque()
        self.on_arrival: Callable[[], object] = lambda: None
        self.closed = False
        self.pulling = False
        self.info = info
        self._last_seen = NOTHING_DELIVERED

    @property
    def texts(self) -> list[str | None]:
        """The texts of the messages that have arrived and have not been taken."""
        return [body_text(message) for message in self.prefetched]

    def on_dispatch(self, dispatch: MessageDispatch) -> None:
        self.pulling = False
        if dispatch.message is not None and not self.closed:
            self.prefetched.append(dispatch.message)
        self.on_arrival()

    def take(self) -> Message:
        message = self.prefetched.popleft()
        self._last_seen = message.message_id.broker_sequence
        return message

    def acknowledge(self, message: Message, on_confirmed: Answer = _ignore, transaction_id=None) -> None:
        ack = self._ack(INDIVIDUAL_ACK, message)
        ack.transaction_id = transaction_id
        self.connection.request(ack, on_confirmed)

    def poison(self, message: Message) -> None:
        self.connection.request(self._ack(POISON_ACK, message))

    def mark_delivered(self, message: Message) -> None:
        self.connection.write(self._ack(DELIVERED_ACK, message))

    def pull(self, timeout_ms: int = 0) -> None:
        self.pulling = True
        self.connection.write(MessagePull(self.info.consumer_id, self.info.destination, timeout_ms))

    def close(self) -> None:
        self.closed = True
        self.connection.request(RemoveInfo(self.info.consumer_id, self._last_seen))

    def _ack(self, kind: int, message: Message) -> MessageAck:
        return MessageAck(self.info.consumer_id, message.destination, kind, message.message_id, message.message_id)
