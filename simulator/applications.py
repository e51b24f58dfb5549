"""Applications that send and consume in the ways that real ones do, and report what they see to the ledger."""

import itertools
from functools import partial

from simulator.clients import Connection, Consumer
from simulator.ledger import Ledger, Sent
from simulator.node import Node
from waystation.model.body import body_text
from waystation.model.message import Message

HABITS = ("steady", "slow", "pulling", "reopening", "batching")


class Sender:
    """It never sends anything twice, so every duplicate is the brokers' doing."""

    def __init__(self, node: Node, ledger: Ledger) -> None:
        self._node = node
        self._ledger = ledger
        self._connection: Connection | None = None
        self._numbers = itertools.count(1)

    def send(self, destination: str, owed_to: tuple[str, ...], persistent: bool = True, **fields) -> None:
        if self._connection is None or self._connection.lost:
            if self._node.host not in self._node.world.listeners:
                return
            self._connection = Connection(self._node)
        number = next(self._numbers)
        text = f"{self._node.name}#{number}"
        sent = Sent(text, destination, self._connection.id, number, persistent, self._node.world.now_ms, owed_to)
        self._ledger.sent[text] = sent
        self._connection.send(
            destination, text, lambda: setattr(sent, "confirmed", True), persistent=persistent, **fields
        )


class Worker:
    """Consumes on one broker until it is dismissed, and comes back whenever it loses its connection."""

    def __init__(
        self, node: Node, ledger: Ledger, audience: str, destination: str, habit: str = "steady", **options
    ) -> None:
        self.node = node
        self._world = node.world
        self._ledger = ledger
        self._audience = audience
        self._destination = destination
        self._habit = habit
        self._options = options
        self._dismissed = False
        self._consumer: Consumer | None = None
        self._busy = False
        self._batch: list[Message] = []
        self._attend()

    def dismiss(self, abruptly: bool = False) -> None:
        self._dismissed = True
        if self._consumer is not None and not abruptly:
            self._consumer.close()
        if self._consumer is not None:
            self._consumer.connection.vanish()

    def _attend(self) -> None:
        if self._dismissed:
            return
        consumer = self._consumer
        if consumer is not None and not (consumer.connection.lost or consumer.connection.refusals):
            self._settle_batch(consumer)
        elif self.node.host in self._world.listeners:
            if consumer is not None:
                consumer.connection.vanish()
            self._open(Connection(self.node, self._audience if "subscription_name" in self._options else ""))
        self._world.after(500, self._attend)

    def _open(self, connection: Connection) -> None:
        prefetch = {"pulling": 0, "slow": 1, "batching": 4}.get(self._habit, 10)
        self._consumer = connection.consume(self._destination, prefetch=prefetch, **self._options)
        self._consumer.on_arrival = self._work
        self._batch = []
        self._work()

    def _work(self) -> None:
        consumer = self._consumer
        if self._busy or self._dismissed or consumer.connection.lost:
            return
        if not consumer.prefetched:
            if self._habit == "pulling" and not consumer.pulling:
                consumer.pull(2000)
            return
        message = consumer.take()
        self._ledger.see(self._audience, body_text(message), message.redelivery_counter > 0)
        self._busy = True
        self._world.after(
            self._world.chance.randint(0, 200 if self._habit == "slow" else 5), lambda: self._done(consumer, message)
        )

    def _done(self, consumer: Consumer, message: Message) -> None:
        self._busy = False
        if consumer is self._consumer and not self._dismissed:
            self._batch.append(message)
            if self._habit == "batching":
                consumer.mark_delivered(message)
            if self._habit != "batching" or len(self._batch) >= 10:
                self._settle_batch(consumer)
            if self._habit == "reopening":
                consumer.close()
                self._open(consumer.connection)
        self._work()

    def _settle_batch(self, consumer: Consumer) -> None:
        batch, self._batch = self._batch, []
        for message in batch:
            consumer.acknowledge(message, partial(self._ledger.acknowledge, self._audience, body_text(message)))
