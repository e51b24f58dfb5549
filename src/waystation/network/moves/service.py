"""What the rest of the broker sees of moves: the parcels that links bring, clients' requests, and a drain."""

from collections.abc import Callable
from typing import Final

from waystation.core.clients.observer import Observer
from waystation.core.current_settings import CurrentSettings
from waystation.core.destinations.elsewhere import Elsewhere
from waystation.core.destinations.queue_registry import QueueRegistry
from waystation.core.destinations.registry import check_name
from waystation.core.destinations.subscriptions import Subscriptions
from waystation.core.destinations.topic import TopicSubscription
from waystation.core.features.job_audience import JOB_DUE
from waystation.core.identity import Identity
from waystation.core.intake.access import DURABLE as SUBSCRIBE
from waystation.core.intake.access import READ, WRITE, Access
from waystation.core.queues.records import DURABLE, QueueRecord
from waystation.core.queues.storage import Storage
from waystation.model.destination import parse_destination
from waystation.model.errors import PeerError, RefusedError
from waystation.model.infos import ConnectionInfo
from waystation.model.message import Message
from waystation.model.properties import decode_map, encode_map
from waystation.model.selector import parse_selector
from waystation.model.settings.access import User
from waystation.network.bridges.links import Links
from waystation.network.bridges.registry import Bridges
from waystation.network.diagnostics.queries import NetworkQueries
from waystation.network.forwarding.durable_backlogs import DurableBacklogs
from waystation.network.forwarding.inbound import Inbound
from waystation.network.forwarding.link import Link
from waystation.network.moves import fields
from waystation.network.moves.copies import Copies
from waystation.network.moves.copy import CARRIED, Copy, name_of
from waystation.network.moves.description import Description
from waystation.network.moves.flush import FlushAnswers
from waystation.network.moves.moves import Moves, RouteNews
from waystation.network.moves.post import Post, carries_parcels
from waystation.network.moves.reunions import Reunions
from waystation.network.moves.sessions import SessionMoves, may_have
from waystation.network.native.parcel import ADOPTION, BACKLOG, Parcel
from waystation.network.routing.local_demand import LocalDemand
from waystation.network.routing.route_table import RouteTable
from waystation.runtime.long_work import LongWork, Steps

_OLDER: Final = "an ActiveMQ, or speaks version 1 of the native dialect"
_UNPROVEN: Final = (
    "it follows only its own failover: connection, or its client id under networkWideClientIds, and only to a user"
    f" who may read it. Or the other broker is {_OLDER}"
)


class MoveService(Elsewhere):
    def __init__(
        self,
        identity: Identity,
        current: CurrentSettings,
        storage: Storage,
        access: Access,
        queues: QueueRegistry,
        subscriptions: Subscriptions,
        table: RouteTable,
        backlogs: DurableBacklogs,
        inbound: Inbound,
        bridges: Bridges,
        links: Links,
        queries: NetworkQueries,
    ) -> None:
        own_id = self._own_id = identity.id.value
        turn = storage.turn
        self._current = current
        self._storage = storage
        self._subscriptions = subscriptions
        self._inbound = inbound
        self._bridges = bridges
        copies = self._copies = Copies(identity, current, storage, queues, subscriptions)
        post = self._post = Post(identity.id, turn, table, links.up)
        flushes = FlushAnswers(own_id, storage, table, bridges, backlogs, post)
        self._moves = Moves(identity, turn, current, access, copies, bridges, post, flushes, queries)
        self._session_moves = SessionMoves(own_id, turn, current, queries, subscriptions)
        subscriptions.elsewhere = self
        table.watchers.append(RouteNews(own_id, self._moves))
        reunions = Reunions(storage, links.up, queries, self._moves.look_again)
        links.on_peers += [self._moves.on_peers, reunions.on_peers]
        bridges.on_given_up = reunions.on_forgotten
        self._work = LongWork(storage.turn)
        self._is_handing_over = False
        self._refusals: dict[str, str] = {}

    def start(self, observers: list[Observer]) -> None:
        observers.append(self._moves)
        self._moves.start()

    def use(self, demand: LocalDemand) -> None:
        self._copies.use(demand)

    # Clients.

    def unsubscribe(self, info: ConnectionInfo, user: User, name: str) -> bool:
        return self._moves.unsubscribe(info, user, name)

    def fetch_session(self, client_id: str, user: User, discards: bool, done: Callable[[], None]) -> bool:
        return bool(self._bridges.all) and self._session_moves.fetch(client_id, user, discards, done)

    # Operators.

    def hand_over(self, peer: str, has_jobs: bool = False) -> None:
        """Asks a neighbour to take over all whose clients are away. Call it again until nothing is `remaining`."""
        self._moves.is_retiring, self._moves.has_jobs = True, has_jobs
        link = self._post.link_with(peer)
        if link is not None and link.sending and not self._is_handing_over:
            self._is_handing_over = True
            self._work.add(self._offer_all(link))

    def is_ready_for_jobs(self, peer: str) -> bool:
        """Whether the peer has a copy of each subscription that a scheduled message may be for."""
        return not (
            self._subscriptions.durable or any(each.needs_stand_in(peer) for each in self._copies.by_queue.values())
        )

    def stop_handing_over(self) -> None:
        """What a peer has already taken over stays with it."""
        self._moves.is_retiring = False
        self._refusals.clear()
        for copy in self._copies.by_queue.values():
            copy.heir = ("", 0)

    def remaining(self) -> list[str]:
        """A line for each subscription and session that is still here."""
        lines = [f"the MQTT session of {client_id!r}" for client_id in self._subscriptions.sessions.client_ids()]
        for copy in self._copies.by_queue.values():
            why = self._obstacle(copy) or self._refusals.get(copy.name, "")
            why = "its consumer is connected" if copy.consumer() is not None else why
            lines.append(f"{copy}: {why}" if why else str(copy))
        return lines

    def obstacles(self) -> list[tuple[TopicSubscription, str]]:
        """The subscriptions whose subscribers are, or may be, on another broker, each with why it is still here."""
        bridges = self._bridges.all.values()
        older = [each.peer_name for each in bridges if each.link is not None and not carries_parcels(each.link)]
        found: list[tuple[TopicSubscription, str]] = []
        for copy in self._copies.by_queue.values():
            why = self._obstacle(copy)
            may_move = copy.may_move(self._current.settings.network_wide_client_ids)
            if older and may_move and copy.queue.size and copy.consumer() is None and not why:
                why = f"its subscriber is away, and it could not follow to {older[0]!r}: that is {_OLDER}"
            if why:
                found.append((copy.subscription, why))
        return found

    def _obstacle(self, copy: Copy) -> str:
        departure = self._moves.departures.get(copy)
        if departure is None:
            return _UNPROVEN if copy.subscription.moved_to else ""
        if departure.obstacle or not copy.has_left() or copy.queue.size:
            return departure.obstacle
        if not departure.newer:
            return "the broker that it has moved to is away"
        if departure.flush.is_done() and not (departure.flush.is_replaced() or copy.gate().shut):
            return "it passes on the messages of brokers from which its new broker is out of reach"
        if copy.awaits_job() and not self._moves.is_retiring:
            return "it passes on a scheduled message when that is due"
        if copy.awaits_job() and copy.name in self._refusals:
            return self._refusals[copy.name]
        if departure.flush.older_broker:
            return (
                f"it passes on what {departure.flush.older_broker[:200]!r} may still have for it. That runs an older"
                " release, which cannot tell: upgrade it, or take it out of the network"
            )
        return "it passes on what other brokers may still have for it, until all of them have answered"

    def _offer_all(self, link: Link) -> Steps:
        """Sessions go first, since a session ends with its last subscription."""
        client_ids = self._subscriptions.sessions.client_ids()
        for client_id in client_ids:
            session = self._subscriptions.sessions.describe(client_id)
            if session is not None:
                self._offer(link, {"client_id": client_id, "session": session})
            yield
        with_session = set(client_ids)
        for copy in list(self._copies.by_queue.values()):
            stays = copy.consumer() is not None or copy.queue.record.text("client_id") in with_session
            if not copy.queue.deleted and (copy.needs_stand_in(link.peer) or not (stays or copy.has_left())):
                if link.link_filter.follows_demand(copy.queue.destination) and link.allows(
                    READ, copy.queue.destination
                ):
                    self._copies.give_lineage(copy)
                    self._offer(link, self._adoption(copy))
                else:
                    self._refusals[copy.name] = f"the link to {link.peer_name!r} does not carry its topic"
            yield
        self._is_handing_over = False

    def _adoption(self, copy: Copy) -> dict[str, object]:
        offer = {key: copy.details[key] for key in ("client_id", "subscription", "selector", "no_local")}
        if copy.has_left():
            offer.update({JOB_DUE: copy.job_due_ms, "moved_to": copy.subscription.moved_to})
        return {**offer, "topic": str(copy.queue.destination), "from": self._copies.tell(copy)}

    def _offer(self, link: Link, offer: dict[str, object]) -> None:
        if not link.channel.closed:
            self._post.send(link, Parcel(ADOPTION, link.peer, body=encode_map(offer)))

    # Links.

    def hear(self, link: Link, parcel: Parcel) -> None:
        self._post.hear(link, parcel, self._deliver)

    def _deliver(self, link: Link, parcel: Parcel) -> None:
        body = decode_map(parcel.body)
        if parcel.kind == BACKLOG:
            self._post.answer(parcel, self._take_backlog(link, parcel, body))
        elif parcel.kind == ADOPTION and "session" in body:
            client_id, session = fields.text(body, "client_id"), fields.part(body, "session")
            if may_have(link, session) and self._subscriptions.sessions.adopt(client_id, session):
                self._post.answer(parcel, {"client_id": client_id, "session": {"version": session.get("version")}})
        elif parcel.kind == ADOPTION:
            older = Description(link.peer, fields.part(body, "from"))
            try:
                self._adopt(link, body, older)
                if JOB_DUE in body:
                    receipt = {"name": older.name, "stamp": older.stamp, "broker": self._own_id}
                    self._post.answer(parcel, {**receipt, JOB_DUE: fields.number(body, JOB_DUE)})
            except RefusedError as error:
                self._post.answer(parcel, {"name": older.name, "refused_adoption": str(error)[:1000]})
        else:
            self._on_receipt(body)

    def _on_receipt(self, receipt: dict[str, object]) -> None:
        name = fields.text(receipt, "name")
        copy = self._copies.find(name, fields.number(receipt, "stamp"))
        if "session" in receipt and self._moves.is_retiring:
            self._subscriptions.sessions.forget(fields.text(receipt, "client_id"), fields.part(receipt, "session"))
        elif "refused_adoption" in receipt and name in self._copies.by_name:
            self._refusals[name] = fields.text(receipt, "refused_adoption")
        elif copy is not None and JOB_DUE in receipt:
            copy.heir = fields.text(receipt, "broker"), fields.number(receipt, JOB_DUE)
        elif copy is not None and copy in self._moves.departures:
            self._moves.departures[copy].on_receipt(receipt)

    def _take_backlog(self, link: Link, parcel: Parcel, header: dict[str, object]) -> dict[str, object]:
        older = Description(parcel.path[0].value, fields.part(header, "from"))
        receipt = {"name": older.name, "stamp": older.stamp, "serial": header.get("serial")}
        copy = self._copies.find(older.name, fields.number(header, "to"))
        if copy is None or copy.queue.destination != parcel.destination or copy.terms() != older.terms:
            return {**receipt, "unknown": True, "to": header.get("to"), "broker": self._own_id}
        self._copies.expect(copy, older, {})
        for taken, message in enumerate(parcel.messages):
            message.broker_path, message.cluster = parcel.path, ()
            refusal = self._take(link, copy, message)
            if refusal is not None:
                return {**receipt, "taken": taken, "refusal": refusal[:1000]}
        self._copies.expect(copy, older, header)
        self._moves.reminders.later(copy.name)
        return {**receipt, "taken": len(parcel.messages), "last": header.get("last")}

    def _take(self, link: Link, copy: Copy, message: Message) -> str | None:
        if not copy.queue.destination.matches(message.destination):
            raise PeerError(f"a parcel has a message of {str(message.destination)[:200]!r}, which is not its topic")
        refusal = self._inbound.check(link, message) or copy.queue.no_space_reason(message)
        is_local = copy.subscription.ignored_connection == message.message_id.producer.connection
        if refusal is None and not is_local and copy.gate().is_new(message):
            copy.gate().enqueue(message)
        return refusal

    def _adopt(self, link: Link, offer: dict[str, object], older: Description) -> None:
        client_id, name = fields.text(offer, "client_id"), fields.text(offer, "subscription")
        topic, selector = parse_destination(fields.text(offer, "topic")), fields.text(offer, "selector")
        check_name(topic)
        if any(each.is_queue for each in topic.parts()) or older.name != name_of(client_id, name):
            raise PeerError("an offer of a durable subscription is malformed")
        if not (link.allows(WRITE, topic) and link.allows(SUBSCRIBE, topic)):
            raise RefusedError(f"the link's user may not write to and subscribe to {topic} on the peer")
        if self._current.settings.reject_durable_consumers:
            raise RefusedError("the peer has rejectDurableConsumers")
        known, due_ms = self._subscriptions.durable.get((client_id, name)), fields.number(offer, JOB_DUE)
        alike = self._alike(older) if due_ms else []
        for copy in alike:
            self._moves.stay_for_job(copy, due_ms)
        if alike:
            return
        if known is not None:
            self._adopt_into(self._copies.by_queue[known.queue], older)
            return
        if not self._storage.admits_record(len(client_id) + len(name) + len(selector) + len(topic.raw)):
            raise RefusedError("the peer's disk is full")
        if selector:
            parse_selector(selector)
        details = {key: older.told[key] for key in CARRIED if key in older.told}
        details.update({"client_id": client_id, "subscription": name, "selector": selector})
        details["no_local"] = offer.get("no_local") is True
        record = QueueRecord(DURABLE, topic, details)
        if due_ms:
            stand_in = self._copies.make_stand_in(record, older.stamp, fields.text(offer, "moved_to"))
            self._moves.stay_for_job(stand_in, due_ms)
        else:
            self._moves.ask(self._copies.make(record, older.stamp).name, True)

    def _alike(self, other: Description) -> list[Copy]:
        """This broker's copies of the same subscription."""
        named = [each for each in self._copies.by_name.get(other.name, []) if each.terms() == other.terms]
        return [each for each in named if Description(self._own_id, self._copies.tell(each)).is_related(other)]

    def _adopt_into(self, copy: Copy, older: Description) -> None:
        own = Description(self._own_id, self._copies.tell(copy))
        if not own.is_related(older):
            raise RefusedError("the peer has another subscription with that client id and name")
        if own.terms == older.terms and not own.is_newer(older) and copy.consumer() is None:
            copy.details["used_ms"] = max(own.used_ms, older.used_ms)
            self._moves.renew(copy, older.stamp)
        self._moves.ask(copy.name)
