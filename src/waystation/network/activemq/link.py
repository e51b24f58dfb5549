"""A link with a real ActiveMQ, opened by either side.

The end that sends messages acts as a client of the other: it logs in, makes one producer, and subscribes to consumer
advisories. On a duplex link both ends do. There is no handover, so what a lost link leaves unconfirmed is sent again.
"""

from __future__ import annotations

from typing import Final

from waystation.core.clients.consumer import count_redelivery
from waystation.core.features.advisories import Advisories
from waystation.core.features.retained import Retained
from waystation.core.identity import Identity
from waystation.core.intake.access import Access
from waystation.core.queues.message_ref import IN_STORE, MessageRef
from waystation.core.queues.queue import release_all
from waystation.core.queues.storage import Storage
from waystation.model.destination import ADVISORY_PREFIX, TOPIC, DestinationName
from waystation.model.errors import DestinationGoneError, PeerError, SecurityError
from waystation.model.ids import ConnectionId, ConsumerId, ProducerId, SessionId
from waystation.model.infos import BrokerInfo, ConnectionInfo, ConsumerInfo, ProducerInfo
from waystation.model.message import Message
from waystation.model.structure import Command, Failure, Structure
from waystation.network.activemq.announcer import Announcer
from waystation.network.activemq.remote_consumers import RemoteConsumers
from waystation.network.activemq.retained import RetroactiveDemand
from waystation.network.activemq.waiting_room import WaitingRoom
from waystation.network.bridges.bridge import Bridge, is_demand_advisory
from waystation.network.bridges.links import Links
from waystation.network.forwarding.handover import forwarded
from waystation.network.forwarding.inbound import Inbound
from waystation.network.forwarding.link import Link
from waystation.network.forwarding.stream import DemandCredit, Stream, wire_bytes
from waystation.network.forwarding.topic_forwarding import TopicForwarding
from waystation.network.routing.connector_text import describe
from waystation.network.routing.link_filter import LinkFilter
from waystation.network.routing.route import Route
from waystation.network.routing.topic_targets import TopicTargets
from waystation.runtime.clock import Timer
from waystation.wire.openwire.channel import Channel
from waystation.wire.openwire.commands import (
    BrokerSubscriptionInfo,
    ConnectionFailure,
    ExceptionResponse,
    MessageAck,
    MessageDispatch,
    Response,
    SessionInfo,
    ShutdownInfo,
)

_DEADLINE_MS: Final = 5000
"""How long the peer has to log in, and to send its last confirmations."""
_VIRTUAL: Final = "VirtualDestination.Consumer."
_ADVISORY_PREFETCH: Final = 1000
_COUNTED_QUEUES: Final = 16
_DRAWN: Final = DemandCredit()


class _Unconfirmed:
    def __init__(self, stream: Stream, ref: MessageRef, persistent: bool) -> None:
        self.stream = stream
        self.ref = ref
        self.persistent = persistent
        self.sent_ms = stream.turn.clock.ticks_ms
        self.through_bytes = stream.link.share.window.sent_bytes


class ActiveMqLink(Link):
    def __init__(
        self,
        channel: Channel,
        peer: str,
        info: BrokerInfo,
        link_filter: LinkFilter,
        opened_here: bool,
        identity: Identity,
        storage: Storage,
        access: Access,
        advisories: Advisories,
        links: Links,
        inbound: Inbound,
        retained: Retained,
        topics: TopicForwarding,
    ) -> None:
        super().__init__(channel, peer, info, link_filter, opened_here, access, inbound.new_origin(peer))
        self.dialect = "ActiveMQ"
        self.shares_subscriptions = False
        self._identity = identity
        self._storage = storage
        self._advisories = advisories
        self._links = links
        self._inbound = inbound
        self._bridge: Bridge | None = None
        connection = identity.unique_id()
        self._producer = ProducerId(connection, 1, 1)
        self._subscriber = ConsumerId(connection, 1, 1)
        self._last_command = 0
        self._unconfirmed: dict[int, _Unconfirmed] = {}
        self._consumers: RemoteConsumers | None = None
        self._announcer: Announcer | None = None
        self._retroactive: RetroactiveDemand | None = RetroactiveDemand(self, retained, topics)
        self._waiting = WaitingRoom(channel, self._take)
        self._early_durables: BrokerSubscriptionInfo | None = None
        self._farewell = ""
        self._arrivals: dict[DestinationName, int] = {}
        self._deadline = Timer(channel.turn.clock, self._hang_up)

    def open(self) -> None:
        if self._links.turns_away(self):
            return
        broker, connector = self._identity, self.link_filter.connector
        # For the way back of a duplex link, ActiveMQ logs in to itself with these.
        login = {"userName": connector.user, "password": connector.password} if connector.duplex else {}
        extra = {name: value for name, value in login.items() if value}
        info = BrokerInfo(broker.id, broker.url, name=broker.name, duplex=connector.duplex, network_connection=True)
        info.network_properties = describe(connector, extra)
        self._request(info)
        self._begin()

    def count_arrivals(self, queue: DestinationName) -> int:
        """How many messages it has brought for a queue since that was first asked. An ActiveMQ cannot be asked."""
        count = self._arrivals[queue] = self._arrivals.pop(queue, 0)
        if len(self._arrivals) > _COUNTED_QUEUES:
            del self._arrivals[next(iter(self._arrivals))]
        return count

    def accept(self) -> None:
        self._deadline.set(_DEADLINE_MS)

    def _begin(self) -> None:
        self._deadline.cancel()
        self.channel.frames.max_frame_bytes = self.channel.format.max_frame_bytes
        bridge = self._bridge = self._links.establish(self)
        if not self.sends or self._retroactive is None:
            return
        connector, connection = self.link_filter.connector, self._producer.connection
        # Unique, since ActiveMQ would refuse the id of a silent link that it has not yet given up.
        client_id = f"{connector.name}_{self._identity.name}_outbound_{connection}"
        self._request(ConnectionInfo(ConnectionId(connection), client_id, connector.password, connector.user))
        self._request(SessionInfo(SessionId(connection, 1)))
        self._request(ProducerInfo(self._producer))
        if not connector.static_bridge:
            self._request(ConsumerInfo(self._subscriber, self._demand_topics(), _ADVISORY_PREFETCH))
        self._links.start_sending(self)
        self._consumers = RemoteConsumers(self, bridge, self._identity, self._storage, self._retroactive)

    def _demand_topics(self) -> DestinationName:
        names = ["Consumer.>"] + (
            ["TempQueue", "TempTopic"] if self.link_filter.connector.bridge_temp_destinations else []
        )
        names += [_VIRTUAL + ">"] if self.link_filter.connector.use_virtual_dest_subs else []
        return DestinationName(TOPIC, ",".join([ADVISORY_PREFIX + name for name in names]))

    def _request(self, command: Command) -> int:
        self._last_command = command.command_id = self._last_command % 0x7FFFFFFF + 1
        self.channel.write(command)
        return self._last_command

    def on_command(self, command: Structure) -> None:
        if self._bridge is None:
            self._log_in(command)
            return
        if isinstance(command, Message):
            self._on_message(command)
            return
        if isinstance(command, Response):
            self._on_response(command)
        elif isinstance(command, MessageDispatch) and command.message is not None:
            self._on_advisory(command.message)
        elif isinstance(command, ConsumerInfo) and self.receives and self._announcer is None and self._retroactive:
            self._announcer = Announcer(self, command, self._identity, self._advisories, self._retroactive)
            self._links.start_advertising(self, True)
        elif isinstance(command, BrokerSubscriptionInfo):
            self._synchronise(command)
        elif isinstance(command, ConnectionFailure):
            self.channel.close(f"it reported {str(command.failure)!r}")
        elif isinstance(command, ShutdownInfo):
            self.settled = not self._unconfirmed
            self.channel.close("it said goodbye")
        self._respond(command)

    def _respond(self, command: Structure) -> None:
        if isinstance(command, Command) and command.response_required and not self.channel.closed:
            self.channel.write(Response(command.command_id))

    def _log_in(self, command: Structure) -> None:
        if isinstance(command, BrokerSubscriptionInfo):
            self._early_durables = command  # it comes before the login, and counts only after it
            self._respond(command)
            return
        if not isinstance(command, ConnectionInfo):
            raise PeerError(f"expected a ConnectionInfo, found a {type(command).__name__}")
        self._deadline.cancel()
        self._links.log_in(self, command.user, command.password, lambda refusal: self._on_login(command, refusal))

    def _on_login(self, command: Structure, refusal: SecurityError | None) -> None:
        if refusal is not None:
            self.channel.write(ConnectionFailure(Failure(refusal.java_class, str(refusal))))
            self.channel.close(str(refusal))
            return
        self._begin()
        durables, self._early_durables = self._early_durables, None
        if durables is not None:
            self._synchronise(durables)
        self._respond(command)

    def _synchronise(self, durables: BrokerSubscriptionInfo) -> None:
        if self._consumers is not None and self.sending:
            self.channel.serve_in_steps(self._consumers.synchronise(durables.subscriptions))

    # Demand.

    def _on_advisory(self, message: Message) -> None:
        if self._consumers is not None and self.sending:
            if message.destination.name.startswith(ADVISORY_PREFIX + _VIRTUAL):
                self._consumers.on_virtual_advisory(message.data_structure)
            else:
                self._consumers.on_advisory(message.data_structure)
        self._request(MessageAck(self._subscriber, message.destination, last=message.message_id))

    def advertise(self, routes: list[Route], begins: bool, ends: bool) -> None:
        assert self._announcer is not None
        self._announcer.announce(routes, ends)

    # Messages in.

    def _on_message(self, message: Message) -> None:
        if is_demand_advisory(message.destination) and message.data_structure is not None:
            self._on_advisory(message)
            return
        if self.peer_id not in message.broker_path[-1:]:
            message.broker_path = (*message.broker_path, self.peer_id)
        message.drop_original()
        message.excess_bytes = max(self.channel.frames.command_bytes() - message.size(), 0)
        message.arrival = 0  # ActiveMQ's clients can write what would pass for the version of a retained message
        refusal = self._inbound.check(self, message) if self.receives else "The link is one-way"
        if refusal is None:
            self._waiting.offer(message)
        else:
            self.channel.write(ExceptionResponse(message.command_id, Failure(SecurityError("").java_class, refusal)))

    def _take(self, message: Message) -> bool:
        """Gives a checked message to the broker and confirms it. Returns False if there is no room."""
        assert self._bridge is not None
        destination = message.destination
        confirmation = Response(message.command_id) if message.response_required else None
        if destination.is_queue:
            is_static = any(each.matches(destination) for each in self.link_filter.static)
            reason = self._inbound.offer_to_queue(self, message, None if is_static else _DRAWN)
        elif self._retroactive is not None and self._retroactive.take_answer(message):
            reason = None
        else:
            targets = TopicTargets()
            targets.brokers[self._identity.id.value], targets.audited = True, True
            reason = self._inbound.offer_to_topic(self, message, targets, False)
        if reason is not None:
            return False
        self._bridge.received += 1
        if destination in self._arrivals:
            self._arrivals[destination] += 1
        if message.persistent:
            self.channel.hold(self.channel.turn.written_batch)
        if confirmation is not None:
            self.channel.write(confirmation)
        return True

    # Messages out.

    def has_room(self, stream: Stream) -> bool:
        """ActiveMQ does not answer for a full destination, whose messages could then keep the window shut.

        So each stream may have one message on its way regardless. The answer shows that all before it has arrived.
        """
        return (not stream.unconfirmed and self.channel.has_room()) or self.share.has_room(stream)

    def transmit(self, stream: Stream, ref: MessageRef, message: Message, replayed: bool) -> None:
        if message.reply_to is not None and self.advertiser is not None:
            self.advertiser.hurry(message.reply_to)
        copy = message.copy()
        copy.producer_id, copy.transaction_id, copy.cluster, copy.response_required = self._producer, None, (), True
        copy.drop_original()
        copy.broker_path = (self._identity.id,) if replayed else (*message.broker_path, self._identity.id)
        self.channel.turn.hold_message(self.channel, message, ref.place == IN_STORE)
        self.share.window.sent_bytes += wire_bytes(ref)
        self._unconfirmed[self._request(copy)] = _Unconfirmed(stream, ref, message.persistent)

    def _on_response(self, response: Response) -> None:
        sent = self._unconfirmed.pop(response.correlation_id, None)
        if sent is None or self._bridge is None:
            return
        stream, ref = sent.stream, sent.ref
        round_trip_ms = self.channel.turn.clock.ticks_ms - sent.sent_ms
        self.share.window.note_arrival(sent.through_bytes, round_trip_ms, round_trip_ms)
        self.share.wake()
        failure = response.failure if isinstance(response, ExceptionResponse) else None
        if failure is None or failure.java_class == DestinationGoneError("").java_class:
            self._bridge.sent += 1
            forwarded(ref)
            stream.confirm()
        else:
            stream.refuse(str(failure))
            release_all([ref])
        if self._farewell and not self._unconfirmed:
            self._hang_up()

    def recall_unconfirmed(self) -> None:
        unconfirmed, self._unconfirmed = self._unconfirmed, {}
        returned = [sent.ref for sent in unconfirmed.values() if sent.persistent]
        for sent in unconfirmed.values():
            if not sent.persistent:
                forwarded(sent.ref)
        count_redelivery(returned)
        release_all(returned)

    # Leaving.

    def on_closed(self, reason: str) -> None:
        self._deadline.release()
        self._waiting.stop()
        self._links.on_closed(self, reason)
        self._announcer = self._consumers = self._retroactive = None  # each of them refers to the link

    def leave(self, reason: str) -> None:
        self._farewell = reason
        self._links.stop_exchange(self)
        self._deadline.set(_DEADLINE_MS)
        if not self._unconfirmed:
            self._hang_up()

    def _hang_up(self) -> None:
        if not self.channel.closed:
            self.settled = not self._unconfirmed
            self._request(ShutdownInfo())
            self.channel.close(self._farewell or f"it did not log in within {_DEADLINE_MS} ms")
