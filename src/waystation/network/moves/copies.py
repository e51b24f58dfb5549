"""This broker's copies of durable subscriptions: making them, holding their new messages back, and ending them."""

import logging
from typing import Final

from waystation.core.current_settings import CurrentSettings
from waystation.core.destinations.queue_registry import QueueRegistry
from waystation.core.destinations.subscriptions import HELD_FOR, Subscriptions
from waystation.core.destinations.topic import TopicSubscription
from waystation.core.identity import Identity
from waystation.core.intake.audit import Audit
from waystation.core.queues.queue import Queue
from waystation.core.queues.records import DURABLE, QueueRecord
from waystation.core.queues.storage import Storage
from waystation.model.properties import decode_map, encode_map
from waystation.network.diagnostics.queries import Answers
from waystation.network.moves import fields
from waystation.network.moves.copy import CARRIED, Copy
from waystation.network.moves.description import Description
from waystation.network.moves.gate import MAX_PRODUCERS
from waystation.network.moves.latecomers import ENTRY, Latecomers
from waystation.network.routing.local_demand import LocalDemand
from waystation.runtime.clock import Timer
from waystation.runtime.log_fields import about
from waystation.runtime.long_work import LongWork, Steps

log: Final = logging.getLogger("waystation.network")

HOLD_MS: Final = 5000
"""New messages stop waiting for a backlog when its broker has been silent for this long."""
MAX_AUDIT_CHUNKS: Final = 131_072
MAX_REMEMBERED: Final = 100_000
"""How many subscriptions that have left a broker remembers, and how many that were ended while a broker was away."""

_LINEAGE_KEY: Final = b"moves/lineage/"
_ENDED_KEY: Final = b"moves/ended/"
_AUDIT_KEY: Final = b"moves/seen/"
_CHECK_MS: Final = 250


class Copies:
    def __init__(
        self,
        identity: Identity,
        current: CurrentSettings,
        storage: Storage,
        queues: QueueRegistry,
        subscriptions: Subscriptions,
    ) -> None:
        self._identity = identity
        self._current = current
        self._storage = storage
        self._clock = storage.turn.clock
        self._queues = queues
        self._subscriptions = subscriptions
        self._audit = Audit(storage, _AUDIT_KEY, MAX_AUDIT_CHUNKS)
        self.latecomers = Latecomers(storage, queues)
        self._demand: LocalDemand | None = None
        self.by_queue: dict[Queue, Copy] = {}
        self.by_name: dict[str, list[Copy]] = {}
        self.ended = {key.decode(): decode_map(value) for key, value in storage.records(_ENDED_KEY).items()}
        """By name, the descriptions of subscriptions that were ended here while other copies might exist."""
        self._lineages = {key.decode(): None for key in storage.records(_LINEAGE_KEY)}
        self.last_stamp = 0
        self._holding: dict[Copy, None] = {}
        self._auditing: set[Copy] = set()
        self._work = LongWork(storage.turn)
        self._check = Timer(self._clock, lambda: self._work.add(self._release_overdue()))
        for subscription in [*subscriptions.durable.values(), *subscriptions.left]:
            self.add(subscription)
        for queue in queues.with_role(DURABLE):
            if HELD_FOR in queue.record.details:
                self._restore_held(queue)

    def use(self, demand: LocalDemand) -> None:
        """Called at the first link. A copy that has left goes on drawing its topic, until nothing is on its way."""
        self._demand = demand
        for subscription in self._subscriptions.left:
            demand.on_durable(subscription, True)

    def tell(self, copy: Copy) -> dict[str, object]:
        return copy.tell(self._current.settings.network_wide_client_ids)

    def find(self, name: str, stamp: int) -> Copy | None:
        return next((each for each in self.by_name.get(name, []) if each.stamp == stamp), None)

    def next_stamp(self, above: int = 0) -> int:
        self.last_stamp = max(int(self._clock.now_ms), self.last_stamp + 1, above + 1)
        return self.last_stamp

    def stamps(self, above: int = 0) -> dict[str, object]:
        """The details that date a new copy. Its stamp may be ahead of the clock."""
        return {"stamp": self.next_stamp(above), "made_ms": int(self._clock.now_ms)}

    def add(self, subscription: TopicSubscription) -> Copy:
        copy = self.by_queue.get(subscription.queue)
        if copy is None:
            copy = self.by_queue[subscription.queue] = Copy(subscription, self._audit, self.latecomers.takes)
            self.by_name.setdefault(copy.name, []).append(copy)
            self.last_stamp = max(self.last_stamp, copy.stamp)
            if "audits" in copy.details:
                self._auditing.add(copy)
                copy.gate()
        copy.become(subscription)
        return copy

    def drop(self, copy: Copy) -> None:
        """Called when its queue has been deleted."""
        del self.by_queue[copy.queue]
        self.by_name[copy.name].remove(copy)
        if not self.by_name[copy.name]:
            del self.by_name[copy.name]
        self._end_hold(copy)
        for queue in list(copy.gate().latecomers.values()) if copy.holds() else []:
            self.latecomers.remove(queue)
        self.set_audit(copy, False)

    def set_audit(self, copy: Copy, audits: bool) -> None:
        copy.note("audits", audits)
        if audits:
            self._auditing.add(copy)
        elif copy in self._auditing:
            self._auditing.remove(copy)
            self._work.add(self._clear_audit())
            if not self._auditing:
                self.latecomers.clocks.clear()

    def note_round(self, answers: Answers, asked_ticks_ms: int) -> None:
        if self._auditing:
            self.latecomers.note_round(answers, asked_ticks_ms)

    def settle(self, copy: Copy) -> None:
        """Called when the whole network has no other copy."""
        copy.note("seeks", False)
        copy.gate().note_checked()
        self.set_audit(copy, False)
        self._forget_lineage(copy.name)

    def _clear_audit(self) -> Steps:
        while not self._auditing and self._audit.forget_oldest():
            yield

    # A subscription's lineage outlasts it on each broker that it has left, so that a client that starts again there
    # gets it back, as it would if the subscription had stayed.

    def lineage_of(self, name: str) -> list[str]:
        return fields.texts(decode_map(self._storage.store.records().get(_LINEAGE_KEY + name.encode())), "lineage")

    def give_lineage(self, copy: Copy) -> None:
        if not fields.texts(copy.details, "lineage"):
            copy.add_proofs("lineage", [fields.short(self._identity.unique_id())])
            copy.queue.save()

    def _keep_lineage(self, copy: Copy) -> None:
        if not self._current.settings.network_wide_client_ids:
            self._lineages[copy.name] = None
            self._storage.put(_LINEAGE_KEY + copy.name.encode(), encode_map({"lineage": copy.details["lineage"]}))
            if len(self._lineages) > MAX_REMEMBERED:
                self._forget_lineage(next(iter(self._lineages)))

    def _forget_lineage(self, name: str) -> None:
        self._lineages.pop(name, None)
        self._storage.delete(_LINEAGE_KEY + name.encode())

    def note_ended(self, told: dict[str, object]) -> None:
        if len(self.ended) >= MAX_REMEMBERED:
            self.forget_ended(next(iter(self.ended)))
        name = fields.text(told, "name")
        kept = {key: told[key] for key in ("name", "wide", *CARRIED) if key in told}
        self.ended[name] = {**kept, "stamp": self.next_stamp(), "used_ms": int(self._clock.now_ms)}
        value = encode_map(self.ended[name])
        if self._storage.admits_record(len(value)):
            self._storage.put(_ENDED_KEY + name.encode(), value)

    def forget_ended(self, name: str) -> None:
        del self.ended[name]
        self._storage.delete(_ENDED_KEY + name.encode())

    # Coming and going.

    def leave(self, copy: Copy) -> None:
        log.info(
            "%s moves to %r, with %d messages",
            copy,
            copy.subscription.moved_to,
            copy.queue.size,
            extra=about(copy.queue.destination, peer=copy.subscription.moved_to),
        )
        old = copy.subscription
        self._set_aside(copy)
        self._keep_lineage(copy)
        self._subscriptions.report_removed(old)

    def _set_aside(self, copy: Copy) -> None:
        self.give_lineage(copy)
        copy.become(self._subscriptions.set_aside(copy.subscription))
        if self._demand is not None:
            self._demand.on_durable(copy.subscription, True)

    def renew(self, copy: Copy, above: int) -> Copy:
        """Replaces a copy by one that is newer than all others. Its consumer reads the new one, and notices nothing."""
        old, consumer = copy.subscription, copy.consumer()
        self.give_lineage(copy)
        kept = ("client_id", "subscription", "selector", "no_local", "offline_since_ms", *CARRIED)
        details = {key: copy.details[key] for key in kept if key in copy.details}
        self._set_aside(copy)
        new = self.make(QueueRecord(DURABLE, copy.queue.destination, details), above)
        new.opened_ticks_ms = copy.opened_ticks_ms
        if consumer is not None:
            for each in list(consumer.subscriptions):
                each.queue.unsubscribe(each, [])
            old.consumer = None
            consumer.topic_subscription = new.subscription
            self._subscriptions.join(new.subscription, consumer, old.ignored_connection)
        self._subscriptions.report_removed(old)
        return new

    def make(self, record: QueueRecord, above: int) -> Copy:
        """Makes a copy that older ones are to hand over to."""
        record.details.update({**self.stamps(above), "seeks": True, "audits": True})
        copy = self.add(self._subscriptions.make_durable(record))
        self.hold(copy)
        return copy

    def make_stand_in(self, record: QueueRecord, above: int, moved_to: str) -> Copy:
        """Makes a copy that takes the place of a drained broker's old one, and so has left from the start."""
        record.details.update({"stamp": above + 1, "made_ms": int(self._clock.now_ms), "audits": True})
        copy = self.add(self._subscriptions.make_durable(record))
        copy.subscription.moved_to = moved_to
        self.leave(copy)
        return copy

    def come_back(self, copy: Copy) -> None:
        """Makes a copy that has left the subscription again, since the newer ones are gone with their stores."""
        left = copy.subscription
        copy.gate().shut = False
        self._subscriptions.take_back(left)
        if self._demand is not None:
            self._demand.on_durable(left, False)

    def remove(self, copy: Copy) -> None:
        if copy.has_left():
            self._subscriptions.remove_left(copy.subscription)
            if self._demand is not None:
                self._demand.on_durable(copy.subscription, False)
            self.drop(copy)
        else:
            self._subscriptions.remove_durable(
                copy.queue.record.text("client_id"), copy.queue.record.text("subscription")
            )

    # New messages wait for the backlog.

    def hold(self, copy: Copy) -> None:
        self._hold_in(copy, self._queues.new_stored(copy.gate().side_record({})))

    def _restore_held(self, queue: Queue) -> None:
        owner = self._queues.stored.get(queue.record.number(HELD_FOR))
        if owner is None or owner not in self.by_queue:
            queue.delete()
        elif ENTRY in queue.record.details:
            self.latecomers.add(self.by_queue[owner].gate(), queue)
        else:
            self._hold_in(self.by_queue[owner], queue)

    def _hold_in(self, copy: Copy, queue: Queue) -> None:
        copy.gate().held = queue
        copy.waits_until_ms = int(self._clock.ticks_ms) + HOLD_MS
        self._holding[copy] = None
        self._check.set(_CHECK_MS)

    def expect(self, copy: Copy, older: Description, header: dict[str, object]) -> None:
        """Notes that an older copy is handing over to this one."""
        if copy.add_proofs("lineage", older.lineage):
            copy.queue.save()
        copy.note("seeks", True)
        self.set_audit(copy, True)
        had_before = copy.gate().had_before
        for key, sequence in fields.part(header, "newest").items():
            if isinstance(sequence, int) and len(had_before) < MAX_PRODUCERS:
                had_before[key] = max(sequence, had_before.get(key, 0))
        if header.get("last"):
            self.release(copy)
        else:
            self.keep_waiting(copy)

    def keep_waiting(self, copy: Copy) -> None:
        if copy.waits_until_ms:
            copy.waits_until_ms = int(self._clock.ticks_ms) + HOLD_MS

    def release(self, copy: Copy) -> None:
        copy.waits_until_ms = 0
        if copy in self._holding and not copy.is_releasing:
            copy.is_releasing = True
            LongWork(self._storage.turn).add(self._release(copy))

    def _release(self, copy: Copy) -> Steps:
        held = copy.gate().held
        assert held is not None
        yield from copy.gate().take_all(
            held, lambda: self._check.set(0), lambda ref, _: copy.gate().doubts_until_ms > 0
        )
        copy.is_releasing = False
        if not held.size:
            self._end_hold(copy)

    def _end_hold(self, copy: Copy) -> None:
        if copy in self._holding:
            del self._holding[copy]
            gate = copy.gate()
            held, gate.held = gate.held, None
            assert held is not None
            held.delete()

    def _release_overdue(self) -> Steps:
        for copy in list(self._holding):
            if copy.waits_until_ms <= self._clock.ticks_ms:
                self.release(copy)
            yield
        if self._holding:
            self._check.set(_CHECK_MS)
