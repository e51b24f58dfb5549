"""One broker's copy of a durable subscription, and what its queue's record says of moves."""

from typing import Final

from waystation.core.clients.consumer import Consumer
from waystation.core.destinations.subscriptions import LEFT
from waystation.core.destinations.topic import RETRY_DUE, TopicSubscription
from waystation.core.features.job_audience import JOB_DUE
from waystation.core.intake.audit import Audit
from waystation.core.queues.message_ref import READY
from waystation.network.moves import fields
from waystation.network.moves.gate import Judge, MoveGate
from waystation.runtime.long_work import Steps

MAX_PROOFS: Final = 8
"""How many of its `failover:` connections, and of the marks of its lineage, a subscription remembers."""

CARRIED: Final[tuple[str, ...]] = ("used_ms", "connections", "lineage", "user", "groups")
"""The details of a record that a description has too."""

_RETRY_MARGIN_MS: Final = 5000


def name_of(client_id: str, subscription: str) -> str:
    return fields.short(f"{len(client_id)}:{client_id}{subscription}")


class Copy:
    def __init__(self, subscription: TopicSubscription, audit: Audit, judge: Judge) -> None:
        self.subscription = subscription
        self.queue = subscription.queue
        self.details = self.queue.record.details
        self.name = name_of(self.queue.record.text("client_id"), self.queue.record.text("subscription"))
        self._audit = audit
        self._judge = judge
        self._gate: MoveGate | None = None
        self.opened_ticks_ms = 0
        self.waits_until_ms = 0
        """While it holds its topic's messages back: when it gives up waiting for the backlog, or 0 once it has."""
        self.is_releasing = False
        self.heir = ("", 0)
        """In a drain: the peer whose copy stays for the scheduled messages, and until when."""

    def __str__(self) -> str:
        record = self.queue.record
        return f"durable subscription {record.text('subscription')!r} of {record.text('client_id')!r}"

    @property
    def stamp(self) -> int:
        """Orders the copies of a subscription. It never changes, and messages move only to a higher one."""
        return self.queue.record.number("stamp")

    @property
    def job_due_ms(self) -> int:
        return self.queue.record.number(JOB_DUE)

    @property
    def selector(self) -> str:
        return self.queue.record.text("selector")

    def has_left(self) -> bool:
        """Whether it has handed its place to a newer copy, and only passes messages on."""
        return LEFT in self.details

    def seeks(self) -> bool:
        """Whether there may be other copies that it has still to find, or to hear the last of."""
        return "seeks" in self.details

    def consumer(self) -> Consumer | None:
        consumer = self.subscription.consumer
        return consumer if isinstance(consumer, Consumer) else None

    def gate(self) -> MoveGate:
        if self._gate is None:
            made_ms = self.queue.record.number("made_ms") or self.stamp
            self._gate = self.subscription.gate = MoveGate(self.subscription, self._audit, made_ms, self._judge)
            self._gate.audits = "audits" in self.details
        return self._gate

    def holds(self) -> bool:
        return self._gate is not None and (self._gate.held is not None or len(self._gate.latecomers) > 0)

    def is_empty(self) -> bool:
        """Whether it has no message, and expects none back from the scheduler."""
        awaits_retry = self.queue.clock.now_ms < self.queue.record.number(RETRY_DUE) + _RETRY_MARGIN_MS
        return not (self.queue.size or self.holds() or awaits_retry)

    def awaits_job(self) -> bool:
        """Whether a scheduled message is still to come that no other broker would give it."""
        return self.queue.clock.now_ms < self.job_due_ms + _RETRY_MARGIN_MS

    def needs_stand_in(self, peer: str) -> bool:
        """Whether it would miss a scheduled message if this peer were given the jobs now."""
        return self.has_left() and self.awaits_job() and (self.heir[0] != peer or self.heir[1] < self.job_due_ms)

    def may_move(self, wide: bool) -> bool:
        return wide or bool(fields.texts(self.details, "connections") or fields.texts(self.details, "lineage"))

    def become(self, subscription: TopicSubscription) -> None:
        """Follows its queue to another subscription."""
        self.subscription, subscription.gate = subscription, self._gate
        if self._gate is not None:
            self._gate.subscription = subscription

    def note(self, flag: str, value: bool) -> None:
        if value == (flag in self.details):
            return
        if value:
            self.details[flag] = True
        else:
            del self.details[flag]
        if flag == "audits":
            self.gate().audits = value
        self.queue.save()

    def add_proofs(self, kind: str, proofs: list[str]) -> bool:
        """Returns whether any was new. The first is kept for good, since the oldest copies know it."""
        known = fields.texts(self.details, kind)
        added = [each for each in proofs if each not in known]
        if added:
            self.details[kind] = (known + added)[:1] + (known + added)[1:][1 - MAX_PROOFS :]
        return len(added) > 0

    def demand(self) -> dict[str, object]:
        """What it draws from the network, as a question names it."""
        return {"topic": str(self.queue.destination), "selector": fields.short(self.selector)}

    def pause(self) -> None:
        self.gate().pauses += 1
        self.queue.hold_dispatch()

    def resume(self) -> None:
        self.gate().pauses -= 1
        self.queue.resume_dispatch()

    def flag_backlog(self) -> Steps:
        for ref in self.queue.backlog.walk():
            ref.maybe_seen = ref.maybe_seen or ref.state == READY
            yield

    def terms(self) -> str:
        return fields.short(f"{self.queue.destination}\n{self.details.get('no_local')}\n{self.selector}")

    def tell(self, wide: bool) -> dict[str, object]:
        """The fields of its `Description`."""
        told = {key: self.details[key] for key in ("served_ms", *CARRIED) if key in self.details}
        told.update({"name": self.name, "stamp": self.stamp, "terms": self.terms(), "wide": wide})
        consumer = self.consumer()
        if consumer is not None:
            told["open_ms"] = 1 + int(self.queue.clock.ticks_ms) - self.opened_ticks_ms
            told["connection"] = fields.short(consumer.client.info.connection_id.value)
        return told
