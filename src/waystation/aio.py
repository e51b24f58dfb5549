"""The client for asyncio: the API of `waystation.connect`, with `async with`, `await` and `async for`."""

import asyncio
import functools
import ssl
from collections.abc import Callable, Coroutine, Generator
from typing import Any, ParamSpec, Self, Unpack

from waystation.client.connection import ConnectionBase, make_driver
from waystation.client.driver import Driver
from waystation.client.receiving import ConsumerBase, MessageBase
from waystation.client.sending import Body, PipelineBase, SendOptions
from waystation.client.task_driver import TaskDriver
from waystation.client.transaction import TransactionBase
from waystation.client.url import DEFAULT_URL

__all__ = ["Connection", "Consumer", "Message", "Pipeline", "Transaction", "connect"]

_P = ParamSpec("_P")

_MESSAGES_PER_TURN = 100
"""How many messages a consumer that never has to wait may take before other tasks get to run."""


def _awaitable(operation: Callable[_P, None]) -> Callable[_P, Coroutine[Any, Any, None]]:
    @functools.wraps(operation)
    async def call(*arguments: _P.args, **options: _P.kwargs) -> None:
        operation(*arguments, **options)

    return call


class _Opened:
    """What can be awaited, or used in `async with`."""

    async def __aenter__(self) -> Self:
        raise NotImplementedError

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()


class Message(MessageBase):
    """A received message. It stays on the broker until it is acknowledged."""

    __slots__ = ()

    ack = _awaitable(MessageBase._ack)
    reject = _awaitable(MessageBase._reject)
    reply = MessageBase._reply


class Consumer(ConsumerBase, _Opened):
    """Iterates over messages. Awaiting it, or entering it, waits until the broker has accepted it."""

    _taken = 0

    close = ConsumerBase._close

    async def receive(self, timeout: float | None = None) -> Message | None:
        """The next message, or None after `timeout` seconds, which default to the consumer's."""
        self._taken += 1
        if self._taken % _MESSAGES_PER_TURN == 0:
            await asyncio.sleep(0)
        delivery = await self._next(timeout)
        return None if delivery is None else Message(self._driver, delivery)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        message = await self.receive()
        if message is None:
            raise StopAsyncIteration
        return message

    async def __aenter__(self) -> Self:
        await self._subscribed()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Pipeline(PipelineBase):
    """Sends in bulk. Everything is confirmed when the block ends without an error."""

    send = PipelineBase._send
    flush = PipelineBase._flush

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            await self.flush()


class Transaction(TransactionBase):
    """Commits when its block ends, and rolls back if the block raises."""

    send = _awaitable(TransactionBase._send)
    ack = _awaitable(TransactionBase._ack)
    commit = TransactionBase._commit
    rollback = _awaitable(TransactionBase._rollback)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        await self._conclude(failure is None)


class Connection(ConnectionBase, _Opened):
    """What `connect` returns. Awaiting it, or entering it, connects."""

    def __init__(self, driver: Driver, timeout: float | None) -> None:
        super().__init__(driver)
        self._timeout = timeout

    send = ConnectionBase._send
    unsubscribe = ConnectionBase._unsubscribe
    temporary_queue = ConnectionBase._temporary_queue
    close = ConnectionBase._close

    def consume(
        self,
        destination: str,
        *,
        selector: str | None = None,
        timeout: float | None = None,
        prefetch: int | None = None,
        durable: str | None = None,
    ) -> Consumer:
        """Subscribes at once. Iteration ends after `timeout` quiet seconds; `durable` names a durable subscription."""
        return Consumer(self._driver, self._subscribe(destination, selector, prefetch, durable, False), timeout)

    def browse(self, queue: str, *, selector: str | None = None, timeout: float | None = None) -> Consumer:
        """Iterates over the messages of a queue, and leaves them there."""
        return Consumer(self._driver, self._subscribe(queue, selector, None, None, True), timeout)

    async def request(
        self, destination: str, body: Body, *, timeout: float | None = 30, **options: Unpack[SendOptions]
    ) -> Message:
        """Sends a message and returns the reply to it, which needs no ack."""
        return Message(self._driver, await self._request(destination, body, timeout, options))

    def pipeline(self, *, timeout: float | None = None) -> Pipeline:
        return Pipeline(self._driver, timeout)

    def transaction(self, *, timeout: float | None = None) -> Transaction:
        return Transaction(self._driver, timeout)

    async def __aenter__(self) -> Self:
        await self._open(self._timeout)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def connect(
    url: str = DEFAULT_URL,
    *,
    user: str | None = None,
    password: str | None = None,
    client_id: str | None = None,
    ssl_context: ssl.SSLContext | None = None,
    timeout: float | None = None,
) -> Connection:
    """Connects to a `tcp://`, `ssl://` or `failover:` URL, when the result is awaited or entered."""
    return Connection(make_driver(TaskDriver, url, user, password, client_id, ssl_context), timeout)
