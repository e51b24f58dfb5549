"""One OpenWire client's connection.

It is anonymous until its `ConnectionInfo`, then serves producers, consumers and transactions until a `RemoveInfo` for
the connection or the end of the socket. JMS sessions need no state: an id says which one it belongs to. A `failover:`
client replays what it had, so a repeated command is harmless. A refusal answers the request that caused it; only a
broken frame ends the connection.
"""

import logging
from collections.abc import Callable
from typing import Final

from waystation.core.clients.client import Client
from waystation.core.clients.consumer import Consumer
from waystation.model.errors import InvalidClientIdError, PeerError, RefusedError, SecurityError
from waystation.model.ids import ConnectionId, ConsumerId, MessageId, ProducerId, SessionId
from waystation.model.infos import (
    ADD_DESTINATION,
    BrokerInfo,
    ConnectionInfo,
    ConsumerInfo,
    DestinationInfo,
    ProducerInfo,
    RemoveInfo,
    RemoveSubscriptionInfo,
)
from waystation.model.message import Message
from waystation.model.structure import Command, Failure, Structure
from waystation.protocols.listener import COMMANDS_BEFORE_LOGIN, FRAME_BYTES_BEFORE_LOGIN, Listener
from waystation.protocols.openwire import claims
from waystation.protocols.openwire.cluster import Cluster
from waystation.protocols.openwire.delivery import OpenWireDelivery
from waystation.protocols.openwire.in_hand import note_messages_in_hand
from waystation.protocols.openwire.sends import OpenWireSends, write_refusal
from waystation.protocols.session import SendHandler, Session
from waystation.runtime.clock import Timer
from waystation.runtime.log_fields import about
from waystation.wire.openwire import commands
from waystation.wire.openwire.channel import Channel, Handler
from waystation.wire.openwire.commands import (
    ConnectionControl,
    ConnectionFailure,
    ConsumerControl,
    ControlCommand,
    DataArrayResponse,
    FlushCommand,
    IntegerResponse,
    MessageAck,
    MessagePull,
    Response,
    SessionInfo,
    ShutdownInfo,
    TransactionInfo,
)

log: Final = logging.getLogger("waystation.openwire")

_XA_OK: Final = 0
_XA_READ_ONLY: Final = 3
_REFUSED_LOGIN_LINGER_MS: Final = 2000
"""A refused login's socket stays open for this long, or the Java client reports its loss instead of the refusal."""


class OpenWireConnection(Handler):
    """`offer_to_bridges` sees each command before the login, and returns whether a bridge has taken the channel."""

    def __init__(
        self,
        listener: Listener,
        cluster: Cluster,
        channel: Channel,
        offer_to_bridges: Callable[[Channel, Structure], bool],
    ) -> None:
        self._listener = listener
        self._session = Session(listener, channel, log)
        self._cluster = cluster
        self._channel = channel
        self._offer_to_bridges = offer_to_bridges
        self._dispatcher = OpenWireDelivery(channel)
        self._client: Client | None = None
        self._sends = SendHandler()
        """Replaced at the login."""
        self._acknowledger: Consumer | None = None
        """The last consumer that acknowledged, and so most likely the next."""
        self._anonymous_commands = 0
        self._linger = Timer(channel.turn.clock, lambda: channel.close("its login was refused"))
        channel.handler = self

    def on_open(self) -> None:
        listener, channel = self._listener, self._channel
        guarded = listener.broker_settings().plugins.authentication is not None
        channel.frames.max_frame_bytes = min(channel.format.max_frame_bytes, FRAME_BYTES_BEFORE_LOGIN)
        channel.write(BrokerInfo(listener.identity.id, "" if guarded else listener.url, name=listener.identity.name))
        self._session.expect_login(guarded)

    def on_room(self) -> None:
        self._session.on_room()

    def on_bad_opening(self, error: PeerError) -> None:
        log.warning(
            "refused the connection from %s: %s",
            self._channel.transport.peer,
            error,
            extra=about(address=self._channel.transport.peer),
        )

    def on_peer_error(self, error: PeerError) -> None:
        self._channel.write(ConnectionFailure(Failure("java.io.IOException", str(error))))
        self._session.note_peer_error(error)

    def on_closed(self, reason: str) -> None:
        self._linger.release()
        self._cluster.forget(self._channel)
        self._session.note_lost(reason)
        if self._client is not None and not self._client.closed:
            note_messages_in_hand(self._session, self._client)
        self._session.close()

    def on_command(self, command: Structure) -> None:
        client = self._client
        if client is None and self._offer_to_bridges(self._channel, command):
            self._session.expect_login(False)
            return
        if not isinstance(command, Command):
            raise PeerError(f"a {type(command).__name__} is not a command")
        try:
            if client is None or client.closed:
                self._before_login(command)
            elif isinstance(command, Message):
                self._send(client, command)
            elif isinstance(command, MessageAck):
                self._acknowledge(client, command)
                self._respond(command)
            else:
                self._serve(client, command)
        except RefusedError as error:
            self._refuse(command, error)

    def _respond(self, command: Command, response: Response | None = None) -> None:
        if command.response_required:
            self._session.confirm()
            self._channel.write(Response(command.command_id) if response is None else response)

    def _refuse(self, command: Command, error: RefusedError) -> None:
        if isinstance(command, Message) and self._client is not None:
            self._session.refuse_send(command, self._sends, None, error)
            return
        destination = command.destination if isinstance(command, (ConsumerInfo, ProducerInfo)) else None
        self._session.note_refusal(f"a {type(command).__name__}", error, destination=destination)
        write_refusal(self._channel, command, error)
        if isinstance(command, ConnectionInfo) and isinstance(error, SecurityError | InvalidClientIdError):
            self._channel.stall()
            self._linger.set(_REFUSED_LOGIN_LINGER_MS)

    def _answer(self, command: Command, refusal: RefusedError | None, response: Response | None = None) -> None:
        if refusal is None:
            self._respond(command, response)
        else:
            self._refuse(command, refusal)

    def _before_login(self, command: Command) -> None:
        if self._client is None:
            self._anonymous_commands += 1
            if self._anonymous_commands > COMMANDS_BEFORE_LOGIN:
                raise PeerError(f"it sent more than {COMMANDS_BEFORE_LOGIN} commands without logging in")
        if isinstance(command, ConnectionInfo):
            self._log_in(command)
            return
        if isinstance(command, ShutdownInfo):
            self._channel.close("it said goodbye")
        elif not isinstance(command, ConnectionControl | RemoveInfo | MessageAck):
            raise RefusedError(f"A {type(command).__name__} needs a connection that is logged in")
        self._respond(command)

    def _log_in(self, info: ConnectionInfo) -> None:
        claims.check_connection(self._listener, info)
        self._session.log_in(info.user, info.password, lambda refusal: self._answer(info, refusal or self._open(info)))

    def _open(self, info: ConnectionInfo) -> RefusedError | None:
        channel = self._channel
        try:
            client = self._client = self._session.open(info, self._listener.settings.allow_link_stealing)
        except RefusedError as error:
            return error
        self._sends = OpenWireSends(self._session, client, channel)
        channel.frames.max_frame_bytes = channel.format.max_frame_bytes
        if channel.format.version < 6:  # these cannot say whether they use `failover:`
            client.resends = True
        if info.manageable:
            self._cluster.greet(channel, info.fault_tolerant, info.failover_reconnect)
        return None

    def _send(self, client: Client, message: Message) -> None:
        message.size_as_sent = message.size()
        claims.check_message(client, message)
        message.excess_bytes = max(self._channel.frames.command_bytes() - message.size_as_sent, 0)
        self._session.send(message, self._sends)

    # Acknowledgements.

    def _acknowledge(self, client: Client, ack: MessageAck) -> None:
        consumer = self._acknowledger
        if consumer is None or consumer.closed or consumer.info.consumer_id is not ack.consumer_id:
            consumer = self._acknowledger = client.consumers.get(ack.consumer_id)
        last, kind = ack.last, ack.ack_type
        if consumer is None or last is None:
            if ack.transaction_id is not None and kind in (commands.STANDARD_ACK, commands.INDIVIDUAL_ACK):
                why = f"it acknowledged {last} for a consumer that is closed"
                self._session.set_rollback_only(ack.transaction_id, why)
            return
        # ActiveMQ checks the count only where messages can come back, so elsewhere clients need not get it right.
        count = ack.count if consumer.topic_subscription is None or consumer.info.subscription_name else 0
        if kind in (commands.STANDARD_ACK, commands.INDIVIDUAL_ACK):
            # ActiveMQ ignores the count in a transaction too, but after a failover the client's order may not be ours.
            counted = ack.transaction_id is None or client.info.failover_reconnect
            first = ack.first if kind == commands.STANDARD_ACK else last
            self._session.acknowledge(consumer, first, last, ack.transaction_id, count if counted else 0)
        elif kind == commands.DELIVERED_ACK:
            consumer.mark_delivered(last, _is_alone(ack))
        elif kind == commands.POISON_ACK:
            cause = "" if ack.poison_cause is None else str(ack.poison_cause)
            consumer.poison(_first_of(ack), last, cause, count)
        elif kind == commands.EXPIRED_ACK:
            consumer.expire(_first_of(ack), last)
        elif kind == commands.RETRY_ACK:
            consumer.retry_later(last, max(int(ack.count), 0))
        elif kind == commands.UNSEEN_ACK:
            consumer.give_back(last, False)

    # Everything else.

    def _serve(self, client: Client, command: Command) -> None:
        if isinstance(command, TransactionInfo):
            self._transact(command)
            return
        claims.check_command(client, command)
        if isinstance(command, ConsumerInfo):
            self._add_consumer(command)
            return
        if isinstance(command, MessagePull | ConsumerControl):
            self._steer_consumer(client, command)
        elif isinstance(command, ProducerInfo):
            client.add_producer(command)
        elif isinstance(command, SessionInfo):
            self._session.report_jms_session(command.session_id, True)
        elif isinstance(command, RemoveInfo):
            self._remove(client, command)
        elif isinstance(command, DestinationInfo) and command.operation == ADD_DESTINATION:
            client.add_destination(command.destination)
        elif isinstance(command, DestinationInfo):
            client.remove_destination(command.destination)
        elif isinstance(command, RemoveSubscriptionInfo):
            client.unsubscribe(command.subscription_name)
        elif isinstance(command, ShutdownInfo):
            self._session.close()
            self._channel.close("it said goodbye")
        elif isinstance(command, ConnectionInfo) and command.connection_id != client.info.connection_id:
            raise RefusedError("A socket carries one connection")
        elif type(command) is Response:
            return  # a `failover:` client replays its own note of an unanswered commit (FailoverTransport's Tracked)
        elif not isinstance(command, ConnectionInfo | ConnectionControl | FlushCommand | ControlCommand):
            raise PeerError(f"a client may not send a {type(command).__name__}")
        self._respond(command)

    def _add_consumer(self, info: ConsumerInfo) -> None:
        asked = info.prefetch
        consumer = self._session.subscribe(info, self._dispatcher)
        if info.prefetch != asked:
            self._channel.write(ConsumerControl(info.consumer_id, info.destination, info.prefetch))
        if info.destination.is_advisory:
            consumer.run()  # the Java client must know the temporary destinations before it goes on
            self._respond(info)
        else:
            self._respond(info)
            consumer.run()  # a replayed acknowledgement may be next

    def _steer_consumer(self, client: Client, command: MessagePull | ConsumerControl) -> None:
        consumer = client.consumers.get(command.consumer_id)
        if consumer is None:
            return
        if isinstance(command, MessagePull):
            consumer.pull(command.timeout_ms)
        else:
            consumer.set_prefetch(command.prefetch)

    def _remove(self, client: Client, command: RemoveInfo) -> None:
        target, last_delivered = command.object_id, command.last_delivered
        if isinstance(target, ConsumerId):
            if target in client.consumers:
                self._session.unsubscribe(client.consumers[target], last_delivered)
        elif isinstance(target, ProducerId):
            client.remove_producer(target)
        elif isinstance(target, SessionId):
            consumers = [each for key, each in client.consumers.items() if key.session == target.value]
            client.remove_consumers(consumers, last_delivered)
            for producer_id in [key for key in client.producers if key.session == target.value]:
                client.remove_producer(producer_id)
            self._session.report_jms_session(target, False)
        elif isinstance(target, ConnectionId):
            self._session.leave(last_delivered)

    def _transact(self, command: TransactionInfo) -> None:
        session, transaction_id, step = self._session, command.transaction_id, command.operation
        if step == commands.RECOVER:
            self._respond(command, DataArrayResponse(command.command_id, tuple(session.in_doubt())))
        elif transaction_id is None:
            raise RefusedError("A TransactionInfo needs a transaction id")
        elif step == commands.BEGIN:
            session.begin(transaction_id)
            self._respond(command)
        elif step == commands.END:
            session.end_work(transaction_id, lambda refusal: self._answer(command, refusal))
        elif step == commands.PREPARE:
            session.prepare(transaction_id, lambda refusal, has_work: self._vote(command, refusal, has_work))
        elif step in (commands.COMMIT_ONE_PHASE, commands.COMMIT_TWO_PHASE):
            one_phase = step == commands.COMMIT_ONE_PHASE
            session.commit(transaction_id, lambda refusal: self._answer(command, refusal), one_phase)
        elif step in (commands.ROLLBACK, commands.FORGET):
            session.roll_back(transaction_id, lambda refusal: self._answer(command, refusal))
        else:
            raise RefusedError(f"There is no transaction operation {step}")

    def _vote(self, command: TransactionInfo, refusal: RefusedError | None, has_work: bool) -> None:
        self._answer(command, refusal, IntegerResponse(command.command_id, _XA_OK if has_work else _XA_READ_ONLY))


def _is_alone(ack: MessageAck) -> bool:
    """True for an ack of one message. The Java client leaves `first` out then, as it does for "from the oldest"."""
    return ack.first is None and ack.count == 1


def _first_of(ack: MessageAck) -> MessageId | None:
    return ack.last if _is_alone(ack) else ack.first
