"""One client's session with the broker, under every protocol.

A protocol decodes a request, calls its `Session`, and encodes the outcome. The session logs in, sends, holds a send
that has no room, keeps a commit behind its transaction's held sends, and makes a reply wait for the store.

While sends are held the connection is still read, since the client's own acknowledgements may be what makes room.
Reading stops for a send that the client does not wait for, for a step that later requests must not overtake, and when
`MAX_HELD_BYTES` are waiting.
"""

import logging
from collections import deque
from collections.abc import Callable
from typing import Final

from mypy_extensions import i64

from waystation.core.clients.client import Client
from waystation.core.clients.consumer import Consumer, DeliveryHandler
from waystation.core.clients.flow_control import MAX_HELD_BYTES
from waystation.core.clients.transaction import Transaction
from waystation.core.destinations.topic import TopicSubscription
from waystation.core.intake.access import WRITE
from waystation.model.destination import DestinationName
from waystation.model.errors import NoSpaceError, PeerError, RefusedError, SecurityError
from waystation.model.ids import ConnectionId, LocalTransactionId, MessageId, SessionId, TransactionId
from waystation.model.infos import DELIVERY_UNKNOWN, ConnectionInfo, ConsumerInfo
from waystation.model.message import BARE, Message
from waystation.model.settings.access import User
from waystation.protocols.delivery import ConvertingHandler
from waystation.protocols.listener import LOGIN_DEADLINE_MS, Listener
from waystation.runtime.batching import MOST_BYTES, WELL_STOCKED
from waystation.runtime.clock import Timer
from waystation.runtime.connection import Connection
from waystation.runtime.log_fields import about
from waystation.runtime.log_limiter import LogLimiter
from waystation.runtime.long_work import Steps
from waystation.runtime.turn import PARSED_BYTES_A_STEP

_REFUSALS_LOGGED_A_MINUTE: Final = 10
_LOGGED_NAME_LENGTH: Final = 64

# What these cost a turn's budget, beyond the frame that asks for them.
_CONNECT_STEPS: Final = 10
_SUBSCRIBE_STEPS: Final = 5

Done = Callable[[RefusedError | None], None]
"""Is called with the refusal, or with None after a success."""


class SendHandler:
    """Answers a protocol's sends. `request` is whatever the protocol passed to `Session.send` with the message."""

    def on_sent(self, message: Message, request: object) -> None:
        """Confirms the send. What this writes leaves once the message is durable."""
        raise NotImplementedError

    def on_refused(self, message: Message, request: object, error: RefusedError) -> None:
        """Reports the refusal. It is already logged, and the message's transaction can only roll back."""
        raise NotImplementedError

    def has_credit_for(self, request: object) -> bool:
        """Whether the client was given credit for this send while there was room. See `Session.is_full`."""
        return False

    def on_held(self, message: Message, request: object) -> bool:
        """Called when a send has to wait for room. Returns whether the client will slow down by itself."""
        return message.response_required


class Session:
    """With `multiplexed`, a client's requests are independent, so they are served while one of its commits waits."""

    def __init__(
        self, listener: Listener, connection: Connection, log: logging.Logger, multiplexed: bool = False
    ) -> None:
        broker = listener.broker
        self.listener: Final = listener
        self.connection: Final = connection
        self.user: User | None = None
        """Set by `log_in`."""
        self.client: Client | None = None
        """Set by `open`."""
        self._broker: Final = broker
        self._turn: Final = broker.turn
        self._transactions: Final = broker.transactions
        self._flow_control: Final = broker.flow_control
        self._log: Final = log
        self._multiplexed: Final = multiplexed
        self._refusal_log: Final = LogLimiter(broker.clock, 60_000, _REFUSALS_LOGGED_A_MINUTE)
        self._refused_consumer: tuple[str, DestinationName] | None = None
        """Why `subscribe` last raised, and for which destination, until the protocol notes that refusal."""
        self._login_deadline: Final = Timer(broker.clock, self._miss_login_deadline)
        self._transaction_steps: list[tuple[TransactionId, Callable[[], None]]] = []
        """Each waits for the held sends of its transaction."""
        self._steps: Final[deque[tuple[Callable[[], None], int]]] = deque()
        """Each waits for all held sends, and has a size in bytes."""
        self._stepping = False
        self._waiting_bytes = 0
        self._blocking = 0
        """How many held sends and waiting steps stop the reading."""
        self._stalled = False
        self._end_logged = False
        self._login_name = ""

    # Logging in.

    def expect_login(self, expected: bool = True) -> None:
        """Closes the connection unless `open` succeeds within `LOGIN_DEADLINE_MS`. False lifts the deadline."""
        self._login_deadline.cancel()
        if expected:
            self._login_deadline.set(LOGIN_DEADLINE_MS)

    def log_in(self, name: str, password: str, done: Done) -> None:
        """Sets `user` and calls `done`, perhaps on a later turn. No other request is served until then."""

        def answered(outcome: User | SecurityError) -> None:
            if isinstance(outcome, User):
                self.user = outcome
                done(None)
            else:
                done(outcome)

        self._login_name = name[:_LOGGED_NAME_LENGTH]
        self._broker.logins.authenticate(self.connection, name, password, answered)

    def new_connection_id(self) -> ConnectionId:
        """For a protocol whose clients make no ids of their own."""
        return ConnectionId(self.listener.identity.unique_id())

    def open(self, info: ConnectionInfo, steal: bool) -> Client:
        """Connects the user that has logged in. With `steal`, it replaces that user's holder of the client id."""
        assert self.user is not None
        self._turn.spend(_CONNECT_STEPS, 0)
        connector = self.listener.settings.name
        self.client = self._broker.connections.connect(info, self.user, self.connection, connector, steal)
        self._login_deadline.cancel()
        return self.client

    def rename(self, client_id: str) -> None:
        """Takes a client id after `open`, or raises InvalidClientIdError."""
        self._broker.connections.rename(self._opened(), client_id)

    def _miss_login_deadline(self) -> None:
        self.connection.close(f"it did not log in within {LOGIN_DEADLINE_MS} ms")

    def _opened(self) -> Client:
        assert self.client is not None
        return self.client

    # Replies.

    def confirm(self) -> None:
        """Makes the next reply, and all after it, wait until everything done so far is durable."""
        self._turn.batching.note_waiting()
        self.connection.hold(self._turn.written_batch)

    def note_refusal(
        self,
        what: str,
        error: Exception,
        transaction_id: TransactionId | None = None,
        message: Message | None = None,
        destination: DestinationName | None = None,
    ) -> None:
        """Logs a refused request. The transaction that it belonged to can only roll back."""
        if transaction_id is not None:
            self.set_rollback_only(transaction_id, f"{what} was refused: {error}")
        refused, self._refused_consumer = self._refused_consumer, None
        if refused is not None and refused[0] == str(error):
            destination = refused[1]
        if self._refusal_log.allows():
            self._log.warning(
                "refused %s from %s: %r",
                what,
                self.connection.transport.peer,
                str(error),
                extra=self._about(destination, message),
            )

    def _about(self, destination: DestinationName | None = None, message: Message | None = None) -> dict[str, object]:
        """The fields of a log line. Until a login has succeeded, the user is the name that was given."""
        user = self._login_name if self.user is None else self.user.name
        client_id = "" if self.client is None else self.client.info.client_id
        return about(destination, message, user=user, client_id=client_id, address=self.connection.transport.peer)

    def note_send_window(self, window_bytes: int) -> None:
        """Tells the batching of a producer's window. A small one is used up within a pause."""
        if window_bytes < MOST_BYTES:
            self._turn.batching.note_waiting()

    def note_credit(self, messages: int) -> None:
        """Tells the batching of a consumer's credit. A small one is used up within a pause."""
        if messages < WELL_STOCKED:
            self._turn.batching.note_waiting()

    # Sending.

    def send(self, message: Message, handler: SendHandler, request: object = None) -> None:
        """Calls `handler.on_sent` or `handler.on_refused`: at once, or after `handler.on_held` if there is no room."""
        client = self.client
        assert client is not None
        if message.response_required:
            self.connection.touch()  # so that its answer leaves before the dispatch: the producer is idle until then
        if message.response_required or message.is_in_conversation():
            self._turn.batching.note_waiting()
        else:
            self._turn.batching.note_streaming(message.size())
        try:
            sent = client.send(message) or (handler.has_credit_for(request) and self._overfill(client, message))
        except RefusedError as error:
            self.refuse_send(message, handler, request, error)
            return
        if not sent:
            self._hold(client, message, handler, request)
            return
        if message.response_required:
            self._confirm_send(message)
        handler.on_sent(message, request)

    def is_full(self, destination: DestinationName) -> bool:
        """Whether even an empty message that is not persistent would wait there, with no limit on the wait.

        A protocol then withholds credit, and the sends that earlier credit covers go in past the destination's limit.
        """
        return self._lacks_room(destination, 0)

    def is_refusing(self, destination: DestinationName) -> bool:
        """Whether such a message would be refused at once for lack of room, as under `sendFailIfNoSpace`."""
        return self._lacks_room(destination, None)

    def _lacks_room(self, destination: DestinationName, patience_ms: int | None) -> bool:
        intake, client, probe = self._broker.intake, self._opened(), Message(BARE)
        probe.destination = destination
        plan = intake.plan(client, probe)
        self._turn.spend(1, 0)
        return (
            intake.no_space_reason(probe, plan) is not None
            and intake.room.patience_ms(probe, plan) == patience_ms
            and self._broker.access.allows(client.user, WRITE, destination)
        )

    def _overfill(self, client: Client, message: Message) -> bool:
        intake = self._broker.intake
        if client.held_bytes or not self.is_full(message.destination):
            return False
        plan = intake.plan(client, message)
        if message.persistent and (self._broker.storage.store.full or not intake.room.fits_on_disk(message, plan)):
            return False
        self._flow_control.accept(client, message, plan)
        return True

    def refuse_send(self, message: Message, handler: SendHandler, request: object, error: RefusedError) -> None:
        self.note_refusal("a send", error, message.transaction_id, message)
        handler.on_refused(message, request, error)

    def send_last(self, message: Message) -> None:
        """Sends for a client that has gone, without waiting for room. With a full disk the message is not stored."""
        client = self._opened()
        message.persistent = message.persistent and self._broker.storage.can_store(message)
        if not client.send(message):
            client.accept(message)

    def check_room_for_record(self, size_bytes: int) -> None:
        """Refuses what would add a record of about this size to a full disk."""
        if not self._broker.storage.admits_record(size_bytes):
            raise NoSpaceError("The disk has no room for the session's state")

    def holds_sends(self) -> bool:
        """Whether a send is held, or a step that waited for one has yet to run."""
        return self._opened().held_bytes > 0 or bool(self._steps)

    def after_held_sends(self, step: Callable[[], None], size_bytes: int = 0) -> None:
        """Runs `step` once no send is held, in order. Without `size_bytes`, nothing more is read until then."""
        if not self.holds_sends():
            step()
            return
        self._steps.append((step, size_bytes))
        self._blocking += 0 if size_bytes else 1
        self.count_waiting(size_bytes)

    def count_waiting(self, change_bytes: int) -> None:
        """Counts what a protocol keeps on account of held sends against `MAX_HELD_BYTES`."""
        self._waiting_bytes += change_bytes
        if self._must_stall() and not self._stalled:
            self._stalled = True
            self.connection.stall()

    def _must_stall(self) -> bool:
        return self._blocking > 0 or max(self._opened().held_bytes, self._waiting_bytes) > MAX_HELD_BYTES

    def _confirm_send(self, message: Message) -> None:
        if message.persistent and message.transaction_id is None:
            self.connection.hold(self._turn.written_batch)

    def _hold(self, client: Client, message: Message, handler: SendHandler, request: object) -> None:
        blocks = 0 if handler.on_held(message, request) else 1

        def finish(refusal: RefusedError | None) -> None:
            self._blocking -= blocks
            try:
                if refusal is not None:
                    self.refuse_send(message, handler, request, refusal)
                else:
                    if message.response_required:
                        self._confirm_send(message)
                    handler.on_sent(message, request)
                self._run_steps(client)
            except PeerError as error:
                self.connection.fail(error)

        self._flow_control.hold(client, message, finish)
        self._blocking += blocks
        self.count_waiting(0)

    def _run_steps(self, client: Client) -> None:
        """Runs the steps whose held sends have ended, and reads again if nothing forbids it."""
        steps, self._transaction_steps = self._transaction_steps, []
        for transaction_id, step in steps:
            if not client.closed:
                self._blocking -= 0 if self._multiplexed else 1
                self._after_sends_of(transaction_id, step)
        if self._steps and not (client.held_bytes or self._stepping):
            self._stepping = True
            self.connection.serve_in_steps(self._waiting_steps(client))
        self._read_again()

    def _waiting_steps(self, client: Client) -> Steps:
        while self._steps and not (client.held_bytes or client.closed):
            step, size_bytes = self._steps.popleft()
            self._waiting_bytes -= size_bytes
            self._blocking -= 0 if size_bytes else 1
            step()
            yield
        self._stepping = False
        self._read_again()

    def _read_again(self) -> None:
        if self._stalled and not (self._must_stall() or self.connection.closed):
            self._stalled = False
            self.connection.resume()

    # Transactions. A step that takes `done` waits for the transaction's held sends. Its reply needs `confirm`.

    def begin(self, transaction_id: TransactionId) -> None:
        self._transactions.begin(self._opened(), transaction_id)

    def begin_local(self, number: int) -> LocalTransactionId:
        transaction_id = LocalTransactionId(self._opened().info.connection_id.value, number)
        self.begin(transaction_id)
        return transaction_id

    def end_work(self, transaction_id: TransactionId, done: Done) -> None:
        """XA's `end`, after which another connection may prepare the branch."""
        self._transact(transaction_id, lambda: None, done)

    def prepare(self, transaction_id: TransactionId, done: Callable[[RefusedError | None, bool], None]) -> None:
        """`done` is also told whether the branch has anything to commit."""
        votes: list[bool] = []
        self._transact(
            transaction_id,
            lambda: votes.append(self._transactions.prepare(self._opened(), transaction_id)),
            lambda refusal: done(refusal, any(votes)),
        )

    def commit(self, transaction_id: TransactionId, done: Done, one_phase: bool = True) -> None:
        """A large commit takes many turns. Its reply and the client's next requests wait for the last."""

        def commit() -> None:
            self._transactions.commit(self._opened(), transaction_id, one_phase)
            if self._transactions.await_commit(transaction_id, self.connection.end_long_request):
                self.connection.begin_long_request()

        self._transact(transaction_id, commit, done)

    def roll_back(self, transaction_id: TransactionId, done: Done) -> None:
        self._transact(transaction_id, lambda: self._transactions.rollback(self._opened(), transaction_id, True), done)

    def abandon(self, transaction_id: TransactionId) -> None:
        """Rolls back at once. Its held sends are refused when their turn comes, and a waiting commit is dropped."""
        kept = [each for each in self._transaction_steps if each[0] != transaction_id]
        self._blocking -= 0 if self._multiplexed else len(self._transaction_steps) - len(kept)
        self._transaction_steps = kept
        if not self._opened().closed:
            self._transactions.rollback(self._opened(), transaction_id)

    def discard(self, transaction_id: TransactionId) -> None:
        """Rolls back without waiting for held sends, and in steps if there are none."""
        if self._flow_control.holds_sends_of(self._opened(), transaction_id):
            self.abandon(transaction_id)
        else:
            self._transactions.rollback(self._opened(), transaction_id, True)

    def has_transaction(self, transaction_id: TransactionId) -> bool:
        return transaction_id in self._transactions.all

    def check_open(self, transaction_id: TransactionId) -> None:
        """Refuses a transaction in which this client cannot work."""
        self._transactions.find_open(self._opened(), transaction_id)

    def set_rollback_only(self, transaction_id: TransactionId, why: str) -> None:
        if self.client is not None:
            self._transactions.set_rollback_only(self.client, transaction_id, why)

    def open_transactions(self) -> list[Transaction]:
        return self._transactions.begun_by(self._opened())

    def in_doubt(self) -> list[TransactionId]:
        """The prepared branches that this client may finish."""
        return self._transactions.in_doubt(self._opened())

    def _transact(self, transaction_id: TransactionId, action: Callable[[], None], done: Done) -> None:
        def step() -> None:
            try:
                action()
            except RefusedError as error:
                done(error)
            else:
                done(None)

        self._after_sends_of(transaction_id, step)

    def _after_sends_of(self, transaction_id: TransactionId, step: Callable[[], None]) -> None:
        client = self._opened()
        if self._flow_control.holds_sends_of(client, transaction_id):
            self._transaction_steps.append((transaction_id, step))
            self._blocking += 0 if self._multiplexed else 1
            self.count_waiting(0)
        else:
            step()

    # Consuming.

    def subscribe(self, info: ConsumerInfo, handler: DeliveryHandler, can_pull: bool = True) -> Consumer:
        """A protocol that cannot pull gets a prefetch of 1 where a policy says 0."""
        self._turn.spend(_SUBSCRIBE_STEPS + len(info.selector or "") // PARSED_BYTES_A_STEP, 0)
        try:
            consumer = self._opened().add_consumer(info, handler)
        except RefusedError as error:
            self._refused_consumer = (str(error), info.destination)
            raise
        if consumer.prefetch == 0 and not can_pull:
            consumer.set_prefetch(1)
        return consumer

    def unsubscribe(self, consumer: Consumer, last_delivered: int = DELIVERY_UNKNOWN) -> None:
        """Removes a consumer, unless it is gone already. What it has not settled goes back."""
        client = self._opened()
        if client.consumers.get(consumer.info.consumer_id) is consumer:
            client.remove_consumers([consumer], last_delivered)

    def find_durable(self, name: str) -> TopicSubscription | None:
        return self._broker.subscriptions.durable.get((self._opened().info.client_id, name))

    def acknowledge(
        self,
        consumer: Consumer,
        first: MessageId | None,
        last: MessageId,
        transaction_id: TransactionId | None = None,
        count: i64 = 0,
    ) -> None:
        """Consumes the deliveries from `first`, or the oldest, to `last`: now, or with the transaction's commit."""
        transaction = None if transaction_id is None else self._transactions.find_open(self._opened(), transaction_id)
        consumer.acknowledge(first, last, transaction, count)

    def suspect_oldest(self, consumer: Consumer) -> None:
        """Notes that the client died with this consumer's oldest prefetched message next in line."""
        self._broker.suspects.note_death(self._opened().info.connection_id, next(iter(consumer.prefetched.values())))

    def report_jms_session(self, session_id: SessionId, added: bool) -> None:
        for observer in self._broker.observers:
            observer.on_session(self._opened(), session_id, added)

    def on_room(self) -> None:
        """Called when the connection can take deliveries again."""
        if self.client is not None:
            self.client.on_room()

    # Closing.

    def is_open(self) -> bool:
        return self.client is not None and not self.client.closed

    def note_peer_error(self, error: PeerError) -> None:
        self._log.warning(
            "closing the connection from %s: %r", self.connection.transport.peer, str(error), extra=self._about()
        )
        self._end_logged = True

    def note_lost(self, reason: str) -> None:
        """Logs the end of a connection whose client neither said goodbye nor broke the protocol."""
        if self.is_open() and not self._end_logged:
            self._log.info(
                "%r at %s is gone: %s",
                self._opened().info.client_id,
                self.connection.transport.peer,
                reason,
                extra=self._about(),
            )

    def leave(self, last_delivered: int = DELIVERY_UNKNOWN) -> None:
        """Ends the session at the client's wish. Deliveries that need no acknowledgement count as consumed."""
        client = self._opened()
        for consumer in list(client.consumers.values()):
            if isinstance(consumer.handler, ConvertingHandler):
                consumer.handler.settle()
        client.close(last_delivered, True)

    def close(self) -> None:
        """Rolls back what is open, and gives back what is not settled. The connection's `on_closed` calls this."""
        self._login_deadline.release()
        self._steps.clear()
        self._transaction_steps = []
        if self.client is not None:
            self.client.close()
