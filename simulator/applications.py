"""Applications that send and consume in the ways that real ones do, and report what they see to the ledger."""

from collections.abc import Callable
from functools import partial

from mypy_extensions import mypyc_attr

from simulator.clients import Connection, Consumer
from simulator.ledger import Draft, Ledger, Sent, Transaction
from simulator.node import Node
from waystation.model.message import Message

HABITS = ("steady", "slow", "pulling", "reopening", "batching")
STAFF = "staff"
"""The user that applications log in as, unless they test the access rules."""
PASSWORD = "secret"
POISON_FOR = "poisonFor"
"""The property that names the audience which cannot handle a message the first time."""


def log_in(node: Node, user: str = STAFF, client_id: str = "") -> Connection:
    return Connection(node, client_id, user, PASSWORD)


def post(
    connection: Connection, ledger: Ledger, draft: Draft, transaction: Transaction | None = None, **fields
) -> Sent:
    """Sends a message, and records it and its answer. Nothing is sent twice, so any duplicate is a broker's."""
    number = len(ledger.sent) + 1
    text = f"{draft.destination}#{number}"
    producer = text if any(draft.due_ms) else connection.id
    sent = ledger.sent[text] = Sent(text, draft, producer, number, connection.world.now_ms, transaction)
    if transaction is not None:
        transaction.sends.append(sent)

    def on_confirmed() -> None:
        if transaction is None:
            sent.confirmed_ms = connection.world.now_ms
            ledger.accept(sent)

    def on_refusal() -> None:
        sent.refused = True

    fields = {"persistent": draft.persistent, **draft.fields, **fields}
    connection.send(draft.destination, sent.body, on_confirmed, on_refusal, **fields)
    return sent


class Sender:
    """Sends to one broker, and connects again when it has to. It sends nothing while the broker is down."""

    def __init__(self, node: Node, ledger: Ledger, user: str = STAFF) -> None:
        self._node = node
        self._ledger = ledger
        self._user = user
        self._connection: Connection | None = None

    def send(self, draft: Draft) -> Sent | None:
        if self._connection is None or self._connection.lost:
            if not self._node.listening:
                return None
            self._connection = log_in(self._node, self._user)
        return post(self._connection, self._ledger, draft)


@mypyc_attr(allow_interpreted_subclasses=True)
class Worker:
    """Consumes on one broker until it is dismissed, and comes back whenever it loses its connection.

    `inspect` sees each message that it takes. The other keywords are those of ConsumerInfo.
    """

    def __init__(
        self,
        node: Node,
        ledger: Ledger,
        audience: str,
        destination: str,
        habit: str = "steady",
        inspect: Callable[[Message], None] = lambda message: None,
        **options,
    ) -> None:
        if destination.startswith("topic:"):
            ledger.subscribers.add(audience)
        self._inspect = inspect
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
        elif self.node.listening:
            if consumer is not None:
                consumer.connection.vanish()
            self._open(self._log_in())
        self._world.after(500, self._attend)

    def _log_in(self) -> Connection:
        return log_in(self.node, STAFF, self._audience if "subscription_name" in self._options else "")

    def _open(self, connection: Connection) -> None:
        prefetch = {"pulling": 0, "slow": 1, "batching": 4}.get(self._habit, 10)
        self._consumer = connection.consume(self._destination, prefetch=prefetch, **self._options)
        self._consumer.on_arrival = self._work
        self._batch = []
        self._work()

    def _work(self) -> None:
        consumer = self._consumer
        if consumer is None or self._busy or self._dismissed or consumer.connection.lost:
            return
        if not consumer.prefetched:
            if self._habit == "pulling" and not consumer.pulling:
                consumer.pull(2000)
            return
        message = consumer.take()
        self._ledger.see(self._audience, message, self._world.now_ms)
        self._inspect(message)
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
            receipts = self._ledger.of(self._audience, message)
            if message.properties().get(POISON_FOR) == self._audience and not receipts.poisoned:
                receipts.poisoned = True
                consumer.poison(message)
            else:
                self._ledger.settle(self._audience, message)
                consumer.acknowledge(message, partial(self._ledger.acknowledge, self._audience, message))
