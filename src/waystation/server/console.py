"""The HTTP listener. It is open in every role, so that a standby answers too."""

import logging
from collections.abc import Callable
from typing import Final

from aiohttp import web

from waystation.console.app import make_app
from waystation.core.broker import Broker
from waystation.model.settings.broker import ConsoleSettings
from waystation.model.settings.plugins import User

log: Final = logging.getLogger("waystation.console")


class Console:
    def __init__(self, settings: ConsoleSettings, active: Callable[[], Broker | None]) -> None:
        self._settings = settings
        default = (User("admin", "admin"),) if settings.host in ("127.0.0.1", "localhost", "::1") else ()
        self._runner = web.AppRunner(make_app(settings.users or default, active), access_log=None, shutdown_timeout=1)

    async def start(self) -> None:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self._settings.host, self._settings.port).start()
        except OSError as error:
            log.warning("running with no console: %s", error)
        else:
            log.info("console: http://%s:%d/", self._settings.host, self._settings.port)

    async def stop(self) -> None:
        await self._runner.cleanup()
