"""What MQTT remembers of a client: its topic filters, and the packet ids that are in flight each way.

A persistent session keeps both as records in the store. They are written in the batch that adds or removes the messages
they speak of, and a QoS 2 step is not sent before that batch is durable. So after a crash, the broker has either taken
a step wholly or not told the client of it.
"""

import struct
from collections import OrderedDict
from typing import Final

from mypy_extensions import i64

from waystation.core.broker import Broker
from waystation.core.consumer import Consumer
from waystation.model.clock import Alarm
from waystation.model.errors import StoreError
from waystation.model.ids import MessageId
from waystation.model.properties import decode_map, encode_map
from waystation.model.turn import Job, Outlet
from waystation.wire.mqtt.packets import MAX_PACKET_ID

MAX_IN_FLIGHT: Final = 1000
"""Messages of QoS 1 and 2 that one client has been sent and has not finished with."""

_FILTERS_KEY: Final = b"mqtt/filters/"
_FLIGHTS_KEY: Final = b"mqtt/flights/"
_FORMAT: Final = b"\x01"
_FLIGHT: Final = struct.Struct(">HBiq")
"""Packet id, state, and the stored queue and number of the message."""

# The states of a packet id. The first two equal the QoS.
AWAITS_PUBACK: Final = 1
AWAITS_PUBREC: Final = 2
AWAITS_PUBCOMP: Final = 3
_AWAITS_PUBREL: Final = 4


class Filter:
    def __init__(self, qos: int, durable_name: str | None) -> None:
        self.qos = qos
        self.durable_name = durable_name


class Flight:
    """A message on its way to the client."""

    def __init__(self, packet_id: int, state: int, store_id: int, number: int) -> None:
        self.packet_id = packet_id
        self.state = state
        self.store_id = store_id
        self.number = number
        self.held: tuple[Consumer, MessageId] | None = None
        """None until this connection has sent it, and again once the client has it."""


class Session(Job):
    def __init__(self, broker: Broker, outlet: Outlet, client_id: str, persistent: bool) -> None:
        self.persistent = persistent
        self.present = False
        self.filters: dict[str, Filter] = {}
        self.received: set[int] = set()
        """QoS 2 messages from the client that have been published, and not yet released."""
        self.flights: dict[int, Flight] = {}
        self._broker = broker
        self._outlet = outlet
        self._client_id = client_id
        self._to_resend: dict[int, Flight] = {}
        """From an earlier connection, by number."""
        self._last_id = 0
        self._filters_changed = False
        self._flights_changed = False
        self._must_sync = False

    def open(self) -> None:
        """Takes up what is stored, or for a clean session discards it."""
        stored = _load_filters(self._broker, self._client_id)
        if not self.persistent:
            if stored is not None:
                _discard(self._broker, self._client_id, stored)
                self._outlet.hold(self._broker.turn.written_batch)
        elif stored is None:
            self.note_filters()
        else:
            self.present, self.filters = True, stored
            self._load_flights()

    def _load_flights(self) -> None:
        record = _load(self._broker, _FLIGHTS_KEY, self._client_id)
        for packet_id, state, store_id, number in _FLIGHT.iter_unpack(record or b""):
            if state == _AWAITS_PUBREL:
                self.received.add(packet_id)
                continue
            flight = Flight(packet_id, state, store_id, number)
            if state != AWAITS_PUBCOMP and self._broker.find_entry(store_id, number) is not None:
                self._to_resend[number] = flight
            elif state == AWAITS_PUBACK:
                continue
            else:
                flight.state = AWAITS_PUBCOMP  # even if the message is gone, the client may be keeping its id
            self.flights[packet_id] = flight
            self._last_id = packet_id

    def has_room(self) -> bool:
        return len(self.flights) - len(self._to_resend) < MAX_IN_FLIGHT and len(self.flights) < MAX_PACKET_ID

    def resume_flight(self, number: int) -> Flight | None:
        return self._to_resend.pop(number, None)

    def begin_flight(self, qos: int, store_id: int, number: int) -> Flight:
        packet_id = self._last_id % MAX_PACKET_ID + 1
        while packet_id in self.flights:
            packet_id = packet_id % MAX_PACKET_ID + 1
        self._last_id = packet_id
        flight = self.flights[packet_id] = Flight(packet_id, qos, store_id, number)
        self.note_flights(qos == 2)
        return flight

    def advance(self, packet_id: i64, state: int) -> None:
        """The client has answered a packet id that should be in this state."""
        flight = self.flights.get(packet_id)
        if flight is None or flight.state != state:
            return
        if flight.held is not None:
            consumer, message_id = flight.held
            flight.held = None
            consumer.acknowledge(message_id, message_id)
        elif self._to_resend.pop(flight.number, None) is not None:  # it answers an earlier connection's packet
            entry = self._broker.find_entry(flight.store_id, flight.number)
            if entry is not None:
                entry.queue.remove(entry)
        if state == AWAITS_PUBREC:
            flight.state = AWAITS_PUBCOMP
        else:
            del self.flights[packet_id]
        self.note_flights(state == AWAITS_PUBREC)

    def note_filters(self) -> None:
        if self.persistent:
            self._filters_changed = self._must_sync = True
            self._broker.turn.soon(self)

    def note_flights(self, must_sync: bool) -> None:
        if self.persistent:
            self._flights_changed = True
            self._must_sync = self._must_sync or must_sync
            self._broker.turn.soon(self)

    def run(self) -> None:
        """Writes what has changed, once in a turn."""
        if self._filters_changed:
            _save_filters(self._broker, self._client_id, self.filters)
        if self._flights_changed:
            self._save_flights()
        if self._must_sync:
            self._outlet.hold(self._broker.turn.written_batch)
        self._filters_changed = self._flights_changed = self._must_sync = False

    def _save_flights(self) -> None:
        rows = [_FLIGHT.pack(each.packet_id, each.state, each.store_id, each.number) for each in self.flights.values()]
        rows += [_FLIGHT.pack(packet_id, _AWAITS_PUBREL, 0, 0) for packet_id in self.received]
        key = _key(_FLIGHTS_KEY, self._client_id)
        if rows:
            self._broker.storage.put(key, _FORMAT + b"".join(rows), False)
        else:
            self._broker.storage.delete(key)


class Absences:
    """Applies `offlineDurableSubscriberTimeout` to the sessions that have no durable subscription to end with."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._since_ms: OrderedDict[str, int] = OrderedDict()
        self._alarm = Alarm(broker.clock, self._end_overdue)
        if broker.settings.offline_durable_subscriber_timeout_ms is not None:
            for name in broker.storage.records(_FILTERS_KEY):
                self.note(name.decode("utf-8", "surrogatepass"), True)

    def note(self, client_id: str, away: bool) -> None:
        broker = self._broker
        self._since_ms.pop(client_id, None)
        timeout_ms = broker.settings.offline_durable_subscriber_timeout_ms
        if away and timeout_ms is not None and _key(_FILTERS_KEY, client_id) in broker.storage.store.records():
            self._since_ms[client_id] = int(broker.clock.ticks_ms)
            self._alarm.set(timeout_ms)

    def _end_overdue(self) -> None:
        broker = self._broker
        timeout_ms = broker.settings.offline_durable_subscriber_timeout_ms
        while self._since_ms and timeout_ms is not None:
            client_id, since_ms = next(iter(self._since_ms.items()))
            left_ms = since_ms + timeout_ms - int(broker.clock.ticks_ms)
            if left_ms > 0:
                self._alarm.set(left_ms)
                return
            del self._since_ms[client_id]
            filters = _load_filters(broker, client_id) or {}
            if not any((client_id, each.durable_name) in broker.subscriptions.durable for each in filters.values()):
                _discard(broker, client_id, {})


def note_durable_removed(broker: Broker, client_id: str, name: str) -> None:
    """A session ends with the last of its durable subscriptions, if an operator or a timeout has removed that."""
    stored = _load_filters(broker, client_id) or {}
    kept = {text: each for text, each in stored.items() if each.durable_name != name}
    if len(kept) == len(stored):
        return
    if any(each.durable_name is not None for each in kept.values()):
        _save_filters(broker, client_id, kept)
    else:
        _discard(broker, client_id, {})


def _key(prefix: bytes, client_id: str) -> bytes:
    return prefix + client_id.encode("utf-8", "surrogatepass")


def _discard(broker: Broker, client_id: str, filters: dict[str, Filter]) -> None:
    for prefix in (_FILTERS_KEY, _FLIGHTS_KEY):
        broker.storage.delete(_key(prefix, client_id))
    for each in filters.values():
        if each.durable_name is not None and (client_id, each.durable_name) in broker.subscriptions.durable:
            broker.subscriptions.remove_durable(client_id, each.durable_name)


def _load(broker: Broker, prefix: bytes, client_id: str) -> bytes | None:
    record = broker.storage.store.records().get(_key(prefix, client_id))
    if record is not None and not record.startswith(_FORMAT):
        raise StoreError(f"The MQTT session of {client_id!r} was stored by a newer version of Waystation")
    return None if record is None else record[1:]


def _load_filters(broker: Broker, client_id: str) -> dict[str, Filter] | None:
    record = _load(broker, _FILTERS_KEY, client_id)
    if record is None:
        return None
    return {text: Filter(int(str(terms)[0]), str(terms)[1:] or None) for text, terms in decode_map(record).items()}


def _save_filters(broker: Broker, client_id: str, filters: dict[str, Filter]) -> None:
    terms = {text: f"{each.qos}{each.durable_name or ''}" for text, each in filters.items()}
    broker.storage.put(_key(_FILTERS_KEY, client_id), _FORMAT + encode_map(terms), False)
