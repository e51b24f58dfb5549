"""A broker that has its process to itself: the event loop, signals, and the interpreter's settings."""

import asyncio
import contextlib
import gc
import signal
import sys
from typing import Final

from waystation.model.settings.broker import BrokerSettings
from waystation.server.server import Server

_GC_THRESHOLDS: Final = (20_000, 20, 20)
"""Messages die by reference count, so the collector rarely finds anything; a backlog makes each of its passes long."""


def run_process(settings: BrokerSettings) -> None:
    gc.set_threshold(*_GC_THRESHOLDS)
    if sys.platform == "win32":
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(Server(settings).run())
        return
    import uvloop

    _allow_many_sockets()
    uvloop.run(_serve(settings))


async def _serve(settings: BrokerSettings) -> None:
    server = Server(settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, server.stop)
    await server.run()


def _allow_many_sockets() -> None:
    import resource

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):  # macOS reports a hard limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
